"""Records in = records used + records set aside, by cause and by local day."""

import logging
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import RDD

from citytide.conf.tables.records import InputMetadata
from citytide.jobs.context import Job
from citytide.jobs.inputs.input_stats import InputStats
from citytide.udfs.records.cleaning import INTERVAL_MINUTES, MEASURES, CleaningCounts
from citytide.udfs.records.record_counts import FAULTS, QUARTER_S
from citytide.udfs.time.timeline import local_date

log = logging.getLogger(__name__)

_CLEANED = ("duplicate", "drift", "shared_id")
SET_ASIDE = ("malformed", *FAULTS[1:], "stray_date", *_CLEANED)
_REPORTS_PER_DRIVER = 512
Row = tuple[str | None, str, float]  # day, measure, value


@dataclass
class TaskReport:
    """What a task reports to the driver: counts and region ids, never a row about a person."""

    files: dict[str, dict[str, int]] = field(default_factory=dict)  # by table
    regions: Counter[str] = field(default_factory=Counter)  # the change in each one's rows
    checksums: Counter[str] = field(default_factory=Counter)  # the change in each day's
    extents: dict[str, tuple[int, int]] = field(default_factory=dict)  # each partition's first and last instant
    anchored: dict[str, set[str]] = field(default_factory=dict)  # each period's regions
    sums: dict[Any, np.ndarray] = field(default_factory=dict)  # further counts, by the period that they are of
    places: int = 0
    located: int = 0
    moves_per_hour: np.ndarray = field(default_factory=lambda: np.zeros(24))
    cleaning: CleaningCounts | None = None

    def __add__(self, other: TaskReport) -> TaskReport:
        """Adds in place."""
        for name, files in other.files.items():
            self.files.setdefault(name, {}).update(files)
        for partition, (first, last) in other.extents.items():
            known = self.extents.get(partition, (first, last))
            self.extents[partition] = min(known[0], first), max(known[1], last)
        for partition, regions in other.anchored.items():
            self.anchored.setdefault(partition, set()).update(regions)
        for period, counts in other.sums.items():
            self.sums[period] = self.sums.get(period, 0) + counts
        self.regions.update(other.regions)
        self.checksums.update(other.checksums)
        self.places, self.located = self.places + other.places, self.located + other.located
        self.moves_per_hour = self.moves_per_hour + other.moves_per_hour
        if self.cleaning and other.cleaning:
            self.cleaning = CleaningCounts(*map(np.add, self.cleaning, other.cleaning, strict=True))
        self.cleaning = self.cleaning or other.cleaning
        return self


def total(reports: RDD) -> TaskReport:
    """Thousands of tasks' reports are added up in tasks first."""
    is_many = reports.getNumPartitions() > _REPORTS_PER_DRIVER
    return reports.treeReduce(add) if is_many else sum(reports.collect(), TaskReport())


def count_regions(*columns: pa.Array | pa.ChunkedArray) -> Counter[str]:
    counts: Counter[str] = Counter()
    for column in columns:
        if len(found := column.drop_null().value_counts()):
            names = found.field("values").cast(pa.string()).to_pylist()
            counts.update(dict(zip(names, found.field("counts").to_pylist(), strict=True)))
    return counts


def quality_metadata(
    job: Job, stats: InputStats, cleaning: CleaningCounts | None = None, tell: bool = True
) -> InputMetadata:
    """An input's metadata, with its rows of the quality table. Also tells the user."""
    counts, days = stats.counts, stats.days
    by_day: dict[date | None, Counter[str]] = defaultdict(Counter)
    by_day[None].update(records=counts.malformed, malformed=counts.malformed)
    for quarter, records in zip(counts.quarters.tolist(), counts.records.tolist(), strict=True):
        instant = quarter * QUARTER_S
        stray = days is not None and not days.span[0] <= instant <= days.span[1]
        measures = by_day[local_date(instant, job.config.timezone) if quarter else None]
        measures.update(dict(zip(("stray_date" if stray else "used", *FAULTS[1:]), records, strict=True)))
        measures["records"] += sum(records)
    extra: list[Row] = []
    if days:
        for hour in days.outages:
            by_day[days.timeline.date(hour // 24)]["outage_hours"] += 1
    if days and cleaning:
        for day, values in enumerate((cleaning.by_half[::2] + cleaning.by_half[1::2]).tolist()):
            measures = by_day[days.timeline.date(day)]
            measures.update(dict(zip(MEASURES, values, strict=True)))
            measures["used"] -= sum(measures[cause] for cause in _CLEANED)
        if cleaning.intervals.any():
            shares = np.cumsum(cleaning.intervals.sum(axis=0)) / cleaning.intervals.sum()
            for percent in (10, 50, 90):
                minutes = min(int(np.searchsorted(shares, percent / 100)), INTERVAL_MINUTES - 1)
                extra.append((None, f"interval_minutes_p{percent}", minutes))
    rows: list[Row] = [
        (day.isoformat() if day else None, measure, value)
        for day in sorted(by_day, key=str)
        for measure, value in by_day[day].items()
        if value
    ]
    if tell:
        _tell(stats, rows + extra)
    span, outages = (days.span, days.outages) if days else (None, ())
    return InputMetadata(span=span, outages=outages, unknown_ids=stats.unknown_ids, quality=rows + extra)


def _tell(stats: InputStats, rows: list[Row]) -> None:
    totals: dict[str, float] = defaultdict(float)
    for _, measure, value in rows:
        totals[measure] += value
    aside = ", ".join(f"{totals[cause]:,.0f} {cause.replace('_', ' ')}" for cause in SET_ASIDE if totals[cause])
    log.info(
        f"  {stats.name}: {totals['records']:,.0f} records = {totals['used']:,.0f} used + "
        f"{totals['records'] - totals['used']:,.0f} set aside" + (f" ({aside})" if aside else "")
    )
    if users := [value for _, measure, value in rows if measure == "users"]:
        log.info(
            f"  {len(users)} days, {min(users):,.0f} to {max(users):,.0f} users a day, "
            f"a median of {totals['interval_minutes_p50']:.0f} min between records"
        )
    if stats.unknown_ids:
        log.info(f"  ids that no table lists: {', '.join(map(repr, list(stats.unknown_ids)[:5]))}")
    if outages := [f"{day} ({value:.0f} h)" for day, measure, value in rows if measure == "outage_hours"]:
        log.info(f"  outages, left out of training: {', '.join(outages[:8])}{' ...' if len(outages) > 8 else ''}")
