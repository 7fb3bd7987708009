"""Calendar arithmetic on arrays of int64 seconds since 1970.

*Wall* seconds count a local clock's reading as if it were UTC. `NO_TIME` marks a value that is not a time.
"""

from datetime import datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

NO_TIME = np.iinfo(np.int64).min
DAY = 86_400
_STEP = 900  # clocks change on a quarter of an hour
_FIRST, _LAST = -2_208_988_800, 253_402_300_799  # 1900 to 9999: open-ended periods often end on 9999-12-31
_EXCEL_1970 = 25_569

# The size of a number tells its kind: (least, most, units to the second) from 1973 to 2103 ...
_EPOCHS = [(10**8, 42 * 10**8, 1), *((3 * 10**8 * unit, 42 * 10**8 * unit, unit) for unit in (10**3, 10**6, 10**9))]
# ... and (digits, least year, most year) of 20190304, 201903040730, 20190304073000 and the same with milliseconds.
_COMPACT = [(8, 1900, 9999), (12, 1900, 2999), (14, 1900, 9999), (17, 1900, 9999)]


def clock_seconds(hour: np.ndarray, minute: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Seconds into the day. 24:00:00 and leap seconds are allowed."""
    seconds = hour * 3600 + minute * 60 + second
    return np.where((hour >= 0) & (minute < 60) & (second <= 60) & (seconds <= DAY), seconds, NO_TIME)


def date_seconds(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Wall seconds at the start of each date. 30 February is not a time."""
    valid = (year >= 1900) & (year <= 9999) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(valid, (year - 1970) * 12 + month - 1, 0)
    first = months.min(initial=0)
    starts = np.arange(first, months.max(initial=0) + 2).astype("M8[M]").astype("M8[D]").astype(np.int64)
    days = starts[months - first] + day - 1
    return np.where(valid & (days < starts[months - first + 1]), days * DAY, NO_TIME)


def add(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.where((first == NO_TIME) | (second == NO_TIME), NO_TIME, first + second)


def compact_clock(digits: np.ndarray) -> np.ndarray:
    """Seconds into the day from numbers such as 73000 for 07:30:00."""
    hours, minutes = digits // 10_000, digits // 100
    return clock_seconds(hours, minutes - hours * 100, digits - minutes * 100)


def compact_wall(digits: np.ndarray) -> np.ndarray:
    """Wall seconds from numbers such as 20190304073000."""
    dates, months, years = digits // 10**6, digits // 10**8, digits // 10**10
    return add(date_seconds(years, months - years * 100, dates - months * 100), compact_clock(digits - dates * 10**6))


def excel_wall(days: np.ndarray) -> np.ndarray:
    """Wall seconds from a spreadsheet's serial days."""
    valid = (days > 60) & (days < 2_958_466)
    return np.where(valid, np.rint((np.where(valid, days, 0) - _EXCEL_1970) * DAY).astype(np.int64), NO_TIME)


def from_numbers(numbers: np.ndarray, zone: str) -> np.ndarray:
    """Instants from epoch seconds, milli-, micro- or nanoseconds, or from local dates and times run together."""
    if not len(numbers):
        return numbers
    low, high = int(numbers.min()), int(numbers.max())
    for least, most, unit in _EPOCHS:
        if least <= low and high < most:
            return numbers if unit == 1 else numbers // unit
    instants = np.full(len(numbers), NO_TIME)
    for least, most, unit in _EPOCHS:
        if low < most and high >= least:
            chosen = (numbers >= least) & (numbers < most)
            instants[chosen] = numbers[chosen] // unit
    for digits, first_year, last_year in _COMPACT:
        least, most = first_year * 10 ** (digits - 4), (last_year + 1) * 10 ** (digits - 4)
        if low < most and high >= least:
            chosen = (numbers >= least) & (numbers < most)
            full = numbers[chosen] * 10 ** max(14 - digits, 0) // 10 ** max(digits - 14, 0)
            instants[chosen] = wall_to_instant(compact_wall(full), zone)
    return instants


def wall_to_instant(wall: np.ndarray, zone: str) -> np.ndarray:
    """Instants from local readings. A repeated hour is its first pass; a skipped hour keeps the offset before it."""
    if not len(wall):
        return wall
    low, high = int(wall.min()), int(wall.max())
    if low < _FIRST or high > _LAST:
        valid = (wall >= _FIRST) & (wall <= _LAST)
        instants = np.full(len(wall), NO_TIME)
        instants[valid] = wall_to_instant(wall[valid], zone)
        return instants
    if high - low > 400 * DAY:
        steps, positions = np.unique(wall // _STEP, return_inverse=True)
        return wall - np.array([_offset(step, zone) for step in steps.tolist()])[positions]
    offsets = np.array([_offset(step, zone) for step in range(low // _STEP, high // _STEP + 1)])
    return wall - (offsets[0] if offsets.min() == offsets.max() else offsets[wall // _STEP - low // _STEP])


@lru_cache(maxsize=1 << 16)
def _offset(step: int, zone: str) -> int:
    offset = ZoneInfo(zone).utcoffset(datetime(1970, 1, 1) + timedelta(seconds=step * _STEP))
    return int(offset.total_seconds()) if offset else 0
