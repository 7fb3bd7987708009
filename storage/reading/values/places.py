"""WGS84 points and shapes from columns in an input's own coordinate system."""

import numpy as np
import pyarrow as pa

from citytide.storage.reading.values.arrays import decoded, from_numpy, matching, only, to_numpy
from citytide.storage.reading.values.scalars import numbers, trimmed
from citytide.udfs.geo.coordinates import to_wgs84


def points(x: pa.Array, y: pa.Array, crs: str) -> tuple[pa.Array, pa.Array]:
    """Longitudes and latitudes, null where they are missing or off the globe."""
    lon, lat = to_wgs84(to_numpy(numbers(x), np.nan), to_numpy(numbers(y), np.nan), crs)
    return _within(lon, 180), _within(lat, 90)


def _within(degrees: np.ndarray, limit: int) -> pa.Array:
    if degrees.min(initial=0) >= -limit and degrees.max(initial=0) <= limit:  # false if there is a NaN
        return from_numpy(degrees)
    return from_numpy(degrees, np.abs(degrees) <= limit)


def raw_shapes(columns: list[pa.Array]) -> np.ndarray:
    """Shapely geometries from one column of WKB, WKT or GeoJSON, or from the x and y columns of corners."""
    import shapely

    if len(columns) > 1:
        corners = np.stack([to_numpy(numbers(column), np.nan) for column in columns], axis=1)
        corners = corners.reshape(len(corners), len(columns) // 2, 2)
        given = np.isfinite(corners).all(axis=2)
        blank = np.stack([~matching(trimmed(column), ".") for column in columns], axis=1).reshape(corners.shape)
        whole = (given.sum(axis=1) >= 3) & (given | blank.all(axis=2)).all(axis=1)  # rows may have fewer corners
        given &= whole[:, None]
        rings = np.full(len(corners), None)
        if whole.any():
            shapely.linearrings(corners[given], indices=np.nonzero(given)[0], out=rings)
        return shapely.polygons(rings)
    column = decoded(columns[0])
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    if column.type in (pa.binary(), pa.large_binary(), pa.binary_view()):
        return shapely.from_wkb(_objects(column), on_invalid="fix")
    column = trimmed(column)
    shapes = np.full(len(column), None)
    for pattern, parse in (("^0[01]", shapely.from_wkb), ("^[{]", shapely.from_geojson), (r"^\pL", shapely.from_wkt)):
        chosen = matching(column, pattern)
        shapes[chosen] = parse(_objects(column.filter(from_numpy(chosen))), on_invalid="ignore")
    return shapes


def _objects(column: pa.Array) -> np.ndarray:
    return np.array(column.to_pylist(), dtype=object)


def shapes(columns: list[pa.Array], crs: str) -> np.ndarray:
    """Valid, flat WGS84 geometries; None where there is none, or it lies off the globe."""
    import shapely

    found = shapely.transform(raw_shapes(columns), lambda xy: np.column_stack(to_wgs84(xy[:, 0], xy[:, 1], crs)))
    found[~(np.abs(shapely.bounds(found)) <= (180, 90, 180, 90)).all(axis=1)] = None
    broken = ~shapely.is_valid(found)
    found[broken] = shapely.make_valid(found[broken], method="structure")
    return found


def as_wkb(geometries: np.ndarray) -> pa.Array:
    import shapely

    return pa.array(shapely.to_wkb(geometries), pa.binary())


def inner_points(geometries: np.ndarray) -> tuple[pa.Array, pa.Array]:
    import shapely

    bounds = shapely.bounds(shapely.point_on_surface(geometries))
    lon, lat = (only(from_numpy(bounds[:, axis]), np.isfinite(bounds[:, axis])) for axis in (0, 1))
    return lon, lat
