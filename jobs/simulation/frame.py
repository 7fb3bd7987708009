"""Where and when the simulated city lies."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

TIMEZONE = "Asia/Shanghai"
FIRST_MIDNIGHT = datetime(2019, 3, 4, tzinfo=ZoneInfo(TIMEZONE))  # a Monday
_CENTRE = np.array([116.4, 39.9])
_METRES_PER_DEGREE = np.array([85_518.0, 111_033.0])  # WGS84 at that latitude


def degrees(xy: np.ndarray) -> np.ndarray:
    """Longitude and latitude of points given in metres from the centre."""
    return _CENTRE + xy / _METRES_PER_DEGREE


def lon_lat(xy: np.ndarray, prefix: str = "") -> dict[str, np.ndarray]:
    lon, lat = degrees(xy).round(6).T
    return {f"{prefix}lon": lon, f"{prefix}lat": lat}


def instants(seconds: np.ndarray) -> pa.Array:
    micros = (seconds.astype(np.int64, copy=False) + int(FIRST_MIDNIGHT.timestamp())) * 1_000_000
    return pa.array(micros, pa.timestamp("us", TIMEZONE))


def date_of(day: int) -> str:
    return f"{FIRST_MIDNIGHT + timedelta(days=day):%Y-%m-%d}"
