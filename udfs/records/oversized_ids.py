"""Gathers a bucket's blocks in bounded memory, even where one id brings millions of records."""

from collections.abc import Iterable
from operator import itemgetter
from typing import Any

import numpy as np

from citytide.udfs.records.blocks import TIME, USER_HIGH, USER_LOW, traces
from citytide.udfs.records.cleaning import SHARED_ID, CleaningCounts
from citytide.udfs.time.timeline import Timeline


def without_oversized_ids(
    blocks: Iterable[tuple[Any, np.ndarray]],
    width: int,
    budget: int,
    max_per_day: int,
    timeline: Timeline,
    cleaning: CleaningCounts,
) -> np.ndarray:
    """The blocks joined in the order of their tags, which keeps records in time order if they came so.

    Whenever more than `budget` rows are held, the days on which an id has too many are dropped, then and from then on.
    Cleaning would set them aside anyway, so the result doesn't depend on when that happens.
    """
    held: list[tuple[Any, np.ndarray]] = []
    banned: list[int] = []
    rows = 0

    def joined() -> np.ndarray:
        records = np.concatenate([np.empty((0, width), np.uint32), *(b for _, b in sorted(held, key=itemgetter(0)))])
        held.clear()
        return records

    def allowed(block: np.ndarray) -> np.ndarray:
        if not banned:
            return block
        days = timeline.days_of(block[:, TIME].astype(np.int64))
        dropped = np.isin(_user_days(block, days), np.array(banned, np.uint64))
        cleaning.by_half[::2, SHARED_ID] += np.bincount(days[dropped], minlength=timeline.days)
        return block[~dropped]

    for tag, block in blocks:
        held.append((tag, allowed(block)))
        rows += len(held[-1][1])
        if rows > budget:
            records, bounds = traces(joined())
            for user in np.flatnonzero(np.diff(bounds) > max_per_day):
                trace = records[bounds[user] : bounds[user + 1]]
                flooded = np.flatnonzero(np.bincount(timeline.days_of(trace[:, TIME].astype(np.int64))) > max_per_day)
                banned += _user_days(trace[:1], flooded).tolist()
            held.append((tag, allowed(records)))
            del records
            rows = len(held[0][1])
            budget = max(budget, 2 * rows)
    return joined()


def _user_days(block: np.ndarray, days: np.ndarray) -> np.ndarray:
    """Pseudonyms lie so far apart that one plus a day stands for the pair."""
    return (block[:, USER_LOW] | block[:, USER_HIGH].astype(np.uint64) << np.uint64(32)) + days.astype(np.uint64)
