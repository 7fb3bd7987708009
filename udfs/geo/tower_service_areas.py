"""Which regions each tower site serves, found on a lattice of points so that it works for regions of any kind."""

import numpy as np
import pyarrow as pa
import shapely
from scipy.spatial import KDTree

from citytide.udfs.geo.distance import METRES_PER_DEGREE
from citytide.udfs.geo.locators import Locator
from citytide.udfs.geo.tower_areas import sites_of

_MAX_REACH_M = 3000
_TILE_M = 3000
_NEIGHBOURS = 3


class ServiceAreas:
    """A point belongs to its nearest site, within that site's reach.

    The reach is the distance to the third nearest site, and ends half a usual reach outside the outermost sites.
    That leaves an inner area whole, and keeps an outer site from peopling the countryside.
    """

    def __init__(self, lon_lat: np.ndarray, step_m: float) -> None:
        self.lon_lat = lon_lat[np.unique(sites_of(lon_lat), return_index=True)[1]]
        self._step_m = _TILE_M / np.ceil(_TILE_M / step_m)
        self._metres = np.array([np.cos(np.radians(np.median(lon_lat[:, 1]))), 1]) * METRES_PER_DEGREE
        self._tree = KDTree(self.lon_lat * self._metres)
        self._reach = np.minimum(self._tree.query(self._tree.data, [1 + _NEIGHBOURS])[0][:, 0], _MAX_REACH_M)
        self._outline = shapely.multipoints(self._tree.data).convex_hull.buffer(np.median(self._reach) / 2)

    def nearest(self, lon_lat: np.ndarray) -> np.ndarray:
        """Each position's site, or -1."""
        distance, site = self._tree.query(lon_lat * self._metres)
        return np.where(distance <= self._reach[site], site, -1)

    def tiles(self, sites: np.ndarray) -> np.ndarray:
        """The columns and rows of the tiles that these sites may reach into."""
        own = np.unique(self._tree.data[sites] // _TILE_M, axis=0)
        return np.unique((own[:, None] + np.mgrid[-1:2, -1:2].reshape(2, -1).T).reshape(-1, 2), axis=0)

    def points_served(self, tile: np.ndarray, locator: Locator) -> pa.Table:
        """How many of the tile's points each `site` serves in each `region`."""
        steps = np.arange(self._step_m / 2, _TILE_M, self._step_m)
        lon_lat = (tile * _TILE_M + np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)) / self._metres
        lon_lat = lon_lat[shapely.contains_xy(self._outline, lon_lat * self._metres)]
        site = self.nearest(lon_lat)
        region = locator.locate(*lon_lat[site >= 0].T.copy()).cast(pa.string())
        points = pa.table({"site": site[site >= 0], "region": region}).drop_null()
        return points.group_by(["site", "region"], use_threads=False).aggregate([([], "count_all")])
