"""Conversions between WGS84 and other coordinate systems, on arrays of x (east) and y (north).

GCJ-02 is the shifted datum of maps published in China (Amap, Tencent); BD-09 is Baidu's further shift of it.
Their forward formulas are the ones in common use. Neither has a closed inverse, so that is found by iteration.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from pyproj import Transformer

Points = tuple[np.ndarray, np.ndarray]
WGS84, GCJ02, BD09 = "wgs84", "gcj02", "bd09"
CHINA = (72.004, 0.8293, 137.8347, 55.8271)  # west, south, east, north: GCJ-02 equals WGS84 outside this box

_KRASOVSKY_RADIUS_M = 6378245.0
_KRASOVSKY_ECCENTRICITY2 = 0.00669342162296594323
_BAIDU_FREQUENCY = np.pi * 3000 / 180


def to_wgs84(x: np.ndarray, y: np.ndarray, crs: str) -> Points:
    """Longitudes and latitudes from `crs`: gcj02, bd09, or anything that pyproj knows. 0,0 stays 0,0."""
    if crs == WGS84:
        return x, y
    if crs == BD09:
        lon, lat = _invert(_shift_gcj02, *_invert(_shift_bd09, x, y))
    elif crs == GCJ02:
        lon, lat = _invert(_shift_gcj02, x, y)
    else:
        lon, lat = _transformer(crs, "EPSG:4326").transform(x, y)
    unplaced = (x == 0) & (y == 0)
    return np.where(unplaced, 0.0, lon), np.where(unplaced, 0.0, lat)


def from_wgs84(lon: np.ndarray, lat: np.ndarray, crs: str) -> Points:
    """Coordinates in `crs`, east first."""
    if crs == WGS84:
        return lon, lat
    if crs in (GCJ02, BD09):
        shifted = _shift_gcj02(lon, lat)
        return _shift_bd09(*shifted) if crs == BD09 else shifted
    return _transformer("EPSG:4326", crs).transform(lon, lat)


@lru_cache(maxsize=16)
def _transformer(source: str, target: str) -> Transformer:
    from pyproj import Transformer

    return Transformer.from_crs(source, target, always_xy=True)


def _invert(shift: Callable[[np.ndarray, np.ndarray], Points], x: np.ndarray, y: np.ndarray) -> Points:
    """Each round leaves at most a fortieth of the error, so three end within a few centimetres."""
    lon, lat = x, y
    with np.errstate(invalid="ignore", over="ignore"):
        for _ in range(3):
            shifted_x, shifted_y = shift(lon, lat)
            lon, lat = lon + (x - shifted_x), lat + (y - shifted_y)
    return lon, lat


def _waves(angle: np.ndarray, *terms: tuple[float, float]) -> np.ndarray:
    # Single precision is several times faster, and good to a millimetre here.
    angle = (np.pi * angle).astype(np.float32)
    return np.sum([np.sin(angle * frequency) * (metres * 2 / 3) for metres, frequency in terms], axis=0)


def _shift_gcj02(lon: np.ndarray, lat: np.ndarray) -> Points:
    x, y = lon - 105, lat - 35
    shared = 0.1 * x * y + _waves(x, (20, 6), (20, 2))
    root = np.sqrt(np.abs(x))
    east_m = 300 + x + 2 * y + 0.1 * x * x + 0.1 * root + shared
    east_m += _waves(x, (20, 1), (40, 1 / 3), (150, 1 / 12), (300, 1 / 30))
    north_m = -100 + 2 * x + 3 * y + 0.2 * y * y + 0.2 * root + shared
    north_m += _waves(y, (20, 1), (40, 1 / 3), (160, 1 / 12), (320, 1 / 30))
    cosine = np.cos(np.radians(lat))
    flattening = 1 - _KRASOVSKY_ECCENTRICITY2 * (1 - cosine * cosine)
    across_m = _KRASOVSKY_RADIUS_M / np.sqrt(flattening)
    along_m = across_m * (1 - _KRASOVSKY_ECCENTRICITY2) / flattening
    inside = (lon >= CHINA[0]) & (lat >= CHINA[1]) & (lon <= CHINA[2]) & (lat <= CHINA[3])
    return (
        np.where(inside, lon + np.degrees(east_m / (across_m * cosine)), lon),
        np.where(inside, lat + np.degrees(north_m / along_m), lat),
    )


def _shift_bd09(x: np.ndarray, y: np.ndarray) -> Points:
    radius = np.hypot(x, y) + 0.00002 * np.sin(y * _BAIDU_FREQUENCY)
    angle = np.arctan2(y, x) + 0.000003 * np.cos(x * _BAIDU_FREQUENCY)
    return radius * np.cos(angle) + 0.0065, radius * np.sin(angle) + 0.006
