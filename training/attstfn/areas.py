"""The paper's two measures of a region's area (section 4.1.2)."""

import numpy as np
import shapely
from geopandas import GeoSeries

from citytide.conf.attstfn import Area

_EQUAL_AREA = "EPSG:6933"
_CORNERS = (4, 5, 6)


def areas(shapes: GeoSeries, measure: Area, in_use: np.ndarray) -> np.ndarray:
    """Square kilometres, or the paper's measure on coordinates z-scored over the corners of the regions `in_use`.

    Those alone set the scale because a table may list far-off regions, as Chengdu's lists one at 0,0.
    """
    if measure == "exact":
        return shapes.to_crs(_EQUAL_AREA).area.to_numpy() / 1e6
    corners = shapely.get_coordinates(shapely.extract_unique_points(shapes.to_numpy()[in_use]))
    centre, spread = corners.mean(axis=0), corners.std(axis=0)
    return diagonal_areas(shapely.transform(shapes.to_numpy(), lambda lon_lat: (lon_lat - centre) / spread))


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
