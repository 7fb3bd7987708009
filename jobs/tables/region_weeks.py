"""`region_weeks`: a tensor for each region and week, as a Petastorm dataset."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark import RDD

from citytide.conf.tables.aggregates import CROWD_CHANNELS, WeeksMetadata
from citytide.conf.tables.records import AnchorsMetadata, HourlyMetadata
from citytide.jobs.context import Built, Job
from citytide.jobs.incremental.partitions import keep_current, user_ranges, week_runs
from citytide.jobs.incremental.stored_stays import CONTEXT_DAYS, StoredStays, in_order, stays_array
from citytide.jobs.shared.gaps import read_gaps
from citytide.jobs.shared.local_days import LocalDays, signalling_days
from citytide.jobs.shared.locating import make_locator
from citytide.jobs.shared.paces import read_paces
from citytide.jobs.spark.shuffle import sum_by_region
from citytide.jobs.spark.table_rdd import table_rdd
from citytide.storage.store import Draft
from citytide.udfs.aggregates import crowds
from citytide.udfs.aggregates.gaps import Gaps
from citytide.udfs.columns import as_lists, filled, positions_in, run_bounds
from citytide.udfs.geo.locators import Locator
from citytide.udfs.mobility.journeys import LINKED_S
from citytide.udfs.mobility.presence import find_spells
from citytide.udfs.mobility.rules import rules_from
from citytide.udfs.time.timeline import SLOTS

TYPICAL_MONDAY = 4  # 1970-01-05 stands for the week of counts that have no dates
_ROW_GROUP = 512


class Setting(NamedTuple):
    """What the crowds are counted in."""

    days: LocalDays
    regions: pa.Array
    locator: Locator
    paces: np.ndarray
    gaps: Gaps

    @property
    def edges(self) -> np.ndarray:
        """The instants at which all ids begin or end."""
        return np.array([self.days.span[0], *self.days.rotation.changes, self.days.span[1] + 1])


def build(job: Job, draft: Draft) -> tuple[Built]:
    if job.config.inputs.signalling:
        files, stamps = _from_stays(job, draft)
        metadata = WeeksMetadata(channels=CROWD_CHANNELS, slots=SLOTS, support="people", stamps=stamps)
    else:
        hourly = job.store.metadata(job.config.curves_table, HourlyMetadata)
        unit = "people" if job.config.inputs.presence else "events"
        metadata = WeeksMetadata.model_validate({"channels": hourly.channels, "slots": 24, "support": unit})
        files = _write(draft, _hourly_weeks(job, hourly))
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
    days, regions = signalling_days(job), pa.array(stays.metadata.regions, pa.string())
    timeline, anchored = days.timeline, job.store.metadata("anchors", AnchorsMetadata)
    setting = Setting(
        days,
        regions,
        make_locator(job.config, stays.metadata.centre),
        read_paces(job, timeline),
        read_gaps(job, regions, days),
    )
    periods, starts = [days.period_partition(day) for day in days.periods["first"]], timeline.day_start

    def periods_in(first_day: int, end_day: int) -> list[str]:
        first, last = np.searchsorted(days.periods["begins"][1:], [starts[first_day], starts[end_day] - 1], "right")
        return periods[first : last + 1]

    covered, weekends, gaps = days.covered, list(days.weekends.values()), job.store.read("coverage").to_pandas()
    edges, config = setting.edges, job.config
    stamps = {
        f"{timeline.date(day)}-": job.stamp(
            *(config.crowds.model_dump(), config.timezone, config.anchors.home_hours, weekends[day // 7]),
            stays.stamp(timeline, day - CONTEXT_DAYS - 1, day + 8 + CONTEXT_DAYS),
            [anchored.stamps[period] for period in periods_in(day, day + 7)],
            bool(days.periods["lifetime_s"].any()),
            np.packbits(covered[day : day + 7]).tolist(),
            setting.paces[max(day // 7 - 1, 0) : day // 7 + 1].tolist(),
            edges[(edges > starts[day] - LINKED_S) & (edges < starts[day + 7] + LINKED_S)].tolist(),
            gaps[gaps["date"].between(timeline.date(day), timeline.date(day + 6))].to_json(orient="values"),
        )
        for day in range(0, timeline.days, 7)
    }
    files, stale = keep_current(job, draft, stamps)
    for weeks in week_runs(stale):
        since, until = timeline.day_start[[7 * weeks.start, 7 * weeks.stop]]
        own = stays.ranges_within(since - LINKED_S, until + LINKED_S, job.context.defaultParallelism)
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
                files |= _write(draft, crowd_weeks(users, setting, weeks, scratch))
    return files, stamps


def crowd_weeks(users: RDD, setting: Setting, weeks: range, scratch: Path | None = None) -> RDD:
    """From (stays by user and time, anchors) pairs that hold whole users, to (part, table) pairs for these weeks."""
    days, regions, locator, paces, gaps = setting
    timeline, covered, periods, edges = days.timeline, days.covered.reshape(-1, 7 * SLOTS), days.periods, setting.edges
    rules, long_s, weekends = (
        rules_from(days.config.stays),
        round(days.config.crowds.long_hours * 3600),
        _weekends(days.weekends),
    )
    since, until = timeline.day_start[[7 * weeks.start, 7 * weeks.stop]].clip(edges[0])

    staggered = bool(periods["lifetime_s"].any())

    def count(stays: pa.Table, anchors: pa.Table) -> np.ndarray:
        spells = find_spells(stays_array(stays), paces, edges, staggered, rules, timeline)
        spells = spells[spells["start"].clip(since) < spells["end"].clip(max=until)]
        bounds, visits, stops = run_bounds(spells["user"]), np.empty(len(spells), crowds.VISIT), spells["stay"] < 0
        visits["start"], visits["end"] = spells["start"].clip(since), spells["end"].clip(max=until)
        visits["lon"], visits["lat"] = spells["lon"], spells["lat"]
        visits["region"] = positions_in(stays["region"], regions)[spells["stay"]]
        visits["region"][stops] = positions_in(locator.locate(spells["lon"][stops], spells["lat"][stops]), regions)
        people = np.full((len(bounds) - 1, len(periods)), np.array((-1, -1, 0, 0, np.nan, np.nan), crowds.PERSON))
        row = positions_in(anchors["user"], pa.array(spells["user"][bounds[:-1]]))
        anchors = anchors.filter(row >= 0)
        first_day = filled(anchors["period"].cast(pa.int32()), 0) - timeline.monday
        own = row[row >= 0], np.searchsorted(periods["first"][1:], first_day, "right")
        for flag in {"local", "machine"} & {*anchors.column_names}:
            people[flag][own] = filled(anchors[flag].cast(pa.int8()), 0)
        for anchor in ("home", "work"):
            people[anchor][own] = positions_in(anchors[f"{anchor}_region"], regions)
        for axis in ("home_lon", "home_lat"):
            people[axis][own] = filled(anchors[axis], np.nan)
        increments = crowds.crowd_increments(visits, bounds, people, periods["begins"][1:].copy(), long_s, timeline)
        increments["cell"] -= weeks.start * crowds.CELLS_PER_WEEK
        return increments

    def finish(first: int, sums: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
        return first, *crowds.finish(sums.reshape(len(sums), len(weeks), crowds.CELLS_PER_WEEK), timeline, weeks.start)

    def by_week(first: int, x: np.ndarray, people: np.ndarray) -> Iterator[tuple[str, pa.Table]]:
        for at, week in enumerate(weeks):
            own = gaps.covered(range(first, first + len(x)), range(7 * week, 7 * week + 7)).repeat(2, axis=2)
            mask = own.reshape(len(x), 1, -1) & covered[week]
            is_listed = (x[:, at].max(axis=1) > 0) | ~own.min(
                axis=(1, 2)
            )  # or a week's outage would pass for a quiet week
            columns = x[:, at, None], mask, people[:, at, None], weekends[week, None]
            rows = _rows(regions[first:], timeline.monday + 7 * week, is_listed[:, None], *columns)
            yield f"{timeline.date(7 * week)}-part-{first:07}", rows

    increments = users.map(lambda pair: count(*pair))
    summed = sum_by_region(increments, len(regions), len(weeks) * crowds.CELLS_PER_WEEK, finish, scratch)
    return summed.flatMap(lambda part: by_week(*part))


def _weekends(weekends: dict[str, tuple[int, ...]]) -> np.ndarray:
    return np.array([sum(1 << day for day in own) for own in weekends.values()], np.int32)


def _hourly_weeks(job: Job, hourly: HourlyMetadata) -> RDD:
    if hourly.span:
        days = LocalDays.of(job.config, hourly)
        monday, covered = days.timeline.monday, days.covered.reshape(-1, 7 * 24, 2).max(axis=2)
    else:
        monday, covered = TYPICAL_MONDAY, np.isin(np.arange(7 * 24) // 24, hourly.weekdays)[None]

    weekends, channels, counts_people = _weekends(hourly.weekends), hourly.channels, bool(job.config.inputs.presence)

    def tensors(part: str, rows: pa.Table) -> tuple[str, pa.Table]:
        regions = rows["region"].combine_chunks().dictionary_encode()
        week = (filled(rows["date"].cast(pa.int32()), monday) - monday) // 7
        hour = filled(rows["weekday"], 0) * 24 + filled(rows["hour"], 0)
        x: np.ndarray = np.zeros((len(regions.dictionary), len(covered), len(channels), 7 * 24), np.float32)
        for channel, name in enumerate(channels):
            x[filled(regions.indices, 0), week, channel, hour] = filled(rows[name], 0)
        x = x.reshape(*x.shape[:2], len(channels) * 7 * 24)
        support = x.max(axis=2) if counts_people else x.sum(axis=2)
        return part, _rows(regions.dictionary, monday, support > 0, x, covered, support, weekends)

    return table_rdd(job, job.config.curves_table).map(lambda part: tensors(*part))


def _rows(
    regions: pa.Array,
    monday: int,
    is_listed: np.ndarray,
    x: np.ndarray,
    covered: np.ndarray,
    support: np.ndarray,
    weekends: np.ndarray,
) -> pa.Table:
    """`is_listed` is region × week, and so are the first axes of the others, but that `weekends` is by week."""
    region, week = np.nonzero(is_listed)
    return pa.table(
        {
            "region": regions.take(region),
            "week": pa.array((monday + 7 * week).astype(np.int32), pa.date32()),
            "x": as_lists(x[region, week]),
            "covered": as_lists(np.broadcast_to(covered, (*x.shape[:2], covered.shape[-1]))[region, week]),
            "support": support[region, week],
            "weekend": weekends[week],
        }
    )
