"""Counts of records by time and by what became of them, taken as the records stream past."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numba import uint64

from citytide.udfs.columns import NO_TIME
from citytide.udfs.jit import inlined, kernel

FAULTS = ("", "no_user", "no_time", "implausible_time", "unknown_place", "no_position", "bad_value")
_, NO_USER, _NO_TIME, _IMPLAUSIBLE_TIME, UNKNOWN_PLACE, _NO_POSITION, BAD_VALUE = range(len(FAULTS))

_LONG_ID = re.compile(r"(\w{3})\w{8,}")  # in a shifted row, a tower's column may hold a phone number
QUARTER_S = 900  # every time zone is a whole number of quarter hours from UTC
_EARLIEST, _LATEST = 631_152_000, 4_102_444_800  # 1990 and 2100


@dataclass(frozen=True)
class Counts:
    quarters: np.ndarray  # quarter hours since 1970 that hold a record; 0 stands for no usable time
    records: np.ndarray  # quarter × fault, with the sound records first
    volume: np.ndarray  # per quarter, the sound records' summed weight
    squares: dict[int, int]  # sound records per square degree, numbered from 180°W, 90°S
    unknown_ids: Counter[str]
    malformed: int
    garbled: int  # of the records with no position, those where one was given

    def __add__(self, other: Counts) -> Counts:
        quarters, row = np.unique(np.concatenate((self.quarters, other.quarters)), return_inverse=True)
        records, volume = np.zeros((len(quarters), len(FAULTS)), np.int64), np.zeros(len(quarters))
        np.add.at(records, row, np.concatenate((self.records, other.records)))
        np.add.at(volume, row, np.concatenate((self.volume, other.volume)))
        squares = {key: self.squares.get(key, 0) + other.squares.get(key, 0) for key in self.squares | other.squares}
        unknown_ids = self.unknown_ids + other.unknown_ids
        malformed, garbled = self.malformed + other.malformed, self.garbled + other.garbled
        return Counts(quarters, records, volume, squares, unknown_ids, malformed, garbled)

    @property
    def unreadable(self) -> int:
        """Rows that could not be understood. A missing position or an unknown tower is not a misreading."""
        faults = [NO_USER, _NO_TIME, _IMPLAUSIBLE_TIME, BAD_VALUE]
        return self.malformed + self.garbled + int(self.records[:, faults].sum())

    @property
    def centre(self) -> tuple[float, float] | None:
        """The middle of the square degree with the most records."""
        if not self.squares:
            return None
        lon, lat = divmod(max(sorted(self.squares), key=self.squares.__getitem__), 181)
        return lon - 179.5, lat - 89.5


class RecordCounter:
    def __init__(self) -> None:
        self._first = 0  # row 0 is for records with no usable time, and row 1 for this quarter hour
        self._records = np.zeros((1, len(FAULTS)), np.int64)
        self._extra_volume = np.zeros(1)
        self._squares = np.zeros(361 * 181, np.int64)
        self._unknown_ids: Counter[str] = Counter()
        self.malformed = self.garbled = 0

    def unknown(self, faults: np.ndarray, ids: pa.Array, unknown: np.ndarray) -> None:
        """Mark the rows whose tower, stop or region no table lists, and remember the commonest such ids."""
        if unknown.any():
            faults[unknown & (faults == 0)] = UNKNOWN_PLACE
            seen = ids.filter(unknown).cast(pa.string()).drop_null().value_counts()
            for entry in seen.sort("descending", by="counts")[:20].to_pylist():
                self._unknown_ids[_LONG_ID.sub(r"\1…", entry["values"])] += entry["counts"]

    def screen(
        self,
        faults: np.ndarray,
        time: np.ndarray | None,
        lon: np.ndarray | None = None,
        lat: np.ndarray | None = None,
        weight: np.ndarray | None = None,
    ) -> None:
        """Add faults of time and position to `faults`, in place, and count every record."""
        if time is not None:
            self._make_room(*_quarter_range(time))
        _screen(faults, time, lon, lat, weight, self._records, self._extra_volume, self._squares, self._first)

    def _make_room(self, low: int, high: int) -> None:
        if low <= high:
            self._first = self._first or low
            before, after = max(self._first - low, 0), max(high - self._first + 2 - len(self._records), 0)
            if before or after:
                at = np.repeat([1, len(self._records)], [before, after])
                self._records = np.insert(self._records, at, 0, axis=0)
                self._extra_volume = np.insert(self._extra_volume, at, 0)
                self._first -= before

    def take(self) -> Counts:
        """The counts so far, after which the counter starts afresh."""
        counts = self.counts()
        vars(self).update(vars(RecordCounter()))
        return counts

    def counts(self) -> Counts:
        rows = np.concatenate(([0], 1 + np.flatnonzero(self._records[1:].any(axis=1))))
        quarters, records = np.where(rows, rows - 1 + self._first, 0), self._records[rows]
        squares = {int(key): int(self._squares[key]) for key in np.flatnonzero(self._squares)}
        volume = records[:, 0] + self._extra_volume[rows]
        return Counts(quarters, records, volume, squares, self._unknown_ids, self.malformed, self.garbled)


def is_plausible(time: np.ndarray) -> np.ndarray:
    return (time >= _EARLIEST) & (time < _LATEST)


def is_placed(lon: Any, lat: Any) -> Any:
    """On the globe and not at 0,0, which devices report for no fix. Takes numbers or arrays."""
    return (np.abs(lon) <= 180) & (np.abs(lat) <= 90) & ((lon != 0) | (lat != 0))


_is_placed = inlined(is_placed)


@kernel
def _quarter_range(time: np.ndarray) -> tuple[int, int]:
    low, high = _LATEST, 0
    for i in range(len(time)):
        plausible = (time[i] >= _EARLIEST) & (time[i] < _LATEST)
        low, high = min(low, time[i] if plausible else _LATEST), max(high, time[i] if plausible else 0)
    return low // QUARTER_S, high // QUARTER_S


@kernel
def _screen(
    faults: np.ndarray,
    time: np.ndarray | None,
    lon: np.ndarray | None,
    lat: np.ndarray | None,
    weight: np.ndarray | None,
    records: np.ndarray,
    extra_volume: np.ndarray,
    squares: np.ndarray,
    first_quarter: int,
) -> None:
    for i in range(len(faults)):
        fault, row = uint64(faults[i]), uint64(0)
        if time is not None:
            if _EARLIEST <= time[i] < _LATEST:
                row = uint64(time[i]) // uint64(QUARTER_S) - uint64(first_quarter - 1)
            elif fault != NO_USER:
                fault = uint64(_NO_TIME if time[i] == NO_TIME else _IMPLAUSIBLE_TIME)
        if lon is not None and lat is not None and fault == 0:
            if _is_placed(lon[i], lat[i]):
                squares[uint64(np.int64(lon[i] + 180) * 181 + np.int64(lat[i] + 90))] += 1
            else:
                fault = uint64(_NO_POSITION)
        if weight is not None and fault == 0:
            extra_volume[row] += weight[i] - 1
        records[row, fault] += 1
        faults[i] = fault
