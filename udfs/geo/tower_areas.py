"""The area that each tower site serves."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from citytide.udfs.columns import filled
from citytide.udfs.geo.locators import Polygons, StudyArea


def tower_areas(towers: pa.Array, lon: np.ndarray, lat: np.ndarray, area: StudyArea) -> Polygons:
    """Voronoi polygons. Antennas within about ten metres are one site, named after the first of their ids."""

    order = filled(pc.sort_indices(towers), 0)
    towers, points = towers.take(order), np.column_stack((lon, lat))[order]
    site = sites_of(points)
    _, first = np.unique(site, return_index=True)
    stretch = np.array([np.cos(np.radians(np.median(lat))), 1])  # so that a degree is as long in both directions
    sites = shapely.multipoints(points[first] * stretch)
    reach = shapely.convex_hull(sites).buffer(0.02, quad_segs=4)  # about 2 km past the outer towers
    cells = (
        shapely.get_parts(shapely.voronoi_polygons(sites, extend_to=reach, ordered=True)) if len(first) > 1 else [reach]
    )
    polygons = shapely.transform(shapely.intersection(cells, reach), lambda xy: xy / stretch)
    names = towers.take(first)
    return Polygons(names, polygons, area, pa.table({"alias": towers, "region": names.take(site)}))


def sites_of(points: np.ndarray) -> np.ndarray:
    """Number the groups of (lon, lat) points that are within 0.0001° of one another."""

    pairs = KDTree(points).query_pairs(1e-4, output_type="ndarray")
    return connected_components(coo_array((np.ones(len(pairs)), pairs.T), (len(points),) * 2), directed=False)[1]
