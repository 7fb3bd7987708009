"""The buildings of a simulated city, and how a person chooses among them."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from citytide.udfs.simulation.streams import uniform

HOUR, DAY = 3600.0, 86400.0
HOUSING, OFFICE, INDUSTRY, SHOP, VENUE = range(5)  # a building's use
DWELLING, JOB, NIGHT_JOB, ERRAND, NIGHT_OUT = range(5)  # what a person looks for


class Places(NamedTuple):
    seed: int
    half_side_m: float
    min_trip_m: float
    speed: float  # relative to the usual
    change_day: int
    weekday: np.ndarray  # [day], as it is lived: a holiday is a Sunday
    xy: np.ndarray  # [before or from change_day, building, axis]
    use: np.ndarray  # [building]
    district: np.ndarray  # [building], ascending
    first_building: np.ndarray  # [district], and the number of buildings at the end
    building_odds: np.ndarray  # [need, building], cumulative from 0 to 1 within each district
    district_odds: np.ndarray  # [need, from district, to district], cumulative; the last origin is "anywhere"


@njit("int64(float32[::1], int64, int64, float64)", cache=True)
def _first_above(cumulative: np.ndarray, low: int, high: int, value: float) -> int:
    high -= 1
    while low < high:
        middle = (low + high) // 2
        if cumulative[middle] > value:
            high = middle
        else:
            low = middle + 1
    return low


@njit(cache=True)
def choose(places: Places, stream: np.ndarray, need: int, origin: int) -> int:
    """A building for the need, by attraction and distance from the building `origin` (-1: by attraction alone)."""
    odds = places.district_odds[need, places.district[origin] if origin >= 0 else -1]
    district = _first_above(odds, 0, len(odds), uniform(stream, 0.0, 1.0))
    low, high = places.first_building[district], places.first_building[district + 1]
    return _first_above(places.building_odds[need], low, high, uniform(stream, 0.0, 1.0))


@njit(cache=True)
def choose_apart(places: Places, stream: np.ndarray, need: int, origin: int, onward: int) -> int:
    """Like `choose`, but at least the shortest trip away from both `origin` and the building that comes next."""
    x, y = places.xy[0, :, 0], places.xy[0, :, 1]
    for _ in range(100):
        building = choose(places, stream, need, origin)
        there = math.hypot(x[building] - x[origin], y[building] - y[origin])
        back = math.hypot(x[building] - x[onward], y[building] - y[onward])
        if min(there, back) > places.min_trip_m:
            break
    return building
