"""Random streams named by what they are for, so that no draw depends on how the work is divided (SplitMix64)."""

from typing import Any

import numpy as np
from numba import njit

IDENTITY, TRAITS, VISIT, PLAN, PHONE, PHONE_DAY, RECEPTION, HAIL, CAB, CAB_SHIFT, EVENTS = range(11)

# numba compiles a callee again for each constant argument, unless it has a signature or this wraps the constant.
variable: Any = np.int64

_STEP = np.uint64(0x9E3779B97F4A7C15)
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)


@njit("uint64(uint64)", cache=True)
def _mix(z: np.uint64) -> np.uint64:
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@njit("uint64[::1]()", cache=True)
def new_stream() -> np.ndarray:
    return np.empty(1, np.uint64)


@njit("void(uint64[::1], int64, int64, int64, int64)", cache=True)
def restart(stream: np.ndarray, seed: int, topic: int, who: int, when: int) -> None:
    state = _STEP
    for part in (seed, topic, who, when):
        state = _mix(state + _STEP + np.uint64(part))
    stream[0] = state


@njit("uint64(uint64[::1])", cache=True)
def _bits(stream: np.ndarray) -> np.uint64:
    stream[0] += _STEP
    return _mix(stream[0])


@njit("float64(uint64[::1], float64, float64)", cache=True)
def uniform(stream: np.ndarray, low: float, high: float) -> float:
    return low + (high - low) * float(np.int64(_bits(stream) >> np.uint64(11))) / 2.0**53


@njit("boolean(uint64[::1], float64)", cache=True)
def chance(stream: np.ndarray, probability: float) -> bool:
    return uniform(stream, 0.0, 1.0) < probability


@njit("float64(uint64[::1], float64, float64)", cache=True)
def bell(stream: np.ndarray, mean: float, deviation: float) -> float:
    """Nearly normal, but never beyond three deviations, which keeps one day's plan clear of the next."""
    return mean + deviation * (uniform(stream, -1.0, 1.0) + uniform(stream, -1.0, 1.0) + uniform(stream, -1.0, 1.0))


@njit(cache=True)
def hex_ids(seed: int, person: np.ndarray, generation: np.ndarray) -> np.ndarray:
    """One row of 32 hexadecimal characters for each person's id of that generation."""
    ids = np.empty((len(person), 32), np.uint8)
    stream = new_stream()
    for row in range(len(person)):
        restart(stream, seed, IDENTITY, person[row], generation[row])
        for half in (0, 16):
            bits = _bits(stream)
            for digit in range(16):
                ids[row, half + digit] = _HEX[(bits >> np.uint64(4 * digit)) & np.uint64(15)]
    return ids
