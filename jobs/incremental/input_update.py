"""One round of bringing a table up to date with a dated input."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np

from citytide.conf.errors import CitytideError
from citytide.conf.tables.records import InputMetadata, Located
from citytide.jobs.context import Job, Progress
from citytide.jobs.incremental import index_counts
from citytide.jobs.incremental.file_index import Contents, IndexStatus, InputIndex, name_days
from citytide.jobs.incremental.planner import RoundPlan, due_halves, left_as_they_are, plan_round
from citytide.jobs.inputs import input_rdd
from citytide.jobs.inputs.input_rdd import InputRdd, open_rdd
from citytide.jobs.inputs.input_stats import InputStats, StatsCollector, days_of
from citytide.jobs.inputs.quality_counts import quality_metadata
from citytide.jobs.shared.local_days import LocalDays
from citytide.storage.digests import digest
from citytide.storage.reading import Batch
from citytide.storage.reading.listing import file_versions
from citytide.udfs.columns import NO_TIME, filled
from citytide.udfs.records.checksums import TIME_ROLES
from citytide.udfs.records.cleaning import CleaningCounts
from citytide.udfs.records.record_counts import RecordCounter
from citytide.udfs.time.timeline import ALWAYS, EPOCH, Spans

log = logging.getLogger(__name__)

# Bounds the shuffle's disk, each task's memory and what a failure loses, however many days there are.
TASKS_PER_ROUND = 2048


class InputUpdate:
    """Making one brings the index up to date with the files, and plans the round: see `plan` and `raw`.

    The builder then reads `raw`, if any, calls `count` with what it found, writes its rows, and calls `finish`.
    """

    def __init__(
        self,
        job: Job,
        table: str,
        name: str,
        settings: Any,
        lookups: Any = None,
        context_days: Callable[[frozenset[str]], int] = lambda roles: 0,
    ) -> None:
        """A day's rows depend on `settings`, on `lookups` such as towers, and on `context_days(roles)` on each side."""
        self._job, self._table, self._name, self._zone = job, table, name, job.config.timezone
        given = job.lineage["inputs"][name]
        self._path, self._listed = given["settings"].get("path", ""), given["files"]
        self._reading = digest(given["settings"] | {"path": None}, self._zone)
        self._settings, self._lookups = digest(self._reading, settings), digest(lookups)
        self._forgotten = set(job.forgotten.days)
        self.earlier = job.earlier(table, Located).inputs.get(name, InputMetadata())
        self.index = InputIndex.model_validate_json(self.earlier.index)
        self.days: LocalDays | None = None  # of the whole table, once `count` knows them
        self._stats: InputStats | None = None

        had_files, raw = bool(self.index.files), self._open()
        if raw:
            self.index.context_days, self.index.has_users = context_days(raw.roles), "user" in raw.roles
        self._reads_all = self._must_read_all(raw) if raw else had_files and not (self.index.files or self.index.made)
        self.plan = RoundPlan(replace_range=ALWAYS) if self._reads_all else self._planned(raw)
        self._repeated = {} if self._reads_all else self._status().repeated
        self.raw = (
            raw if self._reads_all else raw.only(self.plan.files, self._repeated) if raw and self.plan.files else None
        )

    def _open(self) -> InputRdd | None:
        """Files that are withdrawn, or that repeat another, are from here on as if they had never been there."""
        index = self.index
        if index.path and index.path != self._path:  # what still lies at the old path was left out on purpose
            index.withdraw(file_versions(index.path, missing_ok=True).keys() - self._listed.keys(), self._listed)
        index.path = self._path
        index.withdraw(self._job.request.withdrawn, self._listed)
        raw = open_rdd(self._job, self._name, index.withdrawn) if self._listed.keys() - index.withdrawn else None
        index.settle_repeats(raw.repeats if raw else {}, self._listed)
        left_out = index.repeats.keys() | index.withdrawn.keys()
        self._listed = {key: own for key, own in self._listed.items() if key not in left_out}
        index.drop_days(self._forgotten, self._listed)
        return raw

    def _must_read_all(self, raw: InputRdd) -> bool:
        """Rows without times have no days to plan by, and a first reading shows by itself what days there are."""
        if raw.roles.isdisjoint(TIME_ROLES):
            self.index = InputIndex(path=self._path, has_users=self.index.has_users, withdrawn=self.index.withdrawn)
            return True
        has_days = self.index.files.keys() - self._unread or self.index.has_rewritten(self._listed)
        return not (has_days or self._job.request.dates or self._forgotten) and raw.rows <= _round_records()

    @property
    def _unread(self) -> set[str]:
        return self.index.unread(self._listed, self._reading)

    def _planned(self, raw: InputRdd | None) -> RoundPlan:
        if raw and (unread := self._unread):
            self._enter(self._count_days(raw.only(unread)), unread)
        status = self._status()
        if dates := self._job.request.dates:
            self.index.kept_stale |= left_as_they_are(status, dates)
        plan = plan_round(status, self._due(status, range(0)), self._zone, _round_records())
        if plan.halves and not plan.is_whole:
            days = name_days({half // 2 for half in plan.halves})
            log.info(f"  {self._name}: making {days} from {len(plan.files):,} files")
        if plan.previous_day_missing:
            log.info("  The files of the day before are gone, so what crosses that midnight is judged without them.")
        return plan

    def _status(self) -> IndexStatus:
        version = self._job.lineage["version"]
        return IndexStatus(self.index, self._listed, self._forgotten, self._settings, self._lookups, version)

    def _due(self, status: IndexStatus, just_made: range) -> list[int]:
        request = self._job.request
        due = due_halves(status, request.dates, request.force, {*self._job.made.get(self._name, ()), *just_made})
        if lost := {half // 2 for half in due} & status.gone:
            raise CitytideError(
                f"{self._path}: raw files of {name_days(lost)} are gone, and {self._table} cannot be made again "
                f"without them. Restore the files, keep those days as they are with --from "
                f"{EPOCH + timedelta(max(lost) + 1)}, or drop them with `citytide forget`. If a file was deleted "
                "because it was wrong, take it out with: citytide withdraw CITY.yaml FILE"
            )
        return due

    def _enter(self, found: dict[str, Contents], keys: Iterable[str]) -> None:
        if kept := self.index.enter({key: found.get(key, Contents()) for key in keys}, self._listed, self._reading):
            log.info(f"  {self._name}: a file was overwritten with later days; {name_days(kept)} are kept")

    def _count_days(self, raw: InputRdd) -> dict[str, Contents]:
        role = next(role for role in TIME_ROLES if role in raw.roles)

        def count(_: int, batches: Iterator[Batch], counter: RecordCounter) -> Iterator[None]:
            for batch in batches:
                counter.screen(np.zeros(len(batch.rows), np.uint8), filled(batch.rows[role], NO_TIME))
                yield None

        collector = StatsCollector(self._job, raw)
        collector.map(count).count()
        daily = self._status().records.values()
        collector.require_readable(sum(daily) // max(len(daily), 1))  # a late file may be a handful of rows
        return collector.files

    def count(self, stats: InputStats | None) -> LocalDays | None:
        """Enter what the round's reading found. Returns the days of the whole table."""
        self._stats = stats
        if stats:
            self._enter(stats.files, self._listed if self._reads_all else stats.files.keys() - self._repeated)
        status = self._status()
        if self._reads_all:
            halves = range(min(status.stamps, default=0), max(status.stamps, default=-1) + 1)
            self.plan = replace(self.plan, halves=halves)
        index_counts.replace_record_counts(status, stats.counts if stats else None, self.plan.replace_range, self._zone)
        status.mark_made(self.plan.halves)
        for day in {day for key, days in status.repeated.items() for day in days - self._repeated.get(key, set())}:
            for half in (2 * day, 2 * day + 1):  # it was read twice, so another round makes it again
                self.index.made.pop(half, None)
        counts = index_counts.record_counts(status, self._zone, with_stray_dates=False)
        self.days = days_of(self._job.config, self._name, self._path, counts)
        return self.days

    @property
    def days_read(self) -> LocalDays:
        """Of the round's records, which may reach past the table's own."""
        spans = self.plan.read_spans
        days = LocalDays(self._job.config, (spans[0][0], spans[-1][1] - 1)) if spans else self.days
        assert days
        return days

    @property
    def spans(self) -> Spans:
        """The times of the rows to make, for an input whose rows stand alone."""
        if self.days is None:
            return None if self._reads_all else []
        (since, until), (first, last) = self.plan.replace_range, self.days.span
        spans = ((max(a, since, first), min(b, until, last + 1)) for a, b in self.plan.read_spans or [ALWAYS])
        return [(a, b) for a, b in spans if a < b]

    def finish(self, cleaning: CleaningCounts | None = None) -> tuple[InputMetadata, Progress]:
        index, status, halves = self.index, self._status(), self.plan.halves
        monday = self.days_read.timeline.monday if self.days else 0
        index_counts.replace_cleaning_counts(index, halves, cleaning if self.days else None, monday)
        stale, kept = ({half // 2 for half in own} for own in (status.stale, status.kept))
        progress = Progress(self._name, halves, has_more=bool(self._due(status, halves)), has_stale=bool(stale))
        counts = index_counts.record_counts(status, self._zone, with_stray_dates=True)
        unknown_ids = self._stats.unknown_ids if self._stats else self.earlier.unknown_ids
        whole = index_counts.cleaning_counts(index, self.days.timeline) if self.days else None
        stats = InputStats(self._name, counts, self.days, unknown_ids, {}, self._path)
        metadata = quality_metadata(self._job, stats, whole, tell=not progress.has_more)
        if stale and not progress.has_more:
            log.info(f"  {self._name}: {name_days(stale)} lie outside the dates asked for, and stay as they were")
        if (twice := {day for days in status.repeated.values() for day in days}) and not progress.has_more:
            log.info(f"  {self._name}: several files hold the same rows of {name_days(twice)}, which count once")
        if kept and not progress.has_more:
            log.info(f"  {self._name}: {name_days(kept)} stay as they were made, for want of raw files")
        untimed = (
            [] if index.made else [self._settings, self._lookups, sorted(e.identity for e in index.files.values())]
        )
        own = {"stale": name_days(stale), "kept": name_days(kept), "made": digest(index.made, index.versions, untimed)}
        return metadata.model_copy(
            update=own | {"index": index.model_dump_json(), "has_users": index.has_users}
        ), progress


def _round_records() -> int:
    return TASKS_PER_ROUND * input_rdd.ROWS_PER_TASK
