"""Records by tower, local day and hour, counted as they stream past. Without tower ids, a position is a tower."""

from collections.abc import Iterable, Iterator

import numpy as np
from numba import uint64

from citytide.udfs.columns import run_bounds
from citytide.udfs.jit import kernel
from citytide.udfs.records.blocks import LAT, LON, TIME, USER_LOW
from citytide.udfs.time.timeline import midnight

# Each user sets one bit of `users`, which tells a tower that a few people use from one that many do.
TOWER_DAY = np.dtype([("place", "u8"), ("day", "i8"), ("users", "u8"), ("records", "u4", 24)])
_BITS = 19
_ROWS = 1 << _BITS - 1
_RECORDS_PER_TOWER = 4  # with fewer, the positions are a GPS's fixes
_MIX = np.uint64(0x9E3779B97F4A7C15)


class TowerCounter:
    def __init__(self, timezone: str) -> None:
        self._timezone, self.has_fixes = timezone, False
        self._clear()

    def _clear(self) -> None:
        self._rows, self._slots, self._count = np.zeros(_ROWS, TOWER_DAY), np.zeros(1 << _BITS, np.uint32), 0

    def add(self, records: np.ndarray, towers: np.ndarray) -> Iterator[np.ndarray]:
        """`towers` numbers each packed record's tower, or is empty. Yields what no longer fits."""
        if self.has_fixes or not len(records):
            return
        low, high = _time_range(records)
        first, last, done = low // 86_400 - 1, high // 86_400 + 2, 0
        starts = np.array([midnight(day, self._timezone) for day in range(first, last + 1)])
        while done < len(records) and not self.has_fixes:
            done, self._count = _count(records, towers, done, starts, first, self._rows, self._slots, self._count)
            if self._count == _ROWS:
                self.has_fixes = not len(towers) and self._rows["records"].sum() < _RECORDS_PER_TOWER * _ROWS
                yield self.take()

    def take(self) -> np.ndarray:
        rows = self._rows[: self._count * (not self.has_fixes)]
        self._clear()
        return rows


@kernel
def _time_range(records: np.ndarray) -> tuple[int, int]:
    low, high = records[0, TIME], records[0, TIME]
    for i in range(len(records)):
        low, high = min(low, records[i, TIME]), max(high, records[i, TIME])
    return int(np.int64(low)), int(np.int64(high))


@kernel
def _count(
    records: np.ndarray,
    towers: np.ndarray,
    done: int,
    starts: np.ndarray,
    first_day: int,
    rows: np.ndarray,
    slots: np.ndarray,
    count: int,
) -> tuple[int, int]:
    """Counts from the record `done` on, until `rows` is full. Returns how far it came, and the rows in use."""
    day, opens, closes = 0, 0, 0
    for i in range(done, len(records)):
        time = np.int64(records[i, TIME])
        if not opens <= time < closes:
            at = int(np.searchsorted(starts, time, side="right")) - 1
            day, opens, closes = first_day + at, starts[at], starts[at + 1]
        place = uint64(towers[i]) if len(towers) else uint64(records[i, LON]) << uint64(32) | uint64(records[i, LAT])
        slot = (place * _MIX + uint64(day)) * _MIX >> uint64(64 - _BITS)
        while slots[slot] and (
            rows[slots[slot] - uint64(1)].place != place or rows[slots[slot] - uint64(1)].day != day
        ):
            slot = slot + uint64(1) & uint64(len(slots) - 1)
        if not slots[slot]:
            if count == len(rows):
                return i, count
            rows[count].place, rows[count].day = place, day
            count += 1
            slots[slot] = count
        row = rows[slots[slot] - uint64(1)]
        row.users |= uint64(1) << uint64(records[i, USER_LOW] & 63)
        row.records[min(uint64(time - opens) // uint64(3600), uint64(23))] += 1
    return len(records), count


def summed(parts: Iterable[np.ndarray]) -> np.ndarray:
    """One row for each day and tower, in that order."""
    held = [np.zeros(0, TOWER_DAY)]
    for part in parts:
        held.append(part)
        if sum(map(len, held[1:])) > max(len(held[0]), _ROWS):
            held = [_merged(np.concatenate(held))]
    return _merged(np.concatenate(held))


def _merged(rows: np.ndarray) -> np.ndarray:
    if not len(rows):
        return rows
    rows = rows[np.lexsort((rows["place"], rows["day"]))]
    first = np.union1d(run_bounds(rows["day"]), run_bounds(rows["place"]))[:-1]
    merged = rows[first]
    merged["users"], merged["records"] = (
        np.bitwise_or.reduceat(rows["users"], first),
        np.add.reduceat(rows["records"], first),
    )
    return merged
