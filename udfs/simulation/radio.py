"""Which towers hear a phone."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from citytide.udfs.simulation.streams import bell, uniform

PIXEL_M = 50.0
MASTS_IN_REACH = 4

_SHADING = 0.35  # of the logarithm of the distance: 5 dB, where power falls with its 3.5th power
_DECIBEL = math.log(10) / 35  # in the same unit
_HALF_POWER_BEAM, _BACK_LOBE_DB = math.radians(65), 20.0


class Network(NamedTuple):
    half_side_m: float
    mast_xy: np.ndarray  # [mast, axis]
    first_tower: np.ndarray  # [mast], and the number of towers at the end; a mast's towers share its position
    nearest: np.ndarray  # [pixel east, pixel north, rank]: the masts in reach
    azimuth: np.ndarray  # [tower], clockwise from north in radians; empty where sectors have no antenna pattern
    fails: np.ndarray  # [tower]: whether it is down on the days of an outage


@njit("int64(float64, float64)", cache=True)
def _pixel(half_side_m: float, metres: float) -> int:
    return int((min(max(metres, -half_side_m), half_side_m - 1) + half_side_m) / PIXEL_M)


@njit(cache=True)
def strongest(network: Network, stream: np.ndarray, x: float, y: float) -> tuple[int, int, int]:
    """The three best towers. Buildings shade the signal, so the best is not always the nearest."""
    east, north = _pixel(network.half_side_m, x), _pixel(network.half_side_m, y)
    first = second = third = (np.inf, 0)
    for rank in range(MASTS_IN_REACH):
        mast = network.nearest[east, north, rank]
        dx, dy = x - network.mast_xy[mast, 0], y - network.mast_xy[mast, 1]
        low, high = network.first_tower[mast], network.first_tower[mast + 1]
        if not len(network.azimuth):  # only the sector that the phone is in hears it
            low += int((math.atan2(dy, dx) / (2 * math.pi) + 0.5) * (high - low)) % (high - low)
            high = low + 1
        to_mast = (math.sqrt(dx * dx + dy * dy) + 50) * math.exp(bell(stream, 0.0, _SHADING))
        for tower in range(low, high):
            loss = to_mast
            if len(network.azimuth):
                aside = (math.atan2(dx, dy) - network.azimuth[tower] + math.pi) % (2 * math.pi) - math.pi
                pattern = min(12 * (aside / _HALF_POWER_BEAM) ** 2, _BACK_LOBE_DB)
                loss *= math.exp(bell(stream, pattern, 2.0) * _DECIBEL)
            if loss < first[0]:
                first, second, third = (loss, tower), first, second
            elif loss < second[0]:
                second, third = (loss, tower), second
            elif loss < third[0]:
                third = (loss, tower)
    return first[1], second[1], third[1]


@njit(cache=True)
def far_tower(network: Network, stream: np.ndarray, x: float, y: float) -> int:
    for _ in range(50):
        metres, bearing = uniform(stream, 2000.0, 8000.0), uniform(stream, 0.0, 2 * math.pi)
        far_x, far_y = x + metres * math.cos(bearing), y + metres * math.sin(bearing)
        if max(abs(far_x), abs(far_y)) < network.half_side_m:
            break
    return strongest(network, stream, far_x, far_y)[0]
