"""When a phone on an operator's network leaves a record: when it is used, when it moves, and when a timer runs out.

The constants are fitted to the counts and gaps of a public day of signalling from Shenyang.
"""

import math

import numpy as np
from numba import njit

from citytide.udfs.simulation.lives import END, START, X, Y
from citytide.udfs.simulation.places import DAY, HOUR
from citytide.udfs.simulation.streams import bell, chance, uniform

USUAL_INTERVAL_S = 1020.0
# Sessions by hour of the day, relative to the busiest.
_RHYTHM = np.array([50, 44, 41, 39, 39, 44, 58, 81, 92, 96, 96, 100, 100, 94, 94, 96, 96, 100, 96, 92, 91, 85, 74, 60])
_SESSIONS_PER_HOUR, _USE_SPREAD = 1.35, 0.68
_SESSION_GOES_ON, _STEP_S, _STEP_SPREAD = 0.7, 500.0, 1.05
_HANDOVER_M, _HANDOVERS_LOGGED = 400.0, 0.45
_TIMER_S, _HAS_TIMER = 2 * HOUR, 0.1


@njit("UniTuple(float64, 2)(uint64[::1], float64)", cache=True)
def draw_habits(stream: np.ndarray, interval_s: float) -> tuple[float, float]:
    """How much a phone is used, relative to the usual, and the silence after which it reports by itself."""
    scale = max(USUAL_INTERVAL_S / interval_s, 1.0)  # a sparser feed is a sample of the usual one
    use = scale * math.exp(bell(stream, -(_USE_SPREAD**2) / 2, _USE_SPREAD))
    return use, _TIMER_S / scale if chance(stream, _HAS_TIMER) else np.inf


@njit("int64(float64[::1], uint64[::1], float64[:, ::1], float64, float64, float64)", cache=True)
def event_seconds(
    out: np.ndarray, stream: np.ndarray, diary: np.ndarray, midnight: float, use: float, timer_s: float
) -> int:
    """Fill `out` with the seconds of the day, in order, and return their number."""
    count, second = 0, -HOUR  # a session may begin before midnight
    while second < DAY:
        second -= math.log(1 - uniform(stream, 0.0, 1.0)) * HOUR / _SESSIONS_PER_HOUR / use
        now, is_active = second, chance(stream, _RHYTHM[int(second // HOUR) % 24] / 100)
        while is_active and now < DAY and count < len(out):
            out[count] = np.floor(now)
            count += now >= 0
            now, is_active = now + _STEP_S * math.exp(bell(stream, 0.0, _STEP_SPREAD)), chance(stream, _SESSION_GOES_ON)

    for row in range(1, len(diary)):
        left, arrived = diary[row - 1, END] - midnight, diary[row, START] - midnight
        handovers = math.hypot(diary[row, X] - diary[row - 1, X], diary[row, Y] - diary[row - 1, Y]) / _HANDOVER_M
        passed = uniform(stream, 0.0, 1.0)
        while passed < handovers and count < len(out):
            out[count] = np.floor(left + (arrived - left) * passed / handovers)
            count += 0 <= out[count] < DAY and chance(stream, _HANDOVERS_LOGGED * use)
            passed += uniform(stream, 0.5, 1.5)

    out[:count].sort()
    heard, events = -uniform(stream, 0.0, 1.0) * min(timer_s, DAY), count
    for index in range(events + 1):
        following = out[index] if index < events else DAY
        while heard + timer_s < following and count < len(out):
            heard += timer_s
            out[count] = np.floor(heard)
            count += 1
        heard = following
    out[:count].sort()
    return count
