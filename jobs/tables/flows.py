"""`flows`: arrivals and departures per region and local hour, from trips or as the user brings them."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark import RDD

from citytide.conf.errors import CitytideError
from citytide.conf.tables.records import FLOW_CHANNELS, HourlyMetadata, Located
from citytide.jobs.context import Built, Job, Progress
from citytide.jobs.inputs.given_counts import given_counts
from citytide.jobs.shared.gaps import read_gaps
from citytide.jobs.shared.hourly import days_metadata, hourly_rows
from citytide.jobs.shared.local_days import LocalDays
from citytide.jobs.shared.packed_trips import trip_input
from citytide.jobs.spark.table_rdd import table_rdd
from citytide.storage.store import Draft
from citytide.udfs.aggregates.gaps import Gaps
from citytide.udfs.aggregates.increments import increments
from citytide.udfs.columns import NO_TIME, filled, positions_in, seconds
from citytide.udfs.time.timeline import Timeline

_ARRIVALS, _DEPARTURES = 0, 1


def build(job: Job, draft: Draft) -> tuple[Built]:
    flows, metadata, progress = given_counts(job, "flows", "flows")[:3] if job.config.inputs.flows else _from_trips(job)
    written = flows.map(lambda part: draft.write(part[1], f"part-{part[0]:07}") if len(part[1]) else {}).collect()
    return (Built({name: rows for files in written for name, rows in files.items()}, metadata, progress),)


def flows_of_trips(trips: RDD, regions: pa.Array, timeline: Timeline, gaps: Gaps | None = None) -> RDD:
    """From an RDD of trip tables to (first region, flows table) pairs. A trip with one time uses it at both ends."""

    def ends(rows: pa.Table) -> Iterator[np.ndarray]:
        start, end, count = seconds(rows["start"]), seconds(rows["end"]), filled(rows["count"], 1)
        for column, own, other, channel in (
            ("origin", start, end, _DEPARTURES),
            ("destination", end, start, _ARRIVALS),
        ):
            time = np.where(own == NO_TIME, other, own)
            hour = timeline.slots_of(np.maximum(time, timeline.origin)) // 2
            yield increments(
                np.where(time == NO_TIME, -1, positions_in(rows[column], regions)), 2 * hour + channel, count
            )

    return hourly_rows(trips.flatMap(ends), regions, timeline, FLOW_CHANNELS, gaps)


def _from_trips(job: Job) -> tuple[RDD, HourlyMetadata, list[Progress]]:
    source, timed = job.config.trip_sources[0], trip_input(job)
    if not timed.span:
        raise CitytideError("Hourly flows need times. Give the `trips` input a `start` or `end` column.")
    names = job.store.metadata("trips", Located).regions
    trips = table_rdd(job, "trips", prefix=source).map(lambda part: part[1])
    days = LocalDays.of(job.config, timed)
    regions = pa.array(names, pa.string())
    flows = flows_of_trips(trips, regions, days.timeline, read_gaps(job, regions, days, source))
    return flows, HourlyMetadata(source=source, regions=names, **days_metadata(days)), []
