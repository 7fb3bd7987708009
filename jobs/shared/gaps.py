"""The `coverage` table, as later jobs use it."""

import numpy as np
import pyarrow as pa

from citytide.jobs.context import Job
from citytide.jobs.shared.local_days import LocalDays
from citytide.udfs.aggregates.gaps import Gaps
from citytide.udfs.columns import filled, positions_in


def read_gaps(job: Job, regions: pa.Array, days: LocalDays, source: str = "signalling") -> Gaps:
    """Only signalling comes through towers."""
    rows = job.store.read("coverage") if source == "signalling" else None
    if not rows:
        return no_gaps(days)
    region, day = positions_in(rows["region"], regions), filled(rows["date"].cast(pa.int32()), 0) - days.timeline.monday
    hours = ~rows["covered"].combine_chunks().flatten().to_numpy(zero_copy_only=False).reshape(-1, 24)
    covered = days.covered.reshape(-1, 24, 2).max(axis=2)
    return Gaps.of(region[region >= 0], day[region >= 0], hours[region >= 0], covered, days.is_weekend)


def no_gaps(days: LocalDays) -> Gaps:
    nothing = np.empty(0, int)
    return Gaps(nothing, np.empty((0, 24), bool), days.is_weekend, nothing, np.empty((0, 2, 24), np.float32))
