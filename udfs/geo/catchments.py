"""Squares grouped by the transit stops nearest to them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from citytide.udfs.columns import filled, positions_in
from citytide.udfs.geo.locators import Locator


@dataclass(frozen=True)
class Catchments:
    grid: Locator
    squares: pa.Array
    node: np.ndarray  # of each square

    def number(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """The node of each position, or -1."""
        return np.append(self.node, -1)[positions_in(self.grid.locate(lon, lat), self.squares)]


def group_squares(served: pa.Array, reach: float, nearest: int) -> pa.Table:
    """Each `square` within `reach` squares of one that holds a stop, and its group as `region`.

    A group's squares have the same `nearest` served squares within reach, and it is named after those.
    Stops in one square, such as those on the two sides of a road, thus count as one.
    """
    from scipy.spatial import KDTree

    served = served.unique().sort()
    pieces = pc.split_pattern(served, "_")
    stops = np.column_stack([filled(pc.list_element(pieces, axis).cast(pa.int64()), 0) for axis in (1, 2)])
    steps = np.mgrid[-int(reach) : int(reach) + 1, -int(reach) : int(reach) + 1].reshape(2, -1).T
    around = (stops[:, None] + steps[np.hypot(*steps.T) <= reach]).reshape(-1, 2)
    distinct = np.unique(around[:, 0] + 1j * around[:, 1])
    squares = np.column_stack((distinct.real, distinct.imag)).astype(np.int64)
    _, near = KDTree(stops).query(squares, range(1, nearest + 1), distance_upper_bound=reach + 1e-6)
    names = [served.take(pa.array(stop, mask=stop == len(stops))) for stop in np.sort(near, axis=1).T]
    column, row = (pa.array(axis).cast(pa.string()) for axis in squares.T)
    return pa.table(
        {
            "square": pc.binary_join_element_wise(pieces[0][0], column, row, "_"),
            "region": pc.binary_join_element_wise(*names, "+", null_handling="skip"),
        }
    )
