"""`flows`: arrivals and departures per region and local hour, from trips or as the user brings them."""

from collections.abc import Iterator
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import RDD

from citytide.conf.errors import CitytideError
from citytide.conf.tables.records import FlowsMetadata, Located
from citytide.jobs.context import Built, Job, Progress
from citytide.jobs.incremental.input_update import InputUpdate
from citytide.jobs.incremental.planner import RoundPlan
from citytide.jobs.inputs.input_stats import StatsCollector, check_rhythm
from citytide.jobs.shared.gaps import read_gaps
from citytide.jobs.shared.local_days import LocalDays
from citytide.jobs.shared.locating import make_locator, places_lineage, regions_in
from citytide.jobs.shared.packed_trips import trip_input
from citytide.jobs.spark.shuffle import sum_by_region
from citytide.jobs.spark.table_rdd import table_rdd
from citytide.storage.reading import Batch
from citytide.storage.store import Draft
from citytide.udfs.aggregates.gaps import Gaps
from citytide.udfs.aggregates.increments import increments
from citytide.udfs.columns import NO_TIME, filled, positions_in, seconds
from citytide.udfs.geo.locators import Locator
from citytide.udfs.records.record_counts import BAD_VALUE, QUARTER_S, RecordCounter
from citytide.udfs.time.calendar import Calendar
from citytide.udfs.time.timeline import Spans, Timeline, is_within, midnight

_WEEK_HOURS = 168
_TODAY = date(2026, 1, 5)  # a Monday whose weekend is taken for that of flows without dates
_ARRIVALS, _DEPARTURES = 0, 1


def build(job: Job, draft: Draft) -> tuple[Built]:
    flows, metadata, progress = _given(job) if job.config.inputs.flows else _from_trips(job)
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

    return _hourly(trips.flatMap(ends), regions, timeline, gaps)


def _from_trips(job: Job) -> tuple[RDD, FlowsMetadata, list[Progress]]:
    source, timed = job.config.trip_sources[0], trip_input(job)
    if not timed.span:
        raise CitytideError("Hourly flows need times. Give the `trips` input a `start` or `end` column.")
    names = job.store.metadata("trips", Located).regions
    trips = table_rdd(job, "trips", prefix=source).map(lambda part: part[1])
    days = LocalDays.of(job.config, timed)
    regions = pa.array(names, pa.string())
    flows = flows_of_trips(trips, regions, days.timeline, read_gaps(job, regions, days, source))
    return flows, FlowsMetadata(source=source, regions=names, **_when(days)), []


def _when(days: LocalDays) -> dict[str, Any]:
    return {"span": days.span, "outages": days.outages, "covered": days.covered_hours, "weekends": days.weekends}


def _given(job: Job) -> tuple[RDD, FlowsMetadata, list[Progress]]:
    """The days that need it are read from the files, and the others from the table as it was."""
    update, locator = InputUpdate(job, "flows", "flows", places_lineage(job)), make_locator(job.config, None)
    raw, seen, stats, earlier = update.raw, [], None, job.earlier("flows", FlowsMetadata)

    def look(_: int, batches: Iterator[Batch], counter: RecordCounter) -> Iterator[tuple[list[str], np.ndarray]]:
        for batch in batches:
            rows = _sound_rows(batch.rows, locator, counter, wanted)
            hours = np.unique(_hour_of_week(rows)) if "time" not in rows.schema.names else np.empty(0, int)
            yield regions_in(rows["region"]), hours

    if raw:
        collector, wanted = StatsCollector(job, raw), update.plan.read_spans
        seen, stats = collector.map(look).collect(), collector.result()
    days, spans = update.count(stats), update.spans
    timeline, old = days.timeline if days else None, _old_rows(job, update.plan, earlier)
    names = sorted(
        {
            *(name for regions, _ in seen for name in regions),
            *old.flatMap(lambda rows: regions_in(rows["region"])).collect(),
        }
    )
    regions = pa.array(names, pa.string())

    def additions(rows: pa.Table | pa.RecordBatch, hour: np.ndarray) -> Iterator[np.ndarray]:
        for channel, role in ((_ARRIVALS, "arrivals"), (_DEPARTURES, "departures")):
            yield increments(positions_in(rows["region"], regions), 2 * hour + channel, filled(rows[role], 0))

    def add(_: int, batches: Iterator[Batch]) -> Iterator[np.ndarray]:
        counter = RecordCounter()
        for batch in batches:
            rows = _sound_rows(batch.rows, locator, counter, spans)
            yield from additions(
                rows, timeline.slots_of(filled(rows["time"], 0)) // 2 if timeline else _hour_of_week(rows)
            )

    def add_old(rows: pa.Table) -> Iterator[np.ndarray]:
        day = filled(rows["date"].cast(pa.int32()), 0) - timeline.monday if timeline else filled(rows["weekday"], 0)
        return additions(rows, day * 24 + filled(rows["hour"], 0))

    if stats and (read := stats.days):
        instant = stats.counts.quarters * QUARTER_S
        inside = (instant >= read.span[0]) & (instant <= read.span[1])
        hours = read.timeline.slots_of(instant[inside]) // 2 % 24
        check_rhythm(job.config, stats.path, np.bincount(hours, stats.counts.volume[inside], 24), read)
    weekdays = sorted({int(hour) // 24 for _, hours in seen for hour in hours}) or earlier.weekdays
    own, progress = update.finish()
    when = _when(days) if days else {"weekdays": weekdays, "weekends": {"": Calendar.of(job.config).weekend(_TODAY)}}
    summed = old.flatMap(add_old).union(raw.map(add)) if raw else old.flatMap(add_old)
    return (
        _hourly(summed, regions, timeline),
        FlowsMetadata(source="flows", inputs={"flows": own}, regions=names, **when),
        [progress],
    )


def _old_rows(job: Job, plan: RoundPlan, earlier: FlowsMetadata) -> RDD:
    if plan.is_whole or earlier.source != "flows":
        return job.context.emptyRDD()
    replace_range, zone = plan.replace_range, job.config.timezone

    def outside(rows: pa.Table) -> pa.Table:
        days, row = np.unique(filled(rows["date"].cast(pa.int32()), 0), return_inverse=True)
        return rows.filter(
            ~is_within(np.array([midnight(day, zone) for day in days.tolist()], int), [replace_range])[row]
        )

    return table_rdd(job, "flows").values().map(outside)


def _hour_of_week(rows: pa.RecordBatch) -> np.ndarray:
    return filled(rows["weekday"], -1) * 24 + filled(rows["hour"], -1)


def _sound_rows(rows: pa.RecordBatch, locator: Locator, counter: RecordCounter, spans: Spans) -> pa.RecordBatch:
    arrivals, departures = filled(rows["arrivals"], np.nan), filled(rows["departures"], np.nan)
    valid = (arrivals >= 0) & (departures >= 0) & np.isfinite(arrivals + departures)
    time = filled(rows["time"], NO_TIME) if "time" in rows.schema.names else None
    if time is None:
        valid &= np.isin(filled(rows["weekday"], -1), range(7)) & np.isin(filled(rows["hour"], -1), range(24))
    faults = np.where(valid, 0, BAD_VALUE).astype(np.uint8)
    region = locator.resolve(rows["region"].cast(pa.string()))
    counter.unknown(faults, rows["region"], region.is_null().to_numpy(zero_copy_only=False))
    counter.screen(faults, time, weight=arrivals + departures)
    if time is not None and spans is not None:
        faults |= ~is_within(time, spans)
    return rows.set_column(rows.schema.get_field_index("region"), "region", region).filter(faults == 0)


def _hourly(additions: RDD, regions: pa.Array, timeline: Timeline | None, gaps: Gaps | None = None) -> RDD:
    """Without a timeline, the hours are those of one typical week, and the rows have no date."""
    hours = timeline.days * 24 if timeline else _WEEK_HOURS

    def finish(first: int, sums: np.ndarray) -> tuple[int, pa.Table]:
        sums = sums.reshape(-1, hours, 2)
        region, hour = np.nonzero(sums.any(axis=2))
        day = (hour // 24).astype(np.int32)
        return first, pa.table(
            {
                "region": regions.take(first + region),
                "date": pa.array(day + timeline.monday, pa.date32()) if timeline else pa.nulls(len(day), pa.date32()),
                "weekday": day % 7,
                "hour": (hour % 24).astype(np.int32),
                "arrivals": sums[region, hour, _ARRIVALS],
                "departures": sums[region, hour, _DEPARTURES],
                "weight": gaps.weights(first + region, hour) if gaps else np.ones(len(hour), np.float32),
            }
        )

    return sum_by_region(additions, len(regions), 2 * hours, finish)
