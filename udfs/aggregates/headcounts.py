"""How many people stand behind a value, counted so that changing ids cannot inflate it.

An id lives from its first record to its last. Ids that are alive at one instant are different people, and ids whose
lives don't overlap may be one. A trip with no id is taken to have one that lives for its local day, and
one without times either to have that of the place at its other end.
"""

from typing import NamedTuple

import numpy as np

from citytide.conf.tables.aggregates import DAY_SETS
from citytide.udfs.columns import run_bounds
from citytide.udfs.jit import inlined, kernel

USE = np.dtype(
    [
        ("user", "i8"),  # the day, where there is no id
        ("first", "u4"),
        ("last", "u4"),
        ("leaving", "f8"),  # trips, or the seconds of a stay
        ("arriving", "f8"),
        ("weight", "f8"),  # in people: over any set of rows, it adds up to no more than their number
        ("place", "i4"),
        ("hour", "i2"),  # of the week, and a week later on a day of the weekend
        ("kind", "i2"),
    ]
)
PERSON, ANONYMOUS, UNCOUNTED = range(3)
WEEK_HOURS = 168
NO_HOUR = 2 * WEEK_HOURS
_NEXT_TO_NOTHING = 0.02
_ROUTINE = 2 / 3  # of trip ends, in the busiest two hours of leaving and of arriving
_LEAST_PARTNERS = 3
_IN_SET = np.array([[own in (day % 7, DAY_SETS[7 + day // 7], "all") for day in range(14)] for own in DAY_SETS])


class Headcounts(NamedTuple):
    """By place. Some uses are *backed* if enough people made them, and nobody made more than half."""

    people: np.ndarray
    is_backed: np.ndarray  # all its uses
    days_backed: np.ndarray  # by set of days
    runs: np.ndarray  # set of days × hour: the number of the backed run of hours that holds it, or -1
    weights: np.ndarray  # by hour of the week
    amount: np.ndarray
    hourly: np.ndarray  # the amounts by (working day, weekend) × (leaving, arriving) × hour

    @property
    def _has_weekdays(self) -> np.ndarray:
        return self.hourly[:, 0].sum(axis=(1, 2)) > _NEXT_TO_NOTHING * self.amount

    @property
    def is_backed_on_weekdays(self) -> np.ndarray:
        """And as a whole. Labels follow the working day, so a weekend's crowd doesn't hide a lone resident."""
        return self.is_backed & (self.days_backed[:, DAY_SETS.index("working")] | ~self._has_weekdays)

    @property
    def is_varied(self) -> np.ndarray:
        """For trips without ids: whether they are unlike one person's routine, in hours or else in places."""
        hourly = np.where(self._has_weekdays[:, None, None], self.hourly[:, 0], self.hourly[:, 1])
        peaks, total = (hourly + np.roll(hourly, 1, axis=2)).max(axis=2).sum(axis=1), hourly.sum(axis=(1, 2))
        return np.where(total > 0, peaks <= _ROUTINE * total, self.people >= _LEAST_PARTNERS)


def thinned(uses: np.ndarray, most: int) -> np.ndarray:
    """About `most` rows of ids for a place, so that a task's memory doesn't grow with a place's crowd.

    The other ids are still summed, but count as nobody. Rows without an id are summed by day and hour.
    """
    if not len(uses):
        return uses
    is_person, place = uses["kind"] == PERSON, uses["place"]
    if (crowd := np.bincount(place, is_person)).max() > most:
        is_person &= (uses["user"] & 0xFFFF) / 0x10000 * crowd[place] < most
    if is_person.all():
        return uses
    others = uses[~is_person]
    dropped = others["kind"] == PERSON
    for name, value in (("user", 0), ("first", 0), ("last", 0), ("kind", UNCOUNTED)):
        others[name][dropped] = value
    key = others["place"].astype(np.int64) << 35 | others["user"] << 11 | others["hour"] << 2 | others["kind"]
    _, one, row = np.unique(key, return_index=True, return_inverse=True)
    summed = others[one]
    for name in ("leaving", "arriving", "weight"):
        summed[name] = np.bincount(row, others[name])
    return np.concatenate([uses[is_person], summed])


def count_people(uses: np.ndarray, min_count: int, by_hour: bool = True) -> tuple[np.ndarray, Headcounts]:
    """The places, in order, and their counts. Each user's rows must come together. Only `by_hour` are days judged."""
    uses = uses.take(np.argsort(uses["place"].astype(np.int64) << 32 | uses["last"], kind="stable"))
    bounds = run_bounds(uses["place"])
    size, sets = len(bounds) - 1, len(DAY_SETS)
    counts = Headcounts(
        np.zeros(size),
        np.zeros(size, bool),
        np.zeros((size, sets), bool),
        np.full((size, sets, 24), -1, np.int8),
        np.zeros((size, WEEK_HOURS)),
        np.zeros(size),
        np.zeros((size, 2, 2, 24)),
    )
    _count(uses, bounds, min_count, _IN_SET[: sets * by_hour], counts)
    return uses["place"][bounds[:-1]], counts


class _Ids(NamedTuple):
    """One place's ids, in the order in which their lives end."""

    kind: np.ndarray
    earlier: np.ndarray  # how many ended before this one began
    made: np.ndarray  # id × (leaving, arriving), in the hours under test
    scratch: np.ndarray


@kernel
def _count(uses: np.ndarray, bounds: np.ndarray, min_count: int, in_set: np.ndarray, counts: Headcounts) -> None:
    for place in range(len(bounds) - 1):
        own = uses[bounds[place] : bounds[place + 1]]
        ids, id_of = _ids_of(own)
        starts = np.zeros(26, np.int64)
        for i in range(len(own)):
            ids.made[id_of[i], 0] += own[i].leaving
            ids.made[id_of[i], 1] += own[i].arriving
            counts.amount[place] += own[i].leaving + own[i].arriving
            if own[i].hour < NO_HOUR:
                counts.weights[place, own[i].hour % WEEK_HOURS] += own[i].weight
                weekend, hour = int(own[i].hour >= WEEK_HOURS), own[i].hour % 24
                counts.hourly[place, weekend, 0, hour] += own[i].leaving
                counts.hourly[place, weekend, 1, hour] += own[i].arriving
                starts[hour + 2] += 1
        counts.people[place], counts.is_backed[place] = _judge(ids, min_count)
        if counts.people[place] < min_count or not len(in_set):
            continue
        for hour in range(2, 26):
            starts[hour] += starts[hour - 1]
        by_hour = np.empty(starts[25], USE)
        for i in range(len(own)):
            if own[i].hour < NO_HOUR:
                at = starts[own[i].hour % 24 + 1]
                by_hour[at] = own[i]
                by_hour[at].place = id_of[i]
                starts[own[i].hour % 24 + 1] += 1
        for days in range(len(in_set)):
            counts.days_backed[place, days] = _is_backed(by_hour, starts[0], starts[24], in_set[days], ids, min_count)
            _find_runs(by_hour, starts, in_set[days], ids, min_count, counts.runs[place, days])


@kernel
def _ids_of(uses: np.ndarray) -> tuple[_Ids, np.ndarray]:
    id_of, last, count = np.empty(len(uses), np.int32), np.empty(len(uses), np.int64), 0
    kind, earlier = np.empty(len(uses), np.int64), np.empty(len(uses), np.int64)
    for i in range(len(uses)):
        if i == 0 or uses[i].user != uses[i - 1].user or uses[i].kind != uses[i - 1].kind:
            kind[count], last[count] = uses[i].kind, uses[i].last
            earlier[count] = np.searchsorted(last[:count], np.int64(uses[i].first))
            count += 1
        id_of[i] = count - 1
    return _Ids(kind[:count], earlier[:count], np.zeros((count, 2)), np.zeros((count + 1, 3))), id_of


@inlined
def _judge(ids: _Ids, min_count: int) -> tuple[float, bool]:
    """The most people alive at once among those in `ids.made`, which it clears, and whether they back a value."""
    joining, total = ids.scratch, 0.0  # its third column: the most that one person can have made of the ids so far
    for i in range(len(ids.kind)):
        leaving, arriving = ids.made[i, 0], ids.made[i, 1]
        ids.made[i, 0] = ids.made[i, 1] = 0
        total += leaving + arriving
        own = leaving + arriving
        if ids.kind[i] == PERSON:
            leaving = arriving = 1.0 if own > 0 else 0.0
        elif ids.kind[i] == ANONYMOUS:  # those who arrive may be those who leave
            own = min(leaving, 1.0) + min(arriving, 1.0)
        else:
            leaving = arriving = own = 0.0
        joining[i + 1, 0], joining[i + 1, 1] = -leaving, -arriving
        joining[ids.earlier[i], 0] += leaving
        joining[ids.earlier[i], 1] += arriving
        joining[i + 1, 2] = max(joining[i, 2], joining[ids.earlier[i], 2] + own)
    people = leaving = arriving = 0.0
    for i in range(len(ids.kind)):
        leaving, arriving = leaving + joining[i, 0], arriving + joining[i, 1]
        people = max(people, leaving, arriving)
    joining[0, 0] = joining[0, 1] = 0
    people = np.floor(people + 1e-6)
    return people, people >= min_count and (min_count == 1 or 2 * joining[len(ids.kind), 2] <= total)


@inlined
def _is_backed(uses: np.ndarray, first: int, end: int, days: np.ndarray, ids: _Ids, min_count: int) -> bool:
    at_most = 0.0
    for i in range(first, end):  # most hours of most places fail on their rows alone
        if days[uses[i].hour // 24]:
            at_most += 1.0 if uses[i].kind == PERSON else uses[i].leaving + uses[i].arriving
            if at_most >= min_count:
                break
    if at_most < min_count:
        return False
    for i in range(first, end):
        if days[uses[i].hour // 24]:
            ids.made[uses[i].place, 0] += uses[i].leaving
            ids.made[uses[i].place, 1] += uses[i].arriving
    return _judge(ids, min_count)[1]


@inlined
def _find_runs(
    uses: np.ndarray, starts: np.ndarray, days: np.ndarray, ids: _Ids, min_count: int, runs: np.ndarray
) -> None:
    """An hour that is backed stands alone. Between such hours, the others are pooled until they are."""
    for hour in range(24):
        if _is_backed(uses, starts[hour], starts[hour + 1], days, ids, min_count):
            runs[hour] = hour
    first, before = 0, -1  # a run is numbered by its first hour
    for hour in range(25):
        if hour == 24 or runs[hour] >= 0:  # what is left over joins the pool before it
            if before >= 0 and first < hour and _is_backed(uses, starts[before], starts[hour], days, ids, min_count):
                for joined in range(first, hour):
                    runs[joined] = before
            first, before = hour + 1, -1
        elif first < hour and _is_backed(uses, starts[first], starts[hour + 1], days, ids, min_count):
            for joined in range(first, hour + 1):
                runs[joined] = first
            first, before = hour + 1, first
