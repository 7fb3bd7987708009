"""`region_weeks`: a tensor for each region and week, as a Petastorm dataset."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyspark import RDD

from citytide.conf.tables.aggregates import CROWD_CHANNELS, FLOW_CHANNELS, WeeksMetadata
from citytide.conf.tables.records import AnchorsMetadata, FlowsMetadata
from citytide.jobs.context import Built, Job
from citytide.jobs.incremental.partitions import keep_current, user_ranges, week_runs
from citytide.jobs.incremental.stored_stays import StoredStays, in_order
from citytide.jobs.shared.local_days import LocalDays
from citytide.jobs.spark.shuffle import sum_by_region
from citytide.jobs.spark.table_rdd import table_rdd
from citytide.storage.store import Draft
from citytide.udfs.aggregates import crowds
from citytide.udfs.columns import as_lists, filled, positions_in, run_bounds, seconds
from citytide.udfs.time.timeline import SLOTS

TYPICAL_MONDAY = 4  # 1970-01-05 stands for the week of flows that have no dates
_ROW_GROUP = 512


def build(job: Job, draft: Draft) -> tuple[Built]:
    if job.config.inputs.signalling:
        files, stamps = _from_stays(job, draft)
        metadata = WeeksMetadata(channels=CROWD_CHANNELS, slots=SLOTS, support="people", stamps=stamps)
    else:
        files, metadata = _write(draft, _flow_weeks(job)), WeeksMetadata(channels=FLOW_CHANNELS, slots=24)
    files = files or draft.write_empty()

    from citytide.storage.datasets.petastorm_adapter import add_metadata

    add_metadata(draft, files, {"x": len(metadata.channels) * 7 * metadata.slots, "covered": 7 * metadata.slots})
    return (Built(files, metadata),)


def _write(draft: Draft, parts: RDD) -> dict[str, int]:
    written = parts.map(lambda part: draft.write(part[1], part[0], _ROW_GROUP) if len(part[1]) else {}).collect()
    return {name: rows for part in written for name, rows in part.items()}


def _from_stays(job: Job, draft: Draft) -> tuple[dict[str, int], dict[str, str]]:
    """A partition for each week."""
    stays, anchors = StoredStays.of(job), job.store.version("anchors")
    if not stays.metadata.partitions:
        return {}, {}
    days = LocalDays.of(job.config, stays.metadata.inputs["signalling"])
    timeline, covered, periods = (
        days.timeline,
        days.covered,
        [days.period_partition(day) for day in days.periods["first"]],
    )
    period_of_day, anchored = _period_of_day(days), job.store.metadata("anchors", AnchorsMetadata)

    def periods_in(first_day: int, end_day: int) -> list[str]:
        return periods[period_of_day[first_day] : period_of_day[end_day - 1] + 1]

    stamps = {
        f"{timeline.date(day)}-": job.stamp(
            *(job.config.crowds.model_dump(), job.config.timezone, stays.stamp(timeline, day, day + 7)),
            [anchored.stamps[period] for period in periods_in(day, day + 7)],
            np.packbits(covered[day : day + 7]).tolist(),
        )
        for day in range(0, timeline.days, 7)
    }
    (files, stale), regions = keep_current(job, draft, stamps), pa.array(stays.metadata.regions, pa.string())
    for weeks in week_runs(stale):
        since, until = timeline.day_start[[7 * weeks.start, 7 * weeks.stop]]
        own = stays.ranges_within(since, until, job.context.defaultParallelism)
        parts = {period: anchored.parts[period] for period in periods_in(7 * weeks.start, 7 * weeks.stop)}
        pairs = [
            pair
            for pair in zip(own, user_ranges("anchors", anchors.located(), parts, len(own)), strict=True)
            if pair[0].files
        ]
        if pairs:
            users = job.context.parallelize(pairs, len(pairs)).map(
                lambda pair: (in_order(pair[0].read(coded=["region"])), pair[1].read())
            )
            with ExitStack() as round_only:
                scratch = replace(job, cleanup=round_only).scratch()
                files |= _write(draft, crowd_weeks(users, regions, days, weeks, scratch))
    return files, stamps


def _period_of_day(days: LocalDays) -> np.ndarray:
    return np.maximum(np.searchsorted(days.periods["first"], np.arange(days.timeline.days), side="right") - 1, 0)


def crowd_weeks(users: RDD, regions: pa.Array, days: LocalDays, weeks: range, scratch: Path | None = None) -> RDD:
    """From (stays by user and time, anchors) pairs that hold whole users, to (part, table) pairs for these weeks."""
    timeline, covered = days.timeline, days.covered.reshape(-1, 7 * SLOTS)
    periods, period_of_day, long_s = (
        len(days.periods),
        _period_of_day(days),
        round(days.config.crowds.long_hours * 3600),
    )
    since, until = timeline.day_start[[7 * weeks.start, 7 * weeks.stop]]

    def count(stays: pa.Table, anchors: pa.Table) -> np.ndarray:
        stays = stays.filter((seconds(stays["start"]) < until) & (seconds(stays["end"]) > since))
        user = filled(stays["user"], 0)
        bounds, visits = run_bounds(user), np.empty(len(user), crowds.VISIT)
        visits["start"], visits["end"] = seconds(stays["start"]).clip(since), seconds(stays["end"]).clip(max=until)
        visits["lon"], visits["lat"] = filled(stays["lon"], np.nan), filled(stays["lat"], np.nan)
        visits["region"] = positions_in(stays["region"], regions)
        people = np.full((len(bounds) - 1, periods), np.array((-1, -1, 0, np.nan, np.nan), crowds.PERSON))
        row = positions_in(anchors["user"], pa.array(user[bounds[:-1]]))
        anchors = anchors.filter(row >= 0)
        first_day = filled(anchors["period"].cast(pa.int32()), 0) - timeline.monday
        own = row[row >= 0], period_of_day[np.clip(first_day, 0, timeline.days - 1)]
        people["local"][own] = filled(anchors["local"].cast(pa.int8()), 0)
        for anchor in ("home", "work"):
            people[anchor][own] = positions_in(anchors[f"{anchor}_region"], regions)
        for axis in ("home_lon", "home_lat"):
            people[axis][own] = filled(anchors[axis], np.nan)
        increments = crowds.crowd_increments(visits, bounds, people, period_of_day, long_s, timeline)
        increments["cell"] -= weeks.start * crowds.CELLS_PER_WEEK
        return increments

    def finish(first: int, sums: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
        return first, *crowds.finish(sums.reshape(len(sums), len(weeks), crowds.CELLS_PER_WEEK), timeline, weeks.start)

    def by_week(first: int, x: np.ndarray, people: np.ndarray) -> Iterator[tuple[str, pa.Table]]:
        for at, week in enumerate(weeks):
            rows = _rows(
                regions[first:], timeline.monday + 7 * week, x[:, at, None], covered[week, None], people[:, at, None]
            )
            yield f"{timeline.date(7 * week)}-part-{first:07}", rows

    increments = users.map(lambda pair: count(*pair))
    summed = sum_by_region(increments, len(regions), len(weeks) * crowds.CELLS_PER_WEEK, finish, scratch)
    return summed.flatMap(lambda part: by_week(*part))


def _flow_weeks(job: Job) -> RDD:
    flows = job.store.metadata("flows", FlowsMetadata)
    if flows.span:
        days = LocalDays.of(job.config, flows)
        monday, covered = days.timeline.monday, days.covered.reshape(-1, 7 * 24, 2).max(axis=2)
    else:
        monday, covered = TYPICAL_MONDAY, np.isin(np.arange(7 * 24) // 24, flows.weekdays)[None]

    def tensors(part: str, flows: pa.Table) -> tuple[str, pa.Table]:
        regions = flows["region"].combine_chunks().dictionary_encode()
        week = (filled(flows["date"].cast(pa.int32()), monday) - monday) // 7
        hour = filled(flows["weekday"], 0) * 24 + filled(flows["hour"], 0)
        x: np.ndarray = np.zeros((len(regions.dictionary), len(covered), len(FLOW_CHANNELS), 7 * 24), np.float32)
        for channel, name in enumerate(FLOW_CHANNELS):
            x[filled(regions.indices, 0), week, channel, hour] = filled(flows[name], 0)
        x = x.reshape(*x.shape[:2], len(FLOW_CHANNELS) * 7 * 24)
        return part, _rows(regions.dictionary, monday, x, covered, x.sum(axis=2))

    return table_rdd(job, "flows").map(lambda part: tensors(*part))


def _rows(regions: pa.Array, monday: int, x: np.ndarray, covered: np.ndarray, support: np.ndarray) -> pa.Table:
    """`x` is region × week × cell. A week in which nobody is counted gets no row."""
    region, week = np.nonzero(x.any(axis=2))
    return pa.table(
        {
            "region": regions.take(region),
            "week": pa.array((monday + 7 * week).astype(np.int32), pa.date32()),
            "x": as_lists(x[region, week]),
            "covered": as_lists(covered[week]),
            "support": support[region, week],
        }
    )
