"""Whether and when the operator changes its ids, judged in windows of a period each."""

import logging

import numpy as np
from pyspark import RDD

from citytide.conf.tables.records import AnchorsMetadata
from citytide.jobs.context import Job
from citytide.jobs.incremental.partitions import UserRange
from citytide.jobs.incremental.stored_stays import STAY_COLUMNS, StoredStays, in_order, stays_array
from citytide.jobs.inputs.quality_counts import TaskReport, total
from citytide.jobs.shared.local_days import LocalDays
from citytide.udfs.columns import run_bounds
from citytide.udfs.mobility.periods import Rotation, count_lifetimes, find_rotation
from citytide.udfs.time.timeline import local_date

log = logging.getLogger(__name__)
Window = tuple[int, int]


def windows_of(days: LocalDays) -> list[Window]:
    """Each takes in the day before, so that a change at its start shows."""
    first = days.periods["opens"][0]
    return [(max(opens - 86_400, int(first)), closes) for opens, closes in days.periods[["opens", "closes"]].tolist()]


def lifetimes_in(stays: np.ndarray, windows: list[Window]) -> TaskReport:
    bounds = run_bounds(stays["user"])
    return TaskReport(sums={window: count_lifetimes(stays, bounds, *window) for window in windows})


def rotation_of(stays: RDD, days: LocalDays) -> Rotation:
    """From arrays of stays that hold whole users."""
    windows = windows_of(days)
    sums = total(stays.map(lambda own: lifetimes_in(own, windows))).sums
    return Rotation.joined(find_rotation(counts, since, days.timeline) for (since, _), counts in sums.items())


def stored_rotation(job: Job, stays: StoredStays, days: LocalDays, counted: TaskReport | None) -> dict[str, Rotation]:
    """By each window's stamp. Those that are new are read, unless a pass has `counted` them."""
    timeline, before = days.timeline, {} if job.request.force else job.earlier("anchors", AnchorsMetadata).windows
    stamps = {job.stamp(window, stays.stamp_within(timeline, *window)): window for window in windows_of(days)}
    tasks = [
        (window, users)
        for stamp, window in stamps.items()
        if stamp not in before and not counted
        for users in stays.ranges_within(*window, job.context.defaultParallelism)
    ]

    def count(task: tuple[Window, UserRange]) -> TaskReport:
        return lifetimes_in(stays_array(in_order(task[1].read(STAY_COLUMNS[:5]))), [task[0]])

    sums = (total(job.context.parallelize(tasks, len(tasks)).map(count)) if tasks else counted or TaskReport()).sums
    return {
        stamp: find_rotation(sums[window], window[0], timeline) if window in sums else Rotation(*before[stamp])
        for stamp, window in stamps.items()
    }


def tell(rotation: Rotation, timezone: str) -> None:
    if dates := [str(local_date(change, timezone)) for change in rotation.changes]:
        named = ", ".join(dates[:6]) + " ..." * (len(dates) > 6)
        log.info(f"  The ids change on {named}. Homes and workplaces are found for each id by itself.")
    elif rotation.lifetime_s:
        log.info(f"  The ids change one by one, after about {rotation.lifetime_s / 86_400:.1f} days.")
