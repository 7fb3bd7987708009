"""Which region holds a position: squares, H3 hexagons or polygons, each behind the same two methods."""

from abc import ABC, abstractmethod
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from citytide.udfs.columns import filled, positions_in
from citytide.udfs.geo.distance import metres, metres_per_degree
from citytide.udfs.geo.squares import squares_of

REACH_M = 500_000  # from the city's centre; a grid doesn't follow one traveller across the world
_ROWS = 1 << 24


class Locator(ABC):
    @abstractmethod
    def locate(self, lon: np.ndarray, lat: np.ndarray) -> pa.DictionaryArray:
        """The region id of each position, null outside every region."""

    @abstractmethod
    def resolve(self, ids: pa.Array) -> pa.Array:
        """The region that each id in a user's file names, null where it names none."""

    @abstractmethod
    def geometries(self, ids: pa.Array) -> np.ndarray:
        """The polygons of these regions, in WGS84."""


class StudyArea:
    """Keeps the regions whose middle lies inside `boundary` and outside `exclude`."""

    def __init__(self, boundary: Any = None, exclude: Any = None) -> None:
        self.boundary, self.exclude = boundary, exclude

    def __bool__(self) -> bool:
        return self.boundary is not None or self.exclude is not None

    def holds(self, polygons: np.ndarray) -> np.ndarray:
        import shapely

        middles, keep = shapely.point_on_surface(polygons), np.ones(len(polygons), bool)
        for area, wanted in ((self.boundary, True), (self.exclude, False)):
            if area is not None:
                shapely.prepare(area)
                keep &= shapely.intersects(area, middles) == wanted
        return keep


class Tiling(Locator):
    """Regions that tile the world and are numbered by a formula. Only those in use are ever listed."""

    def __init__(self, centre: tuple[float, float] | None, area: StudyArea) -> None:
        self.centre, self.area = centre, area

    @abstractmethod
    def _codes(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _names(self, codes: np.ndarray) -> pa.Array: ...

    def locate(self, lon: np.ndarray, lat: np.ndarray) -> pa.DictionaryArray:
        if self.centre is None:
            return pa.nulls(len(lon), pa.string()).dictionary_encode()
        near = metres(lon, lat, np.full(len(lon), self.centre[0]), np.full(len(lon), self.centre[1])) <= REACH_M
        codes = np.zeros(len(lon), np.int64)
        if near.any():
            codes[near] = self._codes(lon[near], lat[near])
        encoded = pa.array(codes, mask=~near).dictionary_encode()
        names = self._names(filled(encoded.dictionary, 0))
        if not self.area:
            return pa.DictionaryArray.from_arrays(encoded.indices, names)
        kept = self._inside(names).dictionary_encode()
        return kept.take(encoded.indices)

    def _inside(self, names: pa.Array) -> pa.Array:
        if not self.area:
            return names
        known = names.drop_null().unique()
        return pc.if_else(pc.is_in(names, known.filter(self.area.holds(self.geometries(known)))), names, None)


@cache
def _projection(zone: str) -> Any:
    from pyproj import Proj

    return Proj(proj="utm", zone=int(zone[:-1]), south=zone[-1] == "S", ellps="WGS84")


class Squares(Tiling):
    """Squares counted from the origin of the city's UTM zone. An id such as 50N_1795_17667 is zone, column, row."""

    _ID = r"^(?P<zone>(?:[1-9]|[1-5]\d|60)[NS])_(?P<column>-?\d{1,7})_(?P<row>-?\d{1,7})$"

    def __init__(self, size_m: int, centre: tuple[float, float] | None, area: StudyArea) -> None:
        super().__init__(centre, area)
        self.size_m = size_m
        self.zone = f"{int(centre[0] + 180) // 6 % 60 + 1}{'N' if centre[1] >= 0 else 'S'}" if centre else ""

    def _codes(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        column, row = squares_of(lon, lat, _projection(self.zone), self.size_m)
        return column * _ROWS + row + _ROWS // 2

    def _names(self, codes: np.ndarray) -> pa.Array:
        column, row = (pa.array(part).cast(pa.string()) for part in (codes // _ROWS, codes % _ROWS - _ROWS // 2))
        return pc.binary_join_element_wise(self.zone, column, row, "_")

    def resolve(self, ids: pa.Array) -> pa.Array:
        return self._inside(pc.if_else(pc.match_substring_regex(ids, self._ID), ids, None))

    def geometries(self, ids: pa.Array) -> np.ndarray:
        import shapely

        zones, column, row = pc.extract_regex(ids, self._ID).flatten()
        east = (filled(column.cast(pa.float64()), 0)[:, None] + [0, 1, 1, 0]) * self.size_m
        north = (filled(row.cast(pa.float64()), 0)[:, None] + [0, 0, 1, 1]) * self.size_m
        corners = np.empty((len(ids), 4, 2))
        for zone in zones.unique().to_pylist():
            own = pc.equal(zones, zone).to_numpy(zero_copy_only=False)
            corners[own] = np.stack(_projection(zone)(east[own], north[own], inverse=True), axis=-1)
        return shapely.polygons(corners)


class Hexagons(Tiling):
    def __init__(self, resolution: int, centre: tuple[float, float] | None, area: StudyArea) -> None:
        super().__init__(centre, area)
        self.resolution = resolution

    def _codes(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        from h3ronpy.vector import coordinates_to_cells

        return filled(pa.array(coordinates_to_cells(lat, lon, self.resolution)), 0).view(np.int64)

    def _names(self, codes: np.ndarray) -> pa.Array:
        from h3ronpy import cells_to_string

        return pa.array(cells_to_string(pa.array(codes.view(np.uint64)))).cast(pa.string())

    def resolve(self, ids: pa.Array) -> pa.Array:
        from h3ronpy import cells_parse, cells_resolution, cells_to_string

        cells = cells_parse(ids, set_failing_to_invalid=True)
        right_size = pc.equal(pa.array(cells_resolution(cells)), self.resolution)
        return self._inside(pc.if_else(right_size, pa.array(cells_to_string(cells)).cast(pa.string()), None))

    def geometries(self, ids: pa.Array) -> np.ndarray:
        import shapely
        from h3ronpy import cells_parse
        from h3ronpy.vector import cells_to_wkb_polygons

        return shapely.from_wkb(pa.array(cells_to_wkb_polygons(cells_parse(ids))).to_numpy(zero_copy_only=False))


class Polygons(Locator):
    """Listed polygons. Where two hold a position, the first id in order takes it; where none does, the nearest."""

    def __init__(
        self, ids: pa.Array, polygons: np.ndarray, area: StudyArea, aliases: pa.Table | None = None, reach_m: float = 0
    ) -> None:
        """`aliases` has the columns `alias` and `region`: other names by which users' files may call a region."""
        order = filled(pc.sort_indices(ids), 0)
        kept = area.holds(polygons[order]) if area else np.ones(len(order), bool)
        self.ids, self._polygons = ids.take(order[kept]).cast(pa.string()), polygons[order[kept]]
        self._left_out, self._aliases, self._reach_m = polygons[order[~kept]], aliases, reach_m

    @cached_property
    def _metric_tree(self) -> tuple[Any, np.ndarray]:
        """It ends with the polygons that are left out, whose positions must not go to their neighbours."""
        import shapely

        scale = metres_per_degree(shapely.bounds(self._polygons)[:, :2])
        return shapely.STRtree(
            shapely.transform(np.append(self._polygons, self._left_out), lambda xy: xy * scale)
        ), scale

    @cached_property
    def _tree(self) -> Any:
        import shapely

        shapely.prepare(self._polygons)
        return shapely.STRtree(self._polygons)

    def locate(self, lon: np.ndarray, lat: np.ndarray) -> pa.DictionaryArray:
        import shapely

        # Records sit on tower positions, so there are far fewer distinct positions than rows.
        pairs = np.column_stack((lon, lat))
        encoded = pa.Array.from_buffers(pa.binary(16), len(lon), [None, pa.py_buffer(pairs)]).dictionary_encode()
        points = np.empty((len(encoded.dictionary), 2))
        row = filled(encoded.indices, 0)
        points[row] = pairs
        point, polygon = self._tree.query(shapely.points(points))
        inside = shapely.intersects_xy(self._polygons[polygon], points[point, 0], points[point, 1])
        found = np.full(len(points), len(self.ids), np.int32)
        np.minimum.at(found, point[inside], polygon[inside].astype(np.int32))
        if self._reach_m and len(outside := np.flatnonzero((found == len(self.ids)) & np.isfinite(points).all(axis=1))):
            tree, scale = self._metric_tree
            point, polygon = tree.query_nearest(shapely.points(points[outside] * scale), self._reach_m)
            np.minimum.at(found, outside[point], polygon.astype(np.int32))
        return pa.DictionaryArray.from_arrays(pa.array(found[row], mask=found[row] == len(self.ids)), self.ids)

    def resolve(self, ids: pa.Array) -> pa.Array:
        if self._aliases is not None:
            ids = self._aliases["region"].take(pc.index_in(ids, self._aliases["alias"])).combine_chunks()
        return self.ids.take(pc.index_in(ids, self.ids))

    def geometries(self, ids: pa.Array) -> np.ndarray:
        return self._polygons[positions_in(ids, self.ids)]
