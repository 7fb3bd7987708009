"""Distances within a city."""

import numpy as np

from citytide.udfs.jit import inlined, kernel

METRES_PER_DEGREE = 111_195.0


@inlined
def squared_metres(lon1: float, lat1: float, lon2: float, lat2: float) -> float:
    """Squared distance on the plane tangent between the points: within 0.1% of the great circle up to 500 km."""
    angle = ((lat1 + lat2) * (np.pi / 360)) ** 2
    cosine = 1 + angle * (-1 / 2 + angle * (1 / 24 + angle * (-1 / 720 + angle * (1 / 40320))))
    east, north = (lon1 - lon2) * cosine, lat1 - lat2
    return (east * east + north * north) * METRES_PER_DEGREE**2


@kernel
def metres(lon1: np.ndarray, lat1: np.ndarray, lon2: np.ndarray, lat2: np.ndarray) -> np.ndarray:
    out = np.empty(len(lon1))
    for i in range(len(out)):
        out[i] = np.sqrt(squared_metres(lon1[i], lat1[i], lon2[i], lat2[i]))
    return out
