"""The 10 × 7 × 48 tensor of a region and week (Ling et al. 2022, eq. 6–22).

A stay adds one at its first slot and takes one away after its last, so its length costs nothing; `finish` sums up.
Ours: a tie goes to long and to local, and long is judged week by week.
"""

from typing import Any

import numpy as np

from citytide.udfs.aggregates.increments import INCREMENT
from citytide.udfs.geo.distance import squared_metres
from citytide.udfs.jit import inlined, kernel
from citytide.udfs.time.timeline import SLOTS, STEP_S, Timeline, day_of

_WEEK = 7 * SLOTS
_PRESENT, _RESIDENTS, _WORKERS, _BOTH, _BRIEF_LOCAL, _, _LONG_LOCAL, _, _MAX_RADIUS, _WEIGHTED_RADIUS = range(10)
CELLS_PER_WEEK = 10 * _WEEK
_PEOPLE = 0  # the first channel is the sum of four others, so its first cell is free to count distinct people

RADIUS_EDGES_M = np.geomspace(100, 100_000, SLOTS - 1)

VISIT = np.dtype([("start", "i8"), ("end", "i8"), ("lon", "f8"), ("lat", "f8"), ("region", "i8")])
PERSON = np.dtype(
    [("home", "i8"), ("work", "i8"), ("local", "i4"), ("machine", "i4"), ("home_lon", "f8"), ("home_lat", "f8")]
)


@kernel
def crowd_increments(
    stays: np.ndarray,
    bounds: np.ndarray,
    people: np.ndarray,
    begins: np.ndarray,
    long_s: int,
    timeline: Timeline,
) -> np.ndarray:
    """`stays` are by user and time, `people` is user × period, and a region is a number, or -1.

    `begins` has the instant at which each period after the first begins.
    """
    pieces, piece_bounds = _split_at_midnight(stays, bounds, people, begins, timeline)
    out, count = np.empty(19 * len(pieces), INCREMENT), 0  # two spells of four crowds, two radii, one person
    for user in range(len(bounds) - 1):
        own = pieces[piece_bounds[user] : piece_bounds[user + 1]]
        count = _add_radii(out, count, own, people[user], begins, timeline)
        count = _add_presence(out, count, own, people[user], begins, long_s, timeline)
    return out[:count]


def finish(sums: np.ndarray, timeline: Timeline, first_week: int) -> tuple[np.ndarray, np.ndarray]:
    """From summed increments, region × week × cell, to tensors of that shape and distinct people (region × week)."""
    x = sums.reshape(*sums.shape[:2], 10, _WEEK).astype(np.float32)
    people = x[:, :, _PRESENT, _PEOPLE].copy()
    slots = first_week * _WEEK + np.arange(x.shape[1] * _WEEK)
    exists = np.isin(slots, timeline.slot).reshape(-1, 1, _WEEK)  # clocks skip an hour
    x[:, :, _RESIDENTS:_MAX_RADIUS] = np.cumsum(x[:, :, _RESIDENTS:_MAX_RADIUS], axis=-1) * exists
    x[:, :, _PRESENT] = x[:, :, _BRIEF_LOCAL:_MAX_RADIUS].sum(axis=2)
    return x.reshape(sums.shape), people


@kernel
def _split_at_midnight(
    stays: np.ndarray, bounds: np.ndarray, people: np.ndarray, begins: np.ndarray, timeline: Timeline
) -> tuple[np.ndarray, np.ndarray]:
    """Leaves out machines."""
    total = 0
    for i in range(len(stays)):
        total += day_of(timeline, stays[i].end - 1) - day_of(timeline, stays[i].start) + 1
    pieces, piece_bounds, count = np.empty(total, VISIT), np.zeros(len(bounds), np.int64), 0
    for user in range(len(bounds) - 1):
        for i in range(bounds[user], bounds[user + 1]):
            for day in range(day_of(timeline, stays[i].start), day_of(timeline, stays[i].end - 1) + 1):
                pieces[count] = stays[i]
                pieces[count].start = max(stays[i].start, timeline.day_start[day])
                pieces[count].end = min(stays[i].end, timeline.day_start[day + 1])
                count += not people[user, _period_of(pieces[count], begins)].machine
        piece_bounds[user + 1] = count
    return pieces, piece_bounds


@inlined
def _period_of(piece: np.record, begins: np.ndarray) -> Any:
    return np.searchsorted(begins, (piece.start + piece.end) // 2, side="right")


@inlined
def _add(out: np.ndarray, count: int, region: int, channel: int, slot: int, amount: int) -> int:
    row = out[count]
    row.region, row.cell, row.amount = region, slot // _WEEK * CELLS_PER_WEEK + channel * _WEEK + slot % _WEEK, amount
    return count + 1


@inlined
def _add_radii(
    out: np.ndarray, count: int, pieces: np.ndarray, person: np.ndarray, begins: np.ndarray, timeline: Timeline
) -> int:
    """Eq. 17–21: for each day, how far a resident's stays lie from home, at most and on average."""
    i = 0
    while i < len(pieces):
        day = day_of(timeline, pieces[i].start)
        anchors = person[_period_of(pieces[i], begins)]
        farthest, weighted, total_s = 0.0, 0.0, 0
        while i < len(pieces) and pieces[i].start < timeline.day_start[day + 1]:
            piece = pieces[i]
            away = np.sqrt(squared_metres(piece.lon, piece.lat, anchors.home_lon, anchors.home_lat))
            farthest = max(farthest, away)
            weighted += away * (piece.end - piece.start)
            total_s += piece.end - piece.start
            i += 1
        if anchors.home >= 0:
            for channel, radius in ((_MAX_RADIUS, farthest), (_WEIGHTED_RADIUS, weighted / total_s)):
                ring = np.searchsorted(RADIUS_EDGES_M, radius, side="right")
                count = _add(out, count, anchors.home, channel, day * SLOTS + ring, 1)
    return count


@inlined
def _slots(timeline: Timeline, start: int, end: int) -> int:
    """The slots of its day that a piece overlaps, one bit each, so that a person counts once per slot."""
    bits = 0
    for step in range((start - timeline.origin) // STEP_S, (end - 1 - timeline.origin) // STEP_S + 1):
        bits |= 1 << (timeline.slot[step] % SLOTS)
    return bits


@kernel
def _add_presence(
    out: np.ndarray,
    count: int,
    pieces: np.ndarray,
    person: np.ndarray,
    begins: np.ndarray,
    long_s: int,
    timeline: Timeline,
) -> int:
    """Eq. 6–16: for each region and week of one person, their crowds and the slots in which they are there."""
    done = np.zeros(len(pieces), np.bool_)
    present, period = np.empty(7, np.int64), np.zeros(7, np.int64)
    for first in range(len(pieces)):
        region = pieces[first].region
        if done[first] or region < 0:
            continue
        monday = day_of(timeline, pieces[first].start) // 7 * 7
        present[:] = dwell_s = 0
        for i in range(first, len(pieces)):
            piece = pieces[i]
            if piece.start >= timeline.day_start[monday + 7]:
                break
            if piece.region == region:
                done[i] = True
                dwell_s += piece.end - piece.start
                weekday = day_of(timeline, piece.start) - monday
                present[weekday] |= _slots(timeline, piece.start, piece.end)
                period[weekday] = _period_of(piece, begins)
        count = _add(out, count, region, _PRESENT, monday * SLOTS + _PEOPLE, 1)
        crowds = 0  # one bit per channel that counts the person in the slot before
        for weekday in range(7):
            if crowds == 0 and present[weekday] == 0:
                continue
            anchors = person[period[weekday]]
            lives, works = anchors.home == region, anchors.work == region
            kind = (_LONG_LOCAL if dwell_s >= long_s else _BRIEF_LOCAL) + (anchors.local == 0)
            member = (1 << kind) | (lives << _RESIDENTS) | (works << _WORKERS) | ((lives and works) << _BOTH)
            for slot in range(SLOTS):
                now = np.int64(member) * (present[weekday] >> slot & 1)
                if now != crowds:
                    for channel in range(_RESIDENTS, _MAX_RADIUS):
                        change = (now >> channel & 1) - (crowds >> channel & 1)
                        if change:
                            count = _add(out, count, region, channel, (monday + weekday) * SLOTS + slot, change)
                    crowds = now
    return count
