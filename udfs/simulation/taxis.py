"""Taxis that carry some of the simulated people's journeys, and cruise empty between them."""

import math

import numpy as np
from numba import njit

from citytide.udfs.simulation.lives import END, OUT_OF_TOWN, PURPOSE, START, X, Y, live, new_diary
from citytide.udfs.simulation.places import DAY, HOUR, Places
from citytide.udfs.simulation.streams import CAB, CAB_SHIFT, HAIL, bell, new_stream, restart, uniform, variable

_HANDOVER = 4 * HOUR  # every taxi is at its depot then, so a shift needs nothing from the one before
_RIDERS_PER_TAXI = 14
_EMPTY_SPEED = 7.0  # m/s, as the crow flies
_SHORTEST_BREAK_S, _FIX_S, _NOISE_M, _ROAM_M = 120.0, 60, 10.0, 600.0
_T0, _X0, _Y0, _T1, _X1, _Y1 = range(6)  # the columns of a fare


@njit(cache=True)
def _journeys(places: Places, users: int, riders: int, day: int) -> np.ndarray:
    """The journeys that a sample of the people make within the shift that begins on that day."""
    diary, stream, sample = new_diary(1), new_stream(), new_stream()
    journeys = np.empty((riders * len(diary), 6))
    restart(sample, places.seed, HAIL, 0, day)
    first, count = int(uniform(sample, 0.0, users)), 0
    for rider in range(riders):
        for row in range(1, live(places, diary, stream, (first + rider) % users, day, variable(1))):
            fare, before, after = journeys[count], diary[row - 1], diary[row]
            fare[_T0], fare[_X0], fare[_Y0] = before[END], before[X], before[Y]
            fare[_T1], fare[_X1], fare[_Y1] = after[START], after[X], after[Y]
            in_town = before[PURPOSE] != OUT_OF_TOWN and after[PURPOSE] != OUT_OF_TOWN
            count += in_town and day * DAY + _HANDOVER < fare[_T0] < (day + 1) * DAY + _HANDOVER
    return journeys[:count]


@njit(cache=True)
def _depots(places: Places, fleet: int) -> np.ndarray:
    depots, stream = np.empty((fleet, 2)), new_stream()
    for taxi in range(fleet):
        restart(stream, places.seed, CAB, taxi, 0)
        for axis in range(2):
            depots[taxi, axis] = bell(stream, 0.0, places.half_side_m / 3)
    return depots


@njit(cache=True)
def _dispatch(journeys: np.ndarray, depots: np.ndarray, start: float) -> np.ndarray:
    """For each journey, in time order: the nearest taxi that can serve it and end its shift in time, or -1."""
    served_by = np.empty(len(journeys), np.int64)
    at, busy_for = depots.copy(), np.zeros(len(depots))
    for index in range(len(journeys)):
        fare, best, shortest = journeys[index], -1, np.inf
        for taxi in range(len(depots)):
            metres = math.sqrt((at[taxi, 0] - fare[_X0]) ** 2 + (at[taxi, 1] - fare[_Y0]) ** 2)
            if metres < shortest and start + busy_for[taxi] + _SHORTEST_BREAK_S + metres / _EMPTY_SPEED < fare[_T0]:
                back = math.hypot(depots[taxi, 0] - fare[_X1], depots[taxi, 1] - fare[_Y1])
                if fare[_T1] + _SHORTEST_BREAK_S + back / _EMPTY_SPEED < start + DAY:
                    best, shortest = taxi, metres
        served_by[index] = best
        if best >= 0:
            at[best, 0], at[best, 1], busy_for[best] = fare[_X1], fare[_Y1], fare[_T1] - start
    return served_by


@njit(cache=True)
def _drive(seed: int, day: int, depots: np.ndarray, fares: np.ndarray, first_fare: np.ndarray) -> np.ndarray:
    """Rows of taxi, time, x, y, occupied: a fix each minute, and one whenever the meter starts or stops."""
    fixes = np.empty((len(depots) * (int(DAY) // _FIX_S + 1) + 2 * len(fares), 5))
    stream, count, start = new_stream(), 0, day * DAY + _HANDOVER
    for taxi in range(len(depots)):
        restart(stream, seed, CAB_SHIFT, taxi, day)
        t0, x0, y0 = start, depots[taxi, 0], depots[taxi, 1]
        for leg in range(2 * first_fare[taxi], 2 * first_fare[taxi + 1] + 1):
            occupied = leg % 2
            if leg == 2 * first_fare[taxi + 1]:
                t1, x1, y1 = start + DAY, depots[taxi, 0], depots[taxi, 1]
            else:
                fare, end = fares[leg // 2], 3 * occupied
                t1, x1, y1 = fare[end + _T0], fare[end + _X0], fare[end + _Y0]
            roam, turn = 0.0 if occupied else _ROAM_M, uniform(stream, 0.0, 2 * math.pi)
            for now in range(int(t0), int(t1), _FIX_S):
                done = (now - t0) / (t1 - t0)
                detour, angle = min(roam, 2 * (now - t0), 2 * (t1 - now)), turn + (now - t0) / 200
                fix = fixes[count]
                fix[0], fix[1], fix[4] = taxi, now, occupied
                fix[2] = bell(stream, x0 + done * (x1 - x0) + detour * math.cos(angle), _NOISE_M)
                fix[3] = bell(stream, y0 + done * (y1 - y0) + detour * math.sin(angle), _NOISE_M)
                count += 1
            t0, x0, y0 = t1, x1, y1
    return fixes[:count]


def _shift(places: Places, users: int, fleet: int, day: int) -> np.ndarray:
    journeys = _journeys(places, users, min(users, fleet * _RIDERS_PER_TAXI), day)
    journeys, depots = journeys[np.argsort(journeys[:, _T0], kind="stable")], _depots(places, fleet)
    taxi = _dispatch(journeys, depots, day * DAY + _HANDOVER)
    order = np.argsort(taxi, kind="stable")
    return _drive(places.seed, day, depots, journeys[order], np.searchsorted(taxi[order], np.arange(fleet + 1)))


def day_of_fixes(places: Places, users: int, fleet: int, day: int) -> np.ndarray:
    """One day's rows of taxi, time, x, y and occupied, in time order."""
    shifts = (_shift(places, users, fleet, begins) for begins in (day - 1, day))
    fixes = np.vstack([shift[shift[:, 1] // DAY == day] for shift in shifts])
    return fixes[np.argsort(fixes[:, 1], kind="stable")]
