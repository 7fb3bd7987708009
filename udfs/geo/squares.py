"""Which square of a projected grid holds each position, without projecting every one."""

from collections.abc import Callable

import numpy as np

from citytide.udfs.jit import kernel

_NODES_PER_DEGREE = 128  # between them, interpolation errs by centimetres
_MARGIN_M = 0.25
_POSITIONS_PER_NODE = 4


def squares_of(lon: np.ndarray, lat: np.ndarray, project: Callable, size_m: int) -> np.ndarray:
    """Columns and rows. Positions are interpolated between projected nodes, and those near an edge are projected."""
    first, last = (np.floor(np.array([end(lon), end(lat)]) * _NODES_PER_DEGREE) for end in (np.min, np.max))
    squares, unsure = np.empty((2, len(lon)), np.int64), np.ones(len(lon), bool)
    if np.prod(last - first + 2) * _POSITIONS_PER_NODE < len(lon):
        nodes = np.mgrid[first[0] : last[0] + 2, first[1] : last[1] + 2] / _NODES_PER_DEGREE
        _interpolate(lon, lat, first, np.stack(project(*nodes)) / size_m, _MARGIN_M / size_m, squares, unsure)
    squares[:, unsure] = np.floor(np.stack(project(lon[unsure], lat[unsure])) / size_m)
    return squares


@kernel
def _interpolate(
    lon: np.ndarray,
    lat: np.ndarray,
    first: np.ndarray,
    nodes: np.ndarray,
    margin: float,
    squares: np.ndarray,
    unsure: np.ndarray,
) -> None:
    for i in range(len(lon)):
        x, y = lon[i] * _NODES_PER_DEGREE - first[0], lat[i] * _NODES_PER_DEGREE - first[1]
        west, south = int(x), int(y)
        x, y, is_near = x - west, y - south, False
        for axis in range(2):
            below = nodes[axis, west, south] * (1 - x) + nodes[axis, west + 1, south] * x
            above = nodes[axis, west, south + 1] * (1 - x) + nodes[axis, west + 1, south + 1] * x
            place = below * (1 - y) + above * y
            squares[axis, i] = np.floor(place)
            is_near |= not margin < place - squares[axis, i] < 1 - margin
        unsure[i] = is_near
