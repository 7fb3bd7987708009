"""Who each simulated person is, and where they are at every moment.

A day's plan ends before the next can begin (05:30; 13:00 for night workers), so any day is simulated without its past.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from citytide.udfs.simulation.places import (
    DAY,
    DWELLING,
    ERRAND,
    HOUR,
    INDUSTRY,
    JOB,
    NIGHT_JOB,
    NIGHT_OUT,
    OFFICE,
    Places,
    choose,
    choose_apart,
)
from citytide.udfs.simulation.streams import PLAN, TRAITS, VISIT, bell, chance, new_stream, restart, uniform, variable

KINDS = ("commuter", "part_time", "night_shift", "no_job", "visitor")
COMMUTER, PART_TIME, NIGHT_SHIFT, NO_JOB, VISITOR = range(5)
PURPOSES = ("home", "work", "other")
HOME, WORK, OTHER, OUT_OF_TOWN = range(4)
START, END, X, Y, PURPOSE, BUILDING = range(6)  # the columns of a diary
RESIDENT_SHARE = 0.88
STAYS_PER_DAY = 12  # more than any plan holds
SHOPS_OPEN, VENUES_OPEN = 9, 20  # shops admit people between these hours, night venues from the second

_FOREVER = 1e12
_SHORTEST_STOP = 0.75 * HOUR
_FRIDAY, _SATURDAY = 4, 5


class Person(NamedTuple):
    kind: int
    base: int  # the home, or a visitor's hotel
    work: int  # -1 without a job
    workdays: int  # a bit for each weekday
    start_hour: float
    work_hours: float
    bearing: float  # of the road by which a visitor comes


@njit(cache=True)
def draw_person(places: Places, stream: np.ndarray, person: int) -> Person:
    restart(stream, places.seed, TRAITS, person, 0)
    draw = uniform(stream, 0.0, 1.0)
    kind = (draw > 0.54) + (draw > 0.60) + (draw > 0.64) + (draw > RESIDENT_SHARE)
    base = choose(places, stream, ERRAND if kind == VISITOR else DWELLING, variable(-1))
    if kind >= NO_JOB:
        return Person(kind, base, -1, 0, 0.0, 0.0, uniform(stream, 0.0, 2 * math.pi))
    work = choose_apart(places, stream, NIGHT_JOB if kind == NIGHT_SHIFT else JOB, base, base)
    workdays, hours = 0b0111111 if chance(stream, 0.15) else 0b0011111, bell(stream, 9.0, 0.7)
    if kind == NIGHT_SHIFT:
        start, hours = uniform(stream, 20.0, 22.5), uniform(stream, 7.5, 9.0)
    elif chance(stream, 0.05):
        start, hours = uniform(stream, 12.0, 14.0), uniform(stream, 7.0, 9.0)
    elif places.use[work] == OFFICE:
        start = bell(stream, 8.8, 0.6)
    elif places.use[work] == INDUSTRY:
        start = bell(stream, 7.8, 0.4)
    else:
        start = bell(stream, 9.5, 0.8)
        workdays = 0b1111111 ^ (0b11 << int(uniform(stream, 0.0, 6.0)))
    if kind == PART_TIME:
        workdays = (0b0010000, 0b0001010, 0b0010101, 0b0000111)[int(uniform(stream, 0.0, 4.0))]
        hours = uniform(stream, 5.0, 8.0)
    return Person(kind, base, work, workdays, start, hours, 0.0)


@njit("boolean(uint64[::1], int64, int64, int64)", cache=True)
def _in_town(stream: np.ndarray, seed: int, visitor: int, day: int) -> bool:
    for week in (day // 7 - 1, day // 7):
        restart(stream, seed, VISIT, visitor, week)
        arrival = 7 * week + int(uniform(stream, 0.0, 7.0))
        if chance(stream, 0.5) and arrival <= day < arrival + int(uniform(stream, 1.0, 4.0)):
            return True
    return False


@njit("float64(float64, float64)", cache=True)
def _travel_seconds(metres: float, speed: float) -> float:
    return 60 * (4 + 7 * (metres / 1000) ** 0.75) / speed


@njit("int64(float64[:, ::1], int64, uint64[::1], float64, float64, float64, float64, int64, int64)", cache=True)
def _go(
    diary: np.ndarray,
    n: int,
    stream: np.ndarray,
    speed: float,
    leave: float,
    x: float,
    y: float,
    purpose: int,
    building: int,
) -> int:
    """End the diary's `n`th stay, travel, and begin the next. Returns the new number of stays."""
    leave = np.floor(max(leave, diary[n - 1, START] + _SHORTEST_STOP))
    travel = _travel_seconds(math.hypot(x - diary[n - 1, X], y - diary[n - 1, Y]), speed) * bell(stream, 1.0, 0.15)
    diary[n - 1, END] = leave
    diary[n, START], diary[n, END] = leave + np.floor(min(travel, 2 * HOUR)), _FOREVER
    diary[n, X], diary[n, Y], diary[n, PURPOSE], diary[n, BUILDING] = x, y, purpose, building
    return n + 1


@njit(cache=True)
def _outing(
    places: Places, diary: np.ndarray, n: int, stream: np.ndarray, day: int, need: int, leave: float, onward: int
) -> tuple[int, float]:
    """Go out, if the place still admits people on arrival. Returns the number of stays, and when to move on."""
    here = int(diary[n - 1, BUILDING])
    building = choose_apart(places, stream, need, here, onward)
    xy = places.xy[int(day >= places.change_day), building]
    _go(diary, n, stream, places.speed, leave, xy[0], xy[1], OTHER, building)
    if diary[n, START] > day * DAY + (24 if need == NIGHT_OUT else VENUES_OPEN) * HOUR:
        diary[n - 1, END] = _FOREVER
        return n, leave
    hours = uniform(stream, 1.5, 4.0) if need == NIGHT_OUT else 1 + 3 * uniform(stream, 0.0, 1.0) ** 2
    return n + 1, min(diary[n, START] + hours * HOUR, day * DAY + 26.5 * HOUR)


@njit("int64(float64[:, ::1], int64, uint64[::1], float64, float64, float64[:, ::1], int64, int64)", cache=True)
def _be_at(
    diary: np.ndarray, n: int, stream: np.ndarray, speed: float, leave: float, xy: np.ndarray, purpose: int, at: int
) -> int:
    if diary[n - 1, X] == xy[at, 0] and diary[n - 1, Y] == xy[at, 1]:
        return n
    return _go(diary, n, stream, speed, leave, xy[at, 0], xy[at, 1], purpose, at)


@njit(cache=True)
def _live_day(places: Places, diary: np.ndarray, n: int, stream: np.ndarray, who: Person, person: int, day: int) -> int:
    visitor = who.kind == VISITOR
    if visitor and not _in_town(stream, places.seed, person, day):
        return n
    last_day = visitor and not _in_town(stream, places.seed, person, day + 1)
    restart(stream, places.seed, PLAN, person, day)
    midnight, weekday, xy = day * DAY, places.weekday[day], places.xy[int(day >= places.change_day)]
    at_base = OTHER if visitor else HOME
    errand, night_out = variable(ERRAND), variable(NIGHT_OUT)
    free = midnight + 18 * HOUR

    if who.workdays >> weekday & 1 and chance(stream, 0.96):
        commute = _travel_seconds(
            math.hypot(xy[who.work, 0] - xy[who.base, 0], xy[who.work, 1] - xy[who.base, 1]), places.speed
        )
        leave = max(midnight + bell(stream, who.start_hour, 0.2) * HOUR - commute, midnight + 5.5 * HOUR)
        n = _be_at(diary, n, stream, places.speed, leave, xy, WORK, who.work)
        free = diary[n - 1, START] + bell(stream, who.work_hours, 0.4) * HOUR
        if who.kind == COMMUTER and who.start_hour < 10 and chance(stream, 0.06):
            lunch = midnight + uniform(stream, 11.5, 13.0) * HOUR
            n, back = _outing(places, diary, n, stream, day, errand, lunch, who.work)
            n = _be_at(diary, n, stream, places.speed, min(back, diary[n - 1, START] + 2 * HOUR), xy, WORK, who.work)
        if chance(stream, 0.25):
            n, free = _outing(places, diary, n, stream, day, errand, free, who.base)
    else:
        for earliest, latest in ((float(SHOPS_OPEN), 12.0), (13.0, 19.0)):
            if (who.kind == NIGHT_SHIFT and earliest < 12) or not chance(stream, 1.0 if visitor else 0.45):
                continue
            leave = free if last_day and earliest > 12 else midnight + uniform(stream, earliest, latest) * HOUR
            need = DWELLING if chance(stream, 0.15) else ERRAND
            n, free = _outing(places, diary, n, stream, day, need, leave, who.base)
            if chance(stream, 0.2):
                n, free = _outing(places, diary, n, stream, day, errand, free, who.base)
            if not last_day:
                n = _be_at(diary, n, stream, places.speed, free, xy, at_base, who.base)

    if last_day:
        x, y = _gate(places.half_side_m, who.bearing)
        return _go(diary, n, stream, places.speed, free, x, y, OUT_OF_TOWN, who.base)
    n = _be_at(diary, n, stream, places.speed, free, xy, at_base, who.base)
    if chance(stream, 0.25 if weekday in (_FRIDAY, _SATURDAY) else 0.12):
        leave = midnight + uniform(stream, VENUES_OPEN, 22.5) * HOUR
        n, free = _outing(places, diary, n, stream, day, night_out, leave, who.base)
        n = _be_at(diary, n, stream, places.speed, free, xy, at_base, who.base)
    return n


@njit("UniTuple(float64, 2)(float64, float64)", cache=True)
def _gate(half_side_m: float, bearing: float) -> tuple[float, float]:
    """Where the road of that bearing crosses the edge of the city."""
    reach = half_side_m / max(abs(math.cos(bearing)), abs(math.sin(bearing)))
    return reach * math.cos(bearing), reach * math.sin(bearing)


@njit("float64[:, ::1](int64)", cache=True)
def new_diary(days: int) -> np.ndarray:
    return np.empty((STAYS_PER_DAY * (days + 1), 6))


@njit(cache=True)
def live(places: Places, diary: np.ndarray, stream: np.ndarray, person: int, first_day: int, days: int) -> int:
    """Fill the diary with stays that cover those days, and return their number. Between two stays is a journey."""
    who = draw_person(places, stream, person)
    x, y = places.xy[int(first_day - 2 >= places.change_day), who.base]
    purpose = OTHER if who.kind == VISITOR else HOME
    if who.kind == VISITOR and not (
        _in_town(stream, places.seed, person, first_day - 2) and _in_town(stream, places.seed, person, first_day - 1)
    ):
        x, y = _gate(places.half_side_m, who.bearing)
        purpose = OUT_OF_TOWN
    diary[0, START], diary[0, END], diary[0, X], diary[0, Y] = -_FOREVER, _FOREVER, x, y
    diary[0, PURPOSE], diary[0, BUILDING] = purpose, who.base
    n = variable(1)
    for day in range(first_day - 1, first_day + days):  # the eve's night shift or night out runs into the first day
        n = _live_day(places, diary, n, stream, who, person, day)
    return n


@njit(cache=True)
def park(places: Places, diary: np.ndarray, stream: np.ndarray, machine: int) -> int:
    """The same for a meter or a camera, which stands in some building for ever."""
    restart(stream, places.seed, TRAITS, machine, 0)
    building = int(uniform(stream, 0.0, len(places.use)))
    diary[0, START], diary[0, END], diary[0, PURPOSE], diary[0, BUILDING] = -_FOREVER, _FOREVER, OTHER, building
    diary[0, X], diary[0, Y] = places.xy[0, building]
    return 1


@njit(cache=True)
def true_stays(places: Places, first: int, last: int, days: int) -> tuple[np.ndarray, np.ndarray]:
    """Every stay of these people, cut to the simulated days: the person of each, and its diary row."""
    diary, stream = new_diary(days), new_stream()
    stays = np.empty(((last - first) * len(diary), 6))
    people = np.empty(len(stays), np.int64)
    count = 0
    for person in range(first, last):
        for row in range(live(places, diary, stream, person, variable(0), days)):
            diary[row, START], diary[row, END] = max(diary[row, START], 0.0), min(diary[row, END], days * DAY)
            if diary[row, PURPOSE] != OUT_OF_TOWN and diary[row, START] < diary[row, END]:
                people[count] = person
                for column in range(6):
                    stays[count, column] = diary[row, column]
                count += 1
    return people[:count], stays[:count]


@njit(cache=True)
def true_people(places: Places, first: int, last: int) -> np.ndarray:
    """For each person: the kind, the buildings of home and work (-1 for none), and the working days."""
    people, stream = np.empty((last - first, 4), np.int64), new_stream()
    for person in range(first, last):
        who, row = draw_person(places, stream, person), people[person - first]
        row[0], row[1], row[2], row[3] = who.kind, -1 if who.kind == VISITOR else who.base, who.work, who.workdays
    return people
