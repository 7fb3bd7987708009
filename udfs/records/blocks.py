"""Packed records: rows of 32-bit words that Spark shuffles as opaque blocks.

A record is a pseudonym (two words), epoch seconds, and longitude and latitude in 1e-7 degrees. A sixth word, where
there is one, holds the record's own end time, or whether a taxi is occupied.
"""

from typing import Any

import numpy as np
from numba import uint32, uint64

from citytide.udfs.jit import inlined, kernel
from citytide.udfs.memory import prefetch

USER_LOW, USER_HIGH, TIME, LON, LAT, EXTRA = range(6)
UNITS_PER_DEGREE = 1e7
_AHEAD = 24  # rows


@inlined
def degrees(word: int) -> float:
    return np.int32(word) / UNITS_PER_DEGREE


@inlined
def user_of(records: np.ndarray, row: int) -> int:
    return uint64(records[row, USER_LOW]) | (uint64(records[row, USER_HIGH]) << uint64(32))


@kernel
def pack(
    out: np.ndarray,
    faults: np.ndarray,
    user: np.ndarray,
    time: np.ndarray,
    lon: np.ndarray,
    lat: np.ndarray,
    extra: np.ndarray,
) -> int:
    """Write the records that have no fault into `out`, and return how many there were."""
    row = uint64(0)
    for i in range(len(faults)):
        if faults[i] == 0:
            out[row, USER_LOW] = uint32(user[i])
            out[row, USER_HIGH] = uint32(user[i] >> 32)
            out[row, TIME] = time[i]
            out[row, LON] = np.int64(np.rint(lon[i] * UNITS_PER_DEGREE))
            out[row, LAT] = np.int64(np.rint(lat[i] * UNITS_PER_DEGREE))
            if len(extra):
                out[row, EXTRA] = extra[i]
            row += uint64(1)
    return int(np.int64(row))


@kernel
def user_buckets(records: np.ndarray, buckets: int) -> np.ndarray:
    """Equal ranges of the pseudonym, so that a user's bucket follows from the number of buckets alone."""
    bucket = np.empty(len(records), np.uint32)
    for i in range(len(records)):
        bucket[i] = (uint64(records[i, USER_HIGH]) * uint64(buckets)) >> uint64(32)
    return bucket


@kernel
def scatter(rows: np.ndarray, group: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """A stable counting sort of rows of four to six words: the sorted rows, and where each group starts."""
    assert 4 <= rows.shape[1] <= 6
    bounds = np.zeros(groups + 1, np.int64)
    for i in range(len(group)):
        bounds[group[i] + uint64(1)] += 1
    cursor = np.empty(groups, np.uint64)
    for i in range(groups):
        cursor[i] = bounds[i]
        bounds[i + 1] += bounds[i]
    place = np.empty(len(group), np.uint32)
    for i in range(len(group)):
        place[i] = cursor[group[i]]
        cursor[group[i]] = place[i] + uint64(1)
    out = np.empty_like(rows)
    width = rows.shape[1]
    for i in range(len(group)):
        prefetch(out, np.int64(place[min(i + _AHEAD, len(group) - 1)]) * width + width - 1)
        at = place[i]
        for word in range(4):  # a fixed count compiles to one move
            out[at, word] = rows[i, word]
        if width > 4:
            out[at, 4] = rows[i, 4]
        if width > 5:
            out[at, 5] = rows[i, 5]
    return out, bounds


def traces(records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Records by user and time, ties broken by their other words, and where each user starts."""
    group, users = _number_users(records)
    rank = np.empty(len(users), np.uint32)
    rank[np.argsort(users.view(np.int64))] = np.arange(len(users))
    ordered, bounds = scatter(records, _renumbered(group, rank), len(users))
    if len(disordered := _sort_nearly_sorted(ordered, bounds)):
        _sort_traces(ordered, bounds, disordered)
    return ordered, bounds


@kernel
def _renumbered(group: np.ndarray, number: np.ndarray) -> np.ndarray:
    """In place. NumPy would first widen every index."""
    for i in range(len(group)):
        group[i] = number[group[i]]
    return group


@kernel
def _number_users(records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number users as they appear. A pseudonym is already a good hash, so it indexes an open table directly."""
    group = np.empty(len(records), np.uint32)
    users = np.empty(len(records), np.uint64)
    count, row, size = 0, 0, 1 << 14
    while True:
        table, mask = np.zeros(size, np.uint32), uint64(size - 1)  # a user's number plus one
        for known in range(count):
            table[_slot(table, mask, users, users[known])] = known + 1
        while row < len(records) and 4 * count < size:
            user = user_of(records, row)
            slot = _slot(table, mask, users, user)
            if table[slot] == 0:
                users[count] = user
                count += 1
                table[slot] = count
            group[row] = table[slot] - 1
            row += 1
        if row == len(records):
            return group, users[:count]
        size *= 4


@inlined
def _slot(table: np.ndarray, mask: Any, users: np.ndarray, user: Any) -> Any:
    slot = user & mask
    while table[slot] != 0 and users[table[slot] - uint64(1)] != user:
        slot = (slot + uint64(1)) & mask
    return slot


@kernel
def _sort_nearly_sorted(records: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Returns the users whose records are too far out of order for that."""
    disordered, count = np.empty(len(bounds), np.int64), 0
    for user in range(len(bounds) - 1):
        if not _insertion_sort(records[bounds[user] : bounds[user + 1]]):
            disordered[count] = user
            count += 1
    return disordered[:count]


def _sort_traces(records: np.ndarray, bounds: np.ndarray, users: np.ndarray) -> None:
    owner = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    rows = np.flatnonzero(np.isin(owner, users, kind="table"))
    order = np.argsort(owner[rows] << 32 | records[rows, TIME])
    records[rows] = records.take(rows[order], axis=0)
    if len(users := _sort_nearly_sorted(records, bounds)):  # very many records share a second
        rows = np.flatnonzero(np.isin(owner, users, kind="table"))
        records[rows] = records[rows[np.lexsort((*records[rows, TIME:].T[::-1], owner[rows]))]]


@inlined
def _insertion_sort(trace: np.ndarray) -> bool:
    """Records mostly arrive in time order, where this is one pass. Gives up where it would take long."""
    budget = 4 * len(trace) + 64
    for i in range(1, len(trace)):
        if trace[i, TIME] > trace[i - 1, TIME]:
            continue
        at = i
        while at > 0 and _precedes(trace, at, at - 1):
            for word in range(TIME, trace.shape[1]):
                trace[at, word], trace[at - 1, word] = trace[at - 1, word], trace[at, word]
            at -= 1
        budget -= i - at
        if budget < 0:
            return False
    return True


@inlined
def _precedes(trace: np.ndarray, a: int, b: int) -> bool:
    word = TIME
    while word < trace.shape[1] - 1 and trace[a, word] == trace[b, word]:
        word += 1
    return trace[a, word] < trace[b, word]
