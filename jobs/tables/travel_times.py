"""`travel_times`: how long journeys take by distance, as each week's signalling shows."""

import logging

import numpy as np
import pyarrow as pa

from citytide.conf.tables.records import TravelMetadata
from citytide.jobs.context import Built, Job
from citytide.jobs.incremental.partitions import UserRange, stale_partitions, week_runs
from citytide.jobs.incremental.stored_stays import CONTEXT_DAYS, STAY_COLUMNS, StoredStays, in_order, stays_array
from citytide.jobs.inputs.quality_counts import TaskReport, total
from citytide.jobs.shared.local_days import LocalDays
from citytide.storage.store import Draft
from citytide.udfs.mobility.journeys import BAND_KM, LINKED_S, SUMS_SHAPE, fit_pace, timing_sums
from citytide.udfs.mobility.rules import default_travel_s

log = logging.getLogger(__name__)


def build(job: Job, draft: Draft) -> tuple[Built]:
    stays, before = StoredStays.of(job), job.earlier("travel_times", TravelMetadata)
    if not stays.metadata.partitions:
        return (Built({}, TravelMetadata()),)
    days = LocalDays.of(job.config, stays.metadata.inputs["signalling"])
    timeline, settings = days.timeline, (job.config.timezone, job.config.anchors.home_hours)
    mondays = [timeline.date(day) for day in range(0, timeline.days_of(np.array(days.span[1])) + 1, 7)]
    stamps = {
        str(monday): job.stamp(settings, stays.stamp(timeline, 7 * week - 1, 7 * week + 8 + CONTEXT_DAYS))
        for week, monday in enumerate(mondays)
    }
    stale, starts = stale_partitions(job, draft.table, stamps), timeline.day_start[::7].tolist()
    tasks = [
        (weeks, users)
        for weeks in week_runs(stale)
        for users in stays.ranges_within(
            starts[weeks.start], starts[weeks.stop] + LINKED_S, job.context.defaultParallelism
        )
        if users.files
    ]

    def measure(task: tuple[range, UserRange]) -> TaskReport:
        sums = timing_sums(stays_array(in_order(task[1].read(STAY_COLUMNS))), timeline)
        return TaskReport(sums={week: sums[week] for week in task[0]})

    sums = total(job.context.parallelize(tasks, len(tasks)).map(measure)).sums if tasks else {}
    paces, journeys = ({name: own.get(name) for name in stamps} for own in (before.paces, before.journeys))
    for week in stale:
        pace, count = fit_pace(sums.get(week, np.zeros(SUMS_SHAPE, int)))
        paces[str(mondays[week])], journeys[str(mondays[week])] = pace.tolist(), count.tolist()
    metadata = TravelMetadata.model_validate({"stamps": stamps, "paces": paces, "journeys": journeys})
    if not any(map(any, metadata.journeys.values())):
        log.info("  Too few journeys were heard on the way to tell their speed, so the default times stand in.")
    rows = {
        "week": np.repeat(np.array(mondays, "M8[D]"), len(BAND_KM)),
        "km": np.tile(BAND_KM, len(mondays)),
        "minutes": (np.array(list(paces.values())) * default_travel_s.py_func(1000 * BAND_KM) / 60).ravel(),
        "journeys": np.ravel(list(metadata.journeys.values())),
    }
    return (Built(draft.write(pa.table(rows), "part-0"), metadata),)
