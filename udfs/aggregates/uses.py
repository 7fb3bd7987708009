"""Stays, trips and given counts as the rows that `headcounts` counts people in."""

from dataclasses import dataclass

import numpy as np

from citytide.conf.tables.records import ENDS
from citytide.udfs.aggregates.edges import NOBODY
from citytide.udfs.aggregates.headcounts import ANONYMOUS, NO_HOUR, PERSON, USE, WEEK_HOURS
from citytide.udfs.columns import NO_TIME, run_bounds
from citytide.udfs.time.timeline import SLOTS, Timeline

_TRIPS_A_DAY = 2  # of a passenger with no id


@dataclass(frozen=True)
class Period:
    timeline: Timeline
    span: tuple[int, int]
    covered: np.ndarray  # by hour of the timeline: whether curves take it in
    is_weekend: np.ndarray  # by day

    def hours(self, instants: np.ndarray) -> np.ndarray:
        return self.of_week(self.timeline.slots_of(instants) * 24 // SLOTS)

    def of_week(self, hour: np.ndarray) -> np.ndarray:
        return np.where(self.covered[hour], hour % WEEK_HOURS + WEEK_HOURS * self.is_weekend[hour // 24], NO_HOUR)

    @property
    def days(self) -> int:
        return int(np.ptp(self.timeline.days_of(np.array(self.span)))) + 1


@dataclass(frozen=True)
class Lives:
    """The first and last second of each id, by id."""

    user: np.ndarray
    first: np.ndarray
    last: np.ndarray

    @classmethod
    def of(cls, user: np.ndarray, start: np.ndarray, end: np.ndarray) -> Lives:
        """From rows by user. The last second is left out, since the next id may begin at it."""
        begins = run_bounds(user)[:-1]
        first, last = np.minimum.reduceat(start, begins), np.maximum.reduceat(end, begins)
        return cls(user[begins], first, np.maximum(last - 1, first))

    def fill(self, uses: np.ndarray) -> np.ndarray:
        """Returns each row's position among the ids."""
        at = np.searchsorted(self.user, uses["user"])
        uses["first"], uses["last"] = self.first[at], self.last[at]
        return at


def stay_uses(stays: np.ndarray, lives: Lives, place: np.ndarray, period: Period) -> np.ndarray:
    """A stay within one weekend is given an hour of the weekend, and any other one of a working day."""
    first, last = period.timeline.days_of(stays["start"]), period.timeline.days_of(stays["end"] - 1)
    working_before = np.append(0, np.cumsum(~period.is_weekend))
    uses = np.zeros(len(stays), USE)
    uses["user"], uses["leaving"] = stays["user"], stays["end"] - stays["start"]
    uses["place"], uses["hour"] = place, WEEK_HOURS * (working_before[last + 1] == working_before[first])
    lives.fill(uses)
    return uses[place >= 0]


def trip_uses(trips: np.ndarray, period: Period | None, lives: Lives | None = None) -> np.ndarray:
    """Trip × (its departure, its arrival), from `TRIP`s by user. An end in no place has the place -1."""
    start, end = (np.where(trips[a] == NO_TIME, trips[b], trips[a]) for a, b in (("start", "end"), ("end", "start")))
    if period is None:
        start = end = np.zeros(len(trips), np.int64)
    own = np.zeros(len(trips), USE)
    own["user"], own["hour"], is_anonymous = trips["user"], NO_HOUR, trips["user"] == NOBODY
    # Whatever ids one person has, their shares of the period add up to 1 at most.
    at = (lives or Lives.of(trips["user"], start, end)).fill(own)
    alive = ((own["last"] - own["first"] + 1.0) / (np.ptp(period.span) + 1)).clip(max=1) if period else 1
    weight = alive * trips["count"] / np.bincount(at, trips["count"])[at].clip(1e-9)
    own["weight"] = np.where(is_anonymous, trips["count"] / _TRIPS_A_DAY / (period.days if period else 1), weight) / 2
    own["kind"] = np.where(is_anonymous, ANONYMOUS, PERSON)
    day = period.timeline.days_of(start[is_anonymous]) if period else 0
    own["user"][is_anonymous] = day
    if period:
        own["first"][is_anonymous] = period.timeline.day_start[day]
        own["last"][is_anonymous] = period.timeline.day_start[day + 1] - 1
    uses = np.repeat(own, 2).reshape(-1, 2)
    for side, (place, amount, time) in enumerate((("origin", "leaving", start), ("destination", "arriving", end))):
        uses["place"][:, side], uses[amount][:, side] = trips[place], trips["count"]
        if period:
            uses["hour"][:, side] = period.hours(time)
        else:  # all are alive at 0, and `last` brings each one's rows together
            partner, ends = trips[ENDS[1 - side]][is_anonymous] + 1, uses[:, side]
            ends["user"][is_anonymous], ends["last"][is_anonymous], ends["kind"] = partner, partner, PERSON
    return uses


def flow_uses(
    place: np.ndarray,
    hour: np.ndarray,
    departures: np.ndarray,
    arrivals: np.ndarray,
    period: Period | None,
    weekend: tuple[int, ...],
) -> np.ndarray:
    """`hour` counts from the period's first Monday, or else within one typical week with this `weekend`."""
    uses = np.zeros(len(place), USE)
    uses["user"] = uses["first"] = uses["last"] = hour // 24
    uses["place"], uses["leaving"], uses["arriving"], uses["kind"] = place, departures, arrivals, ANONYMOUS
    uses["hour"] = period.of_week(hour) if period else hour + WEEK_HOURS * np.isin(hour // 24, weekend)
    uses["weight"] = (departures + arrivals) / 2 / _TRIPS_A_DAY / (period.days if period else 7)
    return uses


def presence_uses(
    place: np.ndarray, hour: np.ndarray, present: np.ndarray, period: Period | None, weekend: tuple[int, ...]
) -> np.ndarray:
    """The people of one hour may be those of the next, so only those who are there at once are known to differ."""
    uses = flow_uses(place, hour, present, np.zeros(len(place)), period, weekend)
    uses["user"] = uses["first"] = uses["last"] = hour
    uses["weight"] = present / 24 / (period.days if period else 7)
    return uses
