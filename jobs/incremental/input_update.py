"""One round of bringing a table up to date with a dated input: which half days to make again, from which files."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np

from citytide.conf.errors import CitytideError
from citytide.jobs.context import Job
from citytide.jobs.incremental.file_index import Contents, IndexStatus, InputIndex, half_begins, name_days, runs_of
from citytide.jobs.inputs import input_rdd as input_rdd
from citytide.jobs.inputs.input_rdd import InputRdd, open_rdd
from citytide.jobs.inputs.input_stats import InputStats, StatsCollector, days_of
from citytide.jobs.inputs.quality_counts import quality_metadata
from citytide.jobs.shared.local_days import LocalDays
from citytide.storage.digests import digest
from citytide.storage.reading import Batch
from citytide.storage.reading.listing import file_versions
from citytide.udfs.columns import NO_TIME, filled
from citytide.udfs.records.cleaning import CleaningCounts, new_cleaning_counts
from citytide.udfs.records.record_counts import FAULTS, QUARTER_S, Counts, RecordCounter
from citytide.udfs.time.timeline import ALWAYS, EPOCH, Spans, local_days, midnight

log = logging.getLogger(__name__)

# Bounds the shuffle's disk, each task's memory and what a failure loses, however many days there are.
TASKS_PER_ROUND = 2048
_TIME_ROLES = ("time", "start", "end")


class InputUpdate:
    """Call `plan`, then `absorb` with the survey of its feed, if it gave one, and then `facts`."""

    def __init__(self, job: Job, table: str, name: str, settings: Any, lookups: Any = None) -> None:
        self._job, self._table, self._name, self._zone = job, table, name, job.config.timezone
        given = job.lineage["inputs"][name]
        self._path, self._listed = given["settings"].get("path", ""), given["files"]
        self._reading = digest(given["settings"] | {"path": None}, self._zone)
        self._settings, self._lookups = digest(self._reading, settings), digest(lookups)
        self._forgotten = set(job.forgotten.days)
        self.earlier = job.earlier_facts(table)
        self._before = self.earlier.get("inputs", {}).get(name, {})
        self.index = InputIndex.model_validate_json(self._before.get("book", "{}"))
        self.replace_range = 0, 0  # the rows from the first instant up to the second are replaced
        self.wanted: Spans = None  # the times of the records to use
        self.previous_day_missing = self.follows_forgotten = False  # about the first cut
        self._halves = range(0)
        self._unplanned = False  # a first reading of all the files, which shows what days there are
        self._survey: InputStats | None = None
        self.days: LocalDays | None = None

    @property
    def is_whole(self) -> bool:
        return self.replace_range == ALWAYS

    @property
    def days_read(self) -> LocalDays:
        """Of the round's records, which may reach past the table's own."""
        days = LocalDays(self._job.config, (self.wanted[0][0], self.wanted[-1][1] - 1)) if self.wanted else self.days
        assert days
        return days

    @property
    def spans(self) -> Spans:
        """The times of the rows to make, for an input whose rows stand alone."""
        if self.days is None:
            return None if self._unplanned else []
        since, until = max(self.replace_range[0], self.days.span[0]), min(self.replace_range[1], self.days.span[1] + 1)
        spans = ((max(first, since), min(end, until)) for first, end in self.wanted or [ALWAYS])
        return [(first, end) for first, end in spans if first < end]

    def plan(self, context_days: Callable[[frozenset[str]], int] = lambda roles: 0) -> InputRdd | None:
        """The files to read, if any. `context_days(roles)` is the days on each side of a midnight that a row depends on."""
        job, index = self._job, self.index
        if index.path and index.path != self._path:  # what still lies at the old path was left out on purpose
            for key in file_versions(index.path, missing_ok=True).keys() - self._listed.keys():
                index.files.pop(key, None)
        index.path = self._path
        had_files, raw = bool(index.files), self._open()
        index.drop_days(self._forgotten, self._listed)
        unread = index.unread(self._listed, self._reading)
        if had_files and not (index.files or index.made or raw):  # the last file without times was withdrawn
            self.replace_range = ALWAYS
        if raw:
            index.context_days, index.has_users = context_days(raw.roles), "user" in raw.roles
            is_first = not (
                index.files.keys() - unread or job.dates or self._forgotten or index.has_rewritten(self._listed)
            )
            if raw.roles.isdisjoint(_TIME_ROLES):
                self.index = InputIndex(path=self._path, has_users=index.has_users, withdrawn=index.withdrawn)
            if raw.roles.isdisjoint(_TIME_ROLES) or (is_first and raw.rows <= _round_rows()):
                self.replace_range, self._unplanned = ALWAYS, True
                return raw
            if unread:
                self._enter(self._count_days(raw.only(unread)), unread)
        status = self._status()
        if job.dates:
            left_out = [half for half in status.stale if half // 2 in status.gone and half // 2 not in job.dates]
            index.kept_stale |= {half: status.stamps[half][0] for half in left_out}
        if not (todo := self._todo(status)):
            return None
        self._choose(status, runs_of(todo)[0])
        read = {day for half in self._halves for day in status.days_read(half)} & status.holding.keys()
        self.wanted = [(midnight(run.start, self._zone), midnight(run.stop, self._zone)) for run in runs_of(read)]
        keys = {key for day in read for key in status.holding[day] if key in self._listed}
        if not self.is_whole:
            log.info(
                f"  {self._name}: making {name_days({half // 2 for half in self._halves})} from {len(keys):,} files"
            )
        if self.previous_day_missing:
            log.info("  The files of the day before are gone, so what crosses that midnight is judged without them.")
        return raw.only(keys) if raw and keys else None

    def _open(self) -> InputRdd | None:
        """Files that are withdrawn, or that repeat another, are from here on as if they had never been there."""
        index = self.index
        index.withdraw(self._job.withdrawn, self._listed)
        raw = open_rdd(self._job, self._name, index.withdrawn) if self._listed.keys() - index.withdrawn else None
        repeats = raw.repeats if raw else {}
        index.settle_repeats(repeats, self._listed)
        left_out = repeats.keys() | index.withdrawn.keys()
        self._listed = {key: own for key, own in self._listed.items() if key not in left_out}
        return raw

    def _status(self) -> IndexStatus:
        return IndexStatus(self.index, self._listed, self._forgotten, self._settings, self._lookups)

    def _enter(self, found: dict[str, Contents], keys: Iterable[str]) -> None:
        before = set(self.index.files)
        self.index.enter({key: found.get(key, Contents()) for key in keys}, self._listed, self._reading)
        if days := {
            day for key in self.index.files.keys() - before - self._listed.keys() for day in self.index.files[key].days
        }:
            log.info(f"  {self._name}: a file was overwritten with later days; {name_days(days)} are kept")

    def _count_days(self, raw: InputRdd) -> dict[str, Contents]:
        role = next(role for role in _TIME_ROLES if role in raw.roles)

        def count(_: int, batches: Iterator[Batch], counter: RecordCounter) -> Iterator[None]:
            for batch in batches:
                counter.screen(np.zeros(len(batch.rows), np.uint8), filled(batch.rows[role], NO_TIME))
                yield None

        collector = StatsCollector(self._job, raw)
        collector.map(count).count()
        daily = self._status().records.values()
        collector.require_readable(sum(daily) // max(len(daily), 1))  # a late file may be a handful of rows
        return collector.files

    def _todo(self, status: IndexStatus) -> list[int]:
        stale, dates = status.stale, self._job.dates
        if dates:
            near = range(
                2 * (dates.start - self.index.context_days) + 1, 2 * (dates.stop + self.index.context_days) - 1
            )
            asked = {half for half in status.stamps if half // 2 in dates} - self._job.redone[self._name]
            forced = {half for half in asked if status.is_readable(half) or half // 2 in status.gone}
            stale = sorted(forced | {h for h in stale if h // 2 in dates or (h in near and not status.has_changed(h))})
        if lost := {half // 2 for half in stale} & status.gone:
            raise CitytideError(
                f"{self._path}: raw files of {name_days(lost)} are gone, and {self._table} cannot be made again "
                f"without them. Restore the files, keep those days as they are with --from "
                f"{EPOCH + timedelta(max(lost) + 1)}, or drop them with `citytide forget`. If a file was deleted "
                "because it was wrong, take it out with: citytide withdraw CITY.yaml FILE"
            )
        return stale

    def _choose(self, status: IndexStatus, halves: range) -> None:
        rows = np.cumsum([status.records[half // 2] / 2 for half in halves])
        stop = min(halves.stop, halves.start + max(int(np.searchsorted(rows, _round_rows(), "right")), 4))
        # A stay that runs on may change the next ones, but no further than a day.
        for following in (stop, stop + 1) if self.index.context_days else ():
            if following != stop or following not in status.stamps or status.has_changed(following):
                break
            stop += status.is_readable(following)
        self._halves, first = range(halves.start, stop), halves.start
        self.replace_range = (
            ALWAYS[0] if first == min(status.stamps) else half_begins(first, self._zone),
            ALWAYS[1] if stop > max(status.stamps) else half_begins(stop, self._zone),
        )
        self.previous_day_missing = not status.gone.isdisjoint(
            day for day in status.days_read(first) if day < first // 2
        )
        self.follows_forgotten = first % 2 == 0 and first // 2 in self._forgotten

    def absorb(self, stats: InputStats | None) -> LocalDays | None:
        """Enter the round's counts. Returns the days of the whole table."""
        index, self._survey = self.index, stats
        if stats:
            self._enter(stats.files, self._listed if self._unplanned else stats.files)
        status = self._status()
        if self._unplanned:
            self._halves = range(min(status.stamps, default=0), max(status.stamps, default=-1) + 1)
        since, until = self.replace_range
        index.quarters = {q: row for q, row in index.quarters.items() if not since <= q * QUARTER_S < until}
        if stats:
            counts = stats.counts
            instants = counts.quarters * QUARTER_S
            own = (
                np.isin(local_days(instants, self._zone), list(status.holding))
                & (instants >= since)
                & (instants < until)
            )
            rows = np.column_stack((counts.records, counts.volume))[own]
            index.quarters |= dict(zip(counts.quarters[own].tolist(), rows.tolist(), strict=True))
        index.made |= {half: status.stamps[half] for half in self._halves}
        self._job.redone[self._name].update(self._halves)
        self.days = days_of(self._job.config, self._name, self._path, self._counts(status, strays=False))
        return self.days

    def _counts(self, status: IndexStatus, strays: bool = True) -> Counts:
        undated = np.sum(
            [[0] * (len(FAULTS) + 1), *filter(None, (e.undated for e in self.index.files.values()))], axis=0
        )
        rows = {0: [*undated[:-1], 0], **self.index.quarters}
        for day in status.records.keys() - status.holding.keys() if strays else ():
            rows[midnight(day, self._zone) // QUARTER_S] = [status.records[day], *[0] * len(FAULTS)]
        quarters = np.array(sorted(rows))
        table = np.array([rows[quarter] for quarter in quarters.tolist()], float)
        empty = RecordCounter().counts()
        records = table[:, :-1].astype(np.int64)
        return replace(empty, quarters=quarters, records=records, volume=table[:, -1], malformed=int(undated[-1]))

    def facts(self, cleaning: CleaningCounts | None = None) -> dict[str, Any]:
        """The input's facts for the manifest. Also notes on the job whether days are left to make."""
        index, status, job = self.index, self._status(), self._job
        for half in self._halves:
            index.measures.pop(half, None)
            index.kept_stale.pop(half, None)
            if half % 2 == 0:
                index.intervals.pop(half // 2, None)
        whole = self._cleaning_with(cleaning) if self.days else None
        more = bool(self._todo(status))
        job.unfinished |= more
        job.outdated |= bool(stale := {half // 2 for half in status.stale})
        unknown = self._survey.unknown_ids if self._survey else self._before.get("unknown_ids", {})
        facts = quality_metadata(
            job, InputStats(self._name, self._counts(status), self.days, unknown, {}, self._path), whole, tell=not more
        )
        if stale and not more:
            log.info(f"  {self._name}: {name_days(stale)} lie outside the dates asked for, and stay as they were")
        behind = {"stale": name_days(stale), "kept": name_days({half // 2 for half in index.kept_stale})}
        return (
            facts
            | behind
            | {
                "made": digest(
                    index.made,
                    []
                    if index.made
                    else [self._settings, self._lookups, sorted(e.identity for e in index.files.values())],
                ),
                "book": index.model_dump_json(),
                "users": index.has_users,
            }
        )

    def _cleaning_with(self, own: CleaningCounts | None) -> CleaningCounts:
        """Enter the round's ledger, and return that of the whole table."""
        assert self.days
        index, monday, whole = self.index, self.days.timeline.monday, new_cleaning_counts(self.days.timeline)
        for half in self._halves:
            if own and 0 <= (row := half - 2 * self.days_read.timeline.monday) < len(own.by_half):
                index.measures[half] = own.by_half[row].tolist()
                if half % 2 == 0:
                    minutes = np.flatnonzero(gaps := own.intervals[row // 2])
                    index.intervals[half // 2] = dict(zip(minutes.tolist(), gaps[minutes].tolist(), strict=True))
        for half, measures in index.measures.items():
            if any(measures):
                whole.by_half[half - 2 * monday] = measures
        for day, counts in index.intervals.items():
            if counts:
                whole.intervals[day - monday, list(counts)] = list(counts.values())
        return whole


def _round_rows() -> int:
    return TASKS_PER_ROUND * input_rdd.ROWS_PER_TASK
