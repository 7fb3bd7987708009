"""Records by tower, local day and hour, counted as they stream past. Without tower ids, a position is a tower."""

from collections.abc import Iterable, Iterator

import numpy as np
from numba import uint64

from citytide.udfs.columns import run_bounds
from citytide.udfs.jit import inlined, kernel
from citytide.udfs.records.blocks import LAT, LON, TIME, USER_LOW
from citytide.udfs.time.timeline import midnight

# Each user sets one bit of `users`, which tells a tower that a few people use from one that many do.
TOWER_DAY = np.dtype([("place", "u8"), ("day", "i8"), ("users", "u8"), ("records", "u4", 24)])
_BITS, _DAYS_AROUND = 19, 60
_ROWS = 1 << _BITS - 1
_RECORDS_PER_TOWER = 4  # with fewer, the positions are a GPS's fixes
_MIX = np.uint64(0x9E3779B97F4A7C15)
# A slot of the open hash table. It counts its latest hour itself, so that most records touch one cache line.
_SLOT = np.dtype([("place", "u8"), ("users", "u8"), *((name, "u4") for name in ("day", "row", "hour", "count"))])


class TowerCounter:
    def __init__(self, timezone: str) -> None:
        self._timezone, self.has_fixes = timezone, False
        self._first, self._starts = 0, np.zeros(1, np.int64)  # the midnights from that day on
        self._slots, self._records, self._count = np.zeros(1 << _BITS, _SLOT), np.empty((_ROWS, 24), np.uint32), 0

    def add(self, records: np.ndarray, towers: np.ndarray) -> Iterator[np.ndarray]:
        """`towers` numbers each packed record's tower, or is empty. Yields what no longer fits."""
        done = 0
        while done < len(records) and not self.has_fixes:
            if not self._starts[0] <= (time := int(records[done, TIME])) < self._starts[-1]:
                self._first = time // 86_400 - _DAYS_AROUND
                days = range(self._first, self._first + 2 * _DAYS_AROUND)
                self._starts = np.array([midnight(day, self._timezone) for day in days])
            done, self._count = _count(
                records, towers, done, self._starts, self._first, self._slots, self._records, self._count
            )
            if self._count == _ROWS:
                rows = self.take()
                self.has_fixes = not len(towers) and rows["records"].sum() < _RECORDS_PER_TOWER * _ROWS
                yield rows[: len(rows) * (not self.has_fixes)]

    def take(self) -> np.ndarray:
        """The counts so far, after which it starts afresh."""
        rows, used = np.empty(self._count, TOWER_DAY), self._slots[self._slots["day"] > 0]
        for name in ("place", "day", "users"):
            rows[name][used["row"]] = used[name]
        rows["records"] = self._records[: self._count]
        rows["records"][used["row"], used["hour"]] += used["count"]
        self._slots["day"], self._count = 0, 0
        return rows


@kernel
def _count(
    records: np.ndarray,
    towers: np.ndarray,
    done: int,
    starts: np.ndarray,
    first_day: int,
    slots: np.ndarray,
    counts: np.ndarray,
    count: int,
) -> tuple[int, int]:
    """Counts from the record `done` on, while there is room and `starts` has the day. Returns its end and `count`."""
    while done < len(records) and count < _ROWS and starts[0] <= records[done, TIME] < starts[-1]:
        at = np.searchsorted(starts, np.int64(records[done, TIME]), side="right") - 1
        hour = min((records[done, TIME] - starts[at]) // 3600, 23)
        opens = starts[at] + 3600 * hour
        closes = starts[at + 1] if hour == 23 else min(opens + 3600, starts[at + 1])
        when = uint64(first_day + at), uint64(hour), uint64(opens), uint64(closes - opens)
        done, count = _count_hour(records, towers, done, when, slots, counts, count)
    return done, count


@inlined
def _count_hour(
    records: np.ndarray, towers: np.ndarray, done: int, when: tuple, slots: np.ndarray, counts: np.ndarray, count: int
) -> tuple[int, int]:
    (day, hour, opens, length), i, one = when, uint64(done), uint64(1)
    while i < uint64(len(records)) and uint64(records[i, TIME]) - opens < length and count < _ROWS:
        place = uint64(towers[i]) if len(towers) else uint64(records[i, LON]) << uint64(32) | uint64(records[i, LAT])
        at = (place ^ day << uint64(20)) * _MIX >> uint64(64 - _BITS)
        while (slots[at].place != place) | (slots[at].day != day):
            if slots[at].day:
                at = at + one & uint64((1 << _BITS) - 1)
            else:
                new = slots[at]
                new.place, new.users, new.day, new.row, new.hour, new.count = place, 0, day, count, hour, 0
                for own in range(24):
                    counts[count, own] = 0
                count += 1
        slot = slots[at]
        if slot.hour != hour:
            counts[slot.row, slot.hour] += slot.count
            slot.hour, slot.count = hour, 0
        slot.users |= one << uint64(records[i, USER_LOW] & 63)
        slot.count += 1
        i += one
    return int(np.int64(i)), count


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
