"""The paper's two measures of a region's area (section 4.1.2)."""

import numpy as np
import shapely
from geopandas import GeoSeries

from citytide.conf.methods.attstfn import Area

_EQUAL_AREA = "EPSG:6933"
_CORNERS = (4, 5, 6)


def areas(shapes: GeoSeries, measure: Area, in_use: np.ndarray, spread: np.ndarray | None = None) -> np.ndarray:
    """Square kilometres, or the paper's measure on coordinates z-scored over the corners of the regions `in_use`.

    Those alone set the scale because a table may list far-off regions, as Chengdu's lists one at 0,0. A model
    brings the `spread` of the city that trained it.
    """
    if measure == "exact":
        return shapes.to_crs(_EQUAL_AREA).area.to_numpy() / 1e6
    corners = _corner_points(shapes, in_use)
    centre = corners.mean(axis=0)
    scale = corners.std(axis=0) if spread is None else spread / _degree_lengths(corners)
    return diagonal_areas(shapely.transform(shapes.to_numpy(), lambda lon_lat: (lon_lat - centre) / scale))


def spread_of(shapes: GeoSeries, in_use: np.ndarray) -> np.ndarray:
    """East-west and north-south, in degrees of latitude, which are as long in every city."""
    corners = _corner_points(shapes, in_use)
    return corners.std(axis=0) * _degree_lengths(corners)


def _corner_points(shapes: GeoSeries, in_use: np.ndarray) -> np.ndarray:
    return shapely.get_coordinates(shapely.extract_unique_points(shapes.to_numpy()[in_use]))


def _degree_lengths(lon_lat: np.ndarray) -> np.ndarray:
    return np.array([np.cos(np.radians(lon_lat[:, 1].mean())), 1])


def diagonal_areas(shapes: np.ndarray) -> np.ndarray:
    """Half the product of the longest and the shortest diagonal.

    Ours: a shape without four to six corners is taken as the smallest rectangle round it, since the shortest
    diagonal of a detailed outline says nothing of its size.
    """
    plain = (shapely.get_type_id(shapes) == shapely.GeometryType.POLYGON) & np.isin(_corners(shapes), _CORNERS)
    shapes = np.where(plain, shapes, shapely.oriented_envelope(shapes))
    result = np.zeros(len(shapes))
    for count in _CORNERS:
        chosen = _corners(shapes) == count
        points = shapely.get_coordinates(shapes[chosen]).reshape(-1, count + 1, 2)[:, :count]
        chords = [points - np.roll(points, step, axis=1) for step in range(2, count // 2 + 1)]
        lengths = np.linalg.norm(np.concatenate(chords, axis=1), axis=2)
        result[chosen] = lengths.max(axis=1) * lengths.min(axis=1) / 2
    return result


def _corners(shapes: np.ndarray) -> np.ndarray:
    return shapely.get_num_coordinates(shapes) - 1
