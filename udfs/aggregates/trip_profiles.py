"""What trips say about a region: how far they go, how long people stay, and which other regions they tie it to."""

import numpy as np

from citytide.conf.tables.aggregates import DAY_TYPES, DWELL_EDGES_MINUTES, KM_EDGES, LINK_KINDS, PARTS_OF_WEEK
from citytide.conf.tables.records import ENDS
from citytide.udfs.aggregates.edges import NOBODY, dwell_minutes
from citytide.udfs.aggregates.increments import increments
from citytide.udfs.columns import run_bounds

_TIMES = len(PARTS_OF_WEEK) + 1  # the last is for trips without times
WIDTHS = {
    "arrival_km": _TIMES * (len(KM_EDGES) + 1),
    "departure_km": _TIMES * (len(KM_EDGES) + 1),
    "dwell": len(DWELL_EDGES_MINUTES) + 1,
}
LINK = np.dtype([("link", "i8"), ("count", "f8")])  # a link's number counts kinds, origins and destinations
SAMPLED_ENDS = 1000  # of a region's trip ends, so that links grow with the regions and not with the people

_PART_OF_PERIOD = np.array([3, 3, 0, 1, 1, 2, 2, 3])  # from 06:00, 09:00, 15:00 and 21:00
_PARTNERS = 2
_MIX = np.uint64(0x9E3779B97F4A7C15)


def profile_increments(trips: np.ndarray, with_dwell: bool) -> np.ndarray:
    """Additions to each region's histograms, which lie side by side as in `WIDTHS`. `trips` are by user and time."""
    known, width = ~np.isnan(trips["km"]), WIDTHS["arrival_km"]
    cell = _part_of_week(trips) * (len(KM_EDGES) + 1) + np.searchsorted(KM_EDGES, trips["km"], "right")
    rows = [
        increments(np.where(known, trips[end], -1), cell + offset, trips["count"])
        for end, offset in (("destination", 0), ("origin", width))
    ]
    if with_dwell:
        minutes = dwell_minutes(trips)
        cell = 2 * width + np.searchsorted(DWELL_EDGES_MINUTES, minutes, "right")
        rows.append(increments(np.where(minutes >= 0, trips["destination"], -1), cell, trips["count"]))
    return np.concatenate(rows)


def sampled_links(trips: np.ndarray, events: np.ndarray, with_people: bool) -> np.ndarray:
    """Where both ends have many `events`, one trip in n is kept and counts n times.

    A link of `people` leads from where a trip ends to where another of the same user's does, drawn by chance.
    """
    regions, chance = len(events), _hashes(trips)
    quieter = np.minimum(events[trips["origin"]], events[trips["destination"]])
    rows = [_links(_part_of_week(trips), trips["origin"], trips["destination"], trips, quieter, chance, regions)]
    if with_people:
        bounds = run_bounds(trips["user"])
        first, size = np.repeat(bounds[:-1], np.diff(bounds)), np.repeat(np.diff(bounds), np.diff(bounds))
        here, kind = trips["destination"], np.full(len(trips), LINK_KINDS.index("people"))
        for draw in range(_PARTNERS):
            there = here[first + (chance >> 8 * (draw + 1)) % size]
            there[(there == here) | (trips["user"] == NOBODY)] = -1
            rows.append(_links(kind, here, there, trips, events[here], chance, regions))
    return summed(np.concatenate(rows))


def summed(links: np.ndarray) -> np.ndarray:
    """One row for each link, in order."""
    numbers, row = np.unique(links["link"], return_inverse=True)
    sums = np.empty(len(numbers), LINK)
    sums["link"], sums["count"] = numbers, np.bincount(row, links["count"], len(numbers))
    return sums


def _links(
    kind: np.ndarray,
    origin: np.ndarray,
    destination: np.ndarray,
    trips: np.ndarray,
    events: np.ndarray,
    chance: np.ndarray,
    regions: int,
) -> np.ndarray:
    one_in = np.ceil(events / SAMPLED_ENDS / np.maximum(trips["count"], 1)).astype(np.int64).clip(1)
    kept = (origin >= 0) & (destination >= 0) & (trips["count"] > 0) & (chance % one_in == 0)
    links = np.empty(np.count_nonzero(kept), LINK)
    links["link"] = (kind[kept] * regions + origin[kept]) * regions + destination[kept]
    links["count"] = trips["count"][kept] * one_in[kept]
    return links


def _part_of_week(trips: np.ndarray) -> np.ndarray:
    day_type = trips["day_type"]
    return np.select(
        [day_type == DAY_TYPES.index("all"), day_type == DAY_TYPES.index("weekend")],
        [LINK_KINDS.index("untimed"), LINK_KINDS.index("weekends")],
        _PART_OF_PERIOD[trips["period"]],
    )


def _hashes(trips: np.ndarray) -> np.ndarray:
    """Of times and places, and not of users, so that the pseudonym key changes nothing."""
    mixed = np.zeros(len(trips), np.uint64)
    for name in ("start", "end", *ENDS):
        mixed = (mixed ^ trips[name].astype(np.uint64)) * _MIX
        mixed ^= mixed >> np.uint64(29)
    return (mixed >> np.uint64(1)).astype(np.int64)
