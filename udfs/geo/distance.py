"""Distances within a city."""

import numpy as np

from citytide.udfs.jit import inlined, kernel

METRES_PER_DEGREE = 111_195.0


def metres_per_degree(lon_lat: np.ndarray) -> np.ndarray:
    """East and north, around these points."""
    return np.array([np.cos(np.radians(np.median(lon_lat[:, 1]))), 1]) * METRES_PER_DEGREE


@inlined
def squared_metres(lon1: float, lat1: float, lon2: float, lat2: float) -> float:
    """Squared distance on the plane tangent between the points: within 0.1% of the great circle up to 500 km."""
    return flat_squared_metres(lon1 - lon2, lat1 - lat2, cosine_of((lat1 + lat2) / 2))


@inlined
def cosine_of(lat: float) -> float:
    angle = (lat * (np.pi / 180)) ** 2
    return 1 + angle * (-1 / 2 + angle * (1 / 24 + angle * (-1 / 720 + angle * (1 / 40320))))


@inlined
def flat_squared_metres(lon_apart: float, lat_apart: float, cosine: float) -> float:
    east = lon_apart * cosine
    return (east * east + lat_apart * lat_apart) * METRES_PER_DEGREE**2


@kernel
def metres(lon1: np.ndarray, lat1: np.ndarray, lon2: np.ndarray, lat2: np.ndarray) -> np.ndarray:
    out = np.empty(len(lon1))
    for i in range(len(out)):
        out[i] = np.sqrt(squared_metres(lon1[i], lat1[i], lon2[i], lat2[i]))
    return out
