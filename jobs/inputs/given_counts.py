"""The `flows` and `presence` inputs, which come already counted by place and hour."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import RDD

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.conf.tables.records import FLOW_CHANNELS, HourlyMetadata
from citytide.jobs.context import Job, Progress
from citytide.jobs.incremental.input_update import InputUpdate
from citytide.jobs.incremental.planner import RoundPlan
from citytide.jobs.inputs.count_places import Places, best_places, match_counts, possible_places
from citytide.jobs.inputs.input_rdd import InputRdd
from citytide.jobs.inputs.input_stats import InputStats, StatsCollector, check_rhythm
from citytide.jobs.shared.hourly import days_metadata, hourly_rows
from citytide.jobs.shared.locating import check_overlap, city_centre, make_locator, places_lineage, regions_in
from citytide.jobs.spark.table_rdd import table_rdd
from citytide.storage.reading import Batch, Source
from citytide.udfs.aggregates.increments import increments
from citytide.udfs.columns import NO_TIME, filled, positions_in
from citytide.udfs.geo.locators import Locator
from citytide.udfs.records.record_counts import BAD_VALUE, QUARTER_S, RecordCounter
from citytide.udfs.time.calendar import Calendar
from citytide.udfs.time.count_hours import HOUR_S, Snapshots, day_types_of_week, steps_of_places
from citytide.udfs.time.timeline import Spans, Timeline, is_within, midnight

_TODAY = date(2026, 1, 5)  # a Monday whose weekend is taken for that of counts without dates
_RAREST_HOURS = 6


@dataclass
class _Seen:
    """What the first pass finds in sound rows."""

    regions: set[str] = field(default_factory=set)
    days: set[int] = field(default_factory=set)  # weekdays or day types
    # Of presence alone:
    hours: set[int] = field(default_factory=set)  # without dates
    minutes: Counter[int] = field(default_factory=Counter)
    gaps: list[float] = field(default_factory=list)
    mixed_steps: set[int] = field(default_factory=set)

    def __add__(self, other: _Seen) -> _Seen:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return _Seen(*(a | b if isinstance(a, set) else a + b for a, b in pairs))

    @property
    def hours_apart(self) -> int:
        return int(np.diff(sorted(self.hours), append=min(self.hours) + 24).min()) if self.hours else 1

    def snapshots(self, path: str, zone: str) -> Snapshots | None:
        """Refuses counts of people whose hours cannot be told."""
        snapshots = Snapshots.of(self.minutes, self.gaps, zone) if self.minutes else None
        if self.mixed_steps:
            steps = " and others every ".join(f"{own / 60:g}" for own in sorted(self.mixed_steps)[:2])
            raise CitytideError(f"{path} counts some places every {steps} minutes. Keep the times that all have.")
        if (hours := snapshots.step_s // HOUR_S if snapshots else self.hours_apart) > _RAREST_HOURS:
            raise CitytideError(
                f"{path} has a count about every {hours} hours, which shows no daily rhythm. "
                f"Give one at least every {_RAREST_HOURS}, or check which columns hold the time."
            )
        return snapshots


@dataclass(frozen=True)
class _Reader:
    places: Places
    roles: tuple[str, ...]  # of the counts
    when: str  # time, weekday or day_type

    def sound(self, rows: pa.RecordBatch, counter: RecordCounter, spans: Spans) -> pa.RecordBatch:
        total = np.sum([filled(rows[role], np.nan) for role in self.roles], axis=0)
        valid, time = np.isfinite(total), filled(rows["time"], NO_TIME) if self.when == "time" else None
        if time is None:
            valid &= (filled(rows[self.when], -1) >= 0) & (filled(rows["hour"], -1) >= 0)
        faults = np.where(valid, 0, BAD_VALUE).astype(np.uint8)
        lon, lat, known = (None, None, self.places.known(rows)) if self.places.regions else self.places.points(rows)
        counter.unknown(faults, rows[self.places.column], ~known)
        counter.screen(faults, time, lon, lat, total)
        if time is not None and spans is not None:
            faults |= ~is_within(time, spans)
        return rows.filter(faults == 0)

    def look(self, rows: pa.RecordBatch) -> _Seen:
        seen = _Seen(set(regions_in(self.places.locate(rows, self.places.regions))) if self.places.regions else set())
        if self.when != "time":
            seen.days = set(rows[self.when].unique().to_pylist())
            seen.hours = set(rows["hour"].unique().to_pylist() if self.roles == ("count",) else ())
        elif self.roles == ("count",):
            time, column = filled(rows["time"], 0), rows[self.places.column]
            place = filled(column.dictionary_encode().indices, 0).astype(np.int64)
            if self.places.kind == "point":
                place = place << 32 | filled(rows["lat"].dictionary_encode().indices, 0)
            usual, steps = steps_of_places(place, time)
            minutes, counts = np.unique(time // 60, return_counts=True)
            seen.minutes = Counter(dict(zip(minutes.tolist(), counts.tolist(), strict=True)))
            seen.gaps, seen.mixed_steps = [usual] if usual else [], steps if len(steps) > 1 else set()
        return seen

    @classmethod
    def of(cls, places: Places, roles: Collection[str]) -> _Reader:
        counts = tuple(role for role in (*FLOW_CHANNELS, "count") if role in roles)
        return cls(places, counts, next(role for role in ("time", "weekday", "day_type") if role in roles))


def check_counts(config: Config, source: Source, sample: list[pa.RecordBatch]) -> str:
    """What the rows' places are. Raises where a run would."""
    possible = possible_places(config, source.roles)
    counts = sum((match_counts(possible, rows) for rows in sample), np.zeros(len(possible) + 1, int))
    reader = _Reader.of(best_places(config, source.path, possible, counts), source.roles)
    seen = sum((reader.look(reader.sound(rows, RecordCounter(), None)) for rows in sample), _Seen())
    seen.snapshots(source.path, config.timezone)
    return reader.places.kind


def given_counts(job: Job, table: str, name: str) -> tuple[RDD, HourlyMetadata, list[Progress], InputStats | None]:
    """The days that need it are read from the files, and the others from the table as it was."""
    config, earlier = job.config, job.earlier(table, HourlyMetadata)
    lookups = [job.lineage["inputs"][own] for own in ("stops", "towers") if config.input(own)]
    update = InputUpdate(job, table, name, places_lineage(job), lookups or None)
    raw, seen, stats, centre = update.raw, _Seen(), None, earlier.centre
    channels, given_by = earlier.channels if name == "flows" else ("present",), earlier.given_by
    if raw:
        reader, collector, wanted = _reader(job, raw), StatsCollector(job, raw), update.plan.read_spans
        looks = collector.map(
            lambda _, batches, counter: [
                sum((reader.look(reader.sound(batch.rows, counter, wanted)) for batch in batches), _Seen())
            ]
        )
        seen, stats, given_by = sum(looks.collect(), _Seen()), collector.result(), reader.places.kind
        centre = city_centre(job, table, stats.counts.centre) or centre
        channels = _channels(raw, reader, earlier, update.plan) if name == "flows" else channels
    days, spans, locator = update.count(stats), update.spans, make_locator(config, centre)
    timeline, old = days.timeline if days else None, _old_rows(job, table, name, update.plan, earlier)
    if raw and stats and not reader.places.regions:
        seen.regions = _regions_at(raw, reader, locator, spans, stats)
    names = sorted(seen.regions.union(old.flatMap(lambda rows: regions_in(rows["region"])).collect()))
    regions, weekend = pa.array(names, pa.string()), Calendar.of(config).weekend(_TODAY)
    by_weekday = day_types_of_week(seen.days, weekend)
    snapshots = seen.snapshots(raw.path, config.timezone) if raw else None
    hours_apart = seen.hours_apart

    def additions(region: np.ndarray, hour: np.ndarray, amounts: list[np.ndarray]) -> Iterator[np.ndarray]:
        return (increments(region, len(channels) * hour + at, own) for at, own in enumerate(amounts))

    def add(_: int, batches: Iterator[Batch]) -> Iterator[np.ndarray]:
        for batch in batches:
            rows = reader.sound(batch.rows, RecordCounter(), spans)
            region = positions_in(reader.places.locate(rows, locator), regions)
            for kept, hour, weight in _hours(rows, reader.when, timeline, by_weekday, snapshots, hours_apart):
                yield from additions(region[kept], hour, [filled(rows[own], 0)[kept] * weight for own in reader.roles])

    def add_old(rows: pa.Table) -> Iterator[np.ndarray]:
        day = filled(rows["date"].cast(pa.int32()), 0) - timeline.monday if timeline else filled(rows["weekday"], 0)
        amounts = [filled(rows[own], 0) for own in channels]
        return additions(positions_in(rows["region"], regions), day * 24 + filled(rows["hour"], 0), amounts)

    if name == "flows" and stats:
        _check_flows_rhythm(job, stats)
    own, progress = update.finish()
    weekdays = np.flatnonzero(by_weekday >= 0).tolist() or earlier.weekdays
    when: dict[str, Any] = days_metadata(days) if days else {"weekdays": weekdays, "weekends": {"": weekend}}
    summed = old.flatMap(add_old).union(raw.map(add)) if raw else old.flatMap(add_old)
    metadata = HourlyMetadata(
        source=name, inputs={name: own}, regions=names, centre=centre, channels=channels, given_by=given_by, **when
    )
    return hourly_rows(summed, regions, timeline, channels), metadata, [progress], stats


def _reader(job: Job, raw: InputRdd) -> _Reader:
    possible = possible_places(job.config, raw.roles)
    places = possible[0]
    if len(possible) > 1 or (places.column != places.kind and places.regions):
        counts = raw.map(lambda _, batches: (match_counts(possible, batch.rows) for batch in batches)).collect()
        places = best_places(job.config, raw.path, possible, np.sum(counts, axis=0)) if counts else places
    return _Reader.of(places, raw.roles)


def _channels(raw: InputRdd, reader: _Reader, earlier: HourlyMetadata, plan: RoundPlan) -> tuple[str, ...]:
    if not plan.is_whole and earlier.source == "flows" and reader.roles != earlier.channels:
        raise CitytideError(
            f"{raw.path} has {' and '.join(reader.roles)}, and the days that are stored have "
            f"{' and '.join(earlier.channels)}. Give the same columns, or another `output`."
        )
    return reader.roles


def _regions_at(raw: InputRdd, reader: _Reader, locator: Locator, spans: Spans, stats: InputStats) -> set[str]:
    def find(_: int, batches: Iterator[Batch]) -> Iterator[tuple[list[str], int, int]]:
        for batch in batches:
            region = reader.places.locate(reader.sound(batch.rows, RecordCounter(), spans), locator)
            yield regions_in(region), len(region) - region.null_count, len(region)

    found = raw.map(find).collect()
    check_overlap(raw.path, sum(own[1] for own in found), sum(own[2] for own in found), stats)
    return {name for own, *_ in found for name in own}


def _hours(
    rows: pa.RecordBatch,
    when: str,
    timeline: Timeline | None,
    by_weekday: np.ndarray,
    snapshots: Snapshots | None,
    hours_apart: int,
) -> Iterator[tuple[Any, np.ndarray, Any]]:
    """Some rows, their hours on the timeline or of the typical week, and their weights there."""
    if timeline is None:
        for day, day_type in enumerate(by_weekday):
            kept = filled(rows[when], -2) == day_type
            for later in range(hours_apart):
                yield kept, day * 24 + (filled(rows["hour"], 0)[kept] + later) % 24, 1
    elif snapshots:
        yield from ((slice(None), *own) for own in snapshots.hours(filled(rows["time"], 0), timeline))
    else:
        yield slice(None), timeline.slots_of(filled(rows["time"], 0)) // 2, 1


def _check_flows_rhythm(job: Job, stats: InputStats) -> None:
    if read := stats.days:
        instant = stats.counts.quarters * QUARTER_S
        inside = (instant >= read.span[0]) & (instant <= read.span[1])
        hours = read.timeline.slots_of(instant[inside]) // 2 % 24
        check_rhythm(job.config, stats.path, np.bincount(hours, stats.counts.volume[inside], 24), read)


def _old_rows(job: Job, table: str, name: str, plan: RoundPlan, earlier: HourlyMetadata) -> RDD:
    if plan.is_whole or earlier.source != name:
        return job.context.emptyRDD()
    replace_range, zone = plan.replace_range, job.config.timezone

    def outside(rows: pa.Table) -> pa.Table:
        days, row = np.unique(filled(rows["date"].cast(pa.int32()), 0), return_inverse=True)
        return rows.filter(
            ~is_within(np.array([midnight(day, zone) for day in days.tolist()], int), [replace_range])[row]
        )

    return table_rdd(job, table).values().map(outside)
