"""Checksums of rows that tell a day which was delivered twice, whatever the order and the format of its rows."""

import numpy as np
import pyarrow as pa

from citytide.conf.roles import AMOUNTS, COORDINATES, TIMES
from citytide.udfs.columns import NO_TIME, filled
from citytide.udfs.records.pseudonyms import pseudonyms
from citytide.udfs.records.record_counts import is_plausible
from citytide.udfs.time.timeline import local_days

TIME_ROLES = ("time", "start", "end")  # the first that an input has dates its rows
_ODD = np.uint64(0x9E3779B97F4A7C15)


def days_of_rows(rows: pa.RecordBatch, timezone: str) -> np.ndarray:
    """Counted from 1970; 0 for a row without a usable time."""
    time = filled(rows[next(role for role in TIME_ROLES if role in rows.schema.names)], NO_TIME)
    usable = is_plausible(time)
    return local_days(time * usable, timezone) * usable


def checksums_by_day(rows: pa.RecordBatch, timezone: str, key: bytes) -> dict[int, int]:
    """Sums, so those of a file's batches add up. Numbers count as float32, since spreadsheets drop digits."""
    mixed = np.zeros(len(rows), np.uint64)
    for role in sorted(rows.schema.names):
        if role in TIMES:
            words = filled(rows[role], NO_TIME).view(np.uint64)
        elif role in COORDINATES | AMOUNTS:
            words = filled(rows[role], np.inf).astype(np.float32).view(np.uint32)
        else:
            words = pseudonyms(rows[role], key).view(np.uint64) * rows[role].is_valid().to_numpy(False)
        mixed = (mixed ^ words) * _ODD
        mixed ^= mixed >> np.uint64(29)
    day = days_of_rows(rows, timezone)
    sums = np.bincount(day, mixed >> np.uint64(40))  # 24 bits a row, which a float adds up exactly
    return {own: int(sums[own]) for own in np.flatnonzero(sums).tolist() if own}
