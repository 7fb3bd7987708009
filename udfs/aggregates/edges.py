"""Trips summed into the edges of a directed graph, in rows of 64-bit words that can cross a shuffle."""

import numpy as np

from citytide.conf.tables.aggregates import PERIODS
from citytide.udfs.columns import NO_TIME, run_bounds
from citytide.udfs.geo.distance import metres

TRIP = np.dtype(
    [
        *((name, "i8") for name in ("user", "start", "end")),
        *((name, "i4") for name in ("origin", "destination")),  # -1 for an end in no node or region
        *((name, "f4") for name in ("origin_lon", "origin_lat", "destination_lon", "destination_lat")),
        ("count", "f8"),
        ("km", "f4"),
        ("day_type", "i2"),
        ("period", "i2"),  # -1 without times
    ]
)
NOBODY = 0  # the user of a trip that has none
SUMS = ("count", "km", "timed", "minutes", "dwelt", "dwell_minutes", *PERIODS, "weight")
_SAME_PLACE_M = 1000
_LONGEST_DWELL_S = 86_400


def by_user_and_time(trips: np.ndarray) -> np.ndarray:
    ordered = trips.take(np.argsort(trips["user"], kind="stable"))  # enough where files come week by week
    if (np.diff(ordered["start"])[np.diff(ordered["user"]) == 0] > 0).all():
        return ordered
    return trips.take(np.lexsort([trips[name] for name in ("destination", "origin", "end", "start", "user")]))


def dwell_minutes(trips: np.ndarray) -> np.ndarray:
    """The time until the same user's next trip, if that leaves from the same place within a day; otherwise NaN.

    `trips` are by user and time.
    """
    earlier, later = trips[:-1], trips[1:]
    ends = [
        side[f"{end}_{axis}"].astype(float)
        for side, end in ((earlier, "destination"), (later, "origin"))
        for axis in ("lon", "lat")
    ]
    waited = later["start"] - earlier["end"]
    stayed = (earlier["user"] == later["user"]) & (later["user"] != NOBODY) & (metres(*ends) <= _SAME_PLACE_M)
    stayed &= (earlier["end"] != NO_TIME) & (later["start"] != NO_TIME) & (waited >= 0) & (waited <= _LONGEST_DWELL_S)
    minutes = np.full(len(trips), np.nan)
    minutes[:-1][stayed] = waited[stayed] / 60
    return minutes


def edges_of(trips: np.ndarray, weight: np.ndarray, nodes: int) -> np.ndarray:
    """A row per edge: its number, and the `SUMS` as floats. `trips` are by user and time, where they have users."""
    kept = is_edge(trips)
    trips, dwell = trips[kept], dwell_minutes(trips)[kept]
    timed = (trips["start"] != NO_TIME) & (trips["end"] != NO_TIME)
    minutes = np.where(timed, trips["end"] - trips["start"], 0) / 60
    when = trips["period"][:, None] == np.arange(len(PERIODS))
    values = np.column_stack((np.ones(len(trips)), trips["km"], timed, minutes, dwell >= 0, np.nan_to_num(dwell), when))
    rows = np.empty((len(trips), 1 + len(SUMS)), np.uint64)
    rows[:, 0] = (trips["day_type"].astype(np.int64) * nodes + trips["origin"]) * nodes + trips["destination"]
    rows[:, 1:-1] = (values * trips["count"][:, None]).view(np.uint64)
    rows[:, -1] = (np.floor(weight[kept] * 2**30) / 2**30).view(np.uint64)  # so that it adds up alike in any order
    return merged(rows)


def is_edge(trips: np.ndarray) -> np.ndarray:
    return (trips["origin"] >= 0) & (trips["destination"] >= 0) & (trips["count"] > 0)


def unpacked(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edges' numbers and sums."""
    return rows[:, 0].view(np.int64), rows[:, 1:].view(float)


def merged(rows: np.ndarray) -> np.ndarray:
    """One row for each edge, in order."""
    edge, sums = unpacked(rows[np.argsort(rows[:, 0])])
    first = run_bounds(edge)[:-1]
    return np.column_stack((edge[first].view(np.uint64), np.add.reduceat(sums, first).view(np.uint64)))
