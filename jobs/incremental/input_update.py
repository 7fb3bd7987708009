"""One round of bringing a table up to date with a dated input: which half days to make again, from which files."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np

from citytide.conf.errors import CitytideError
from citytide.jobs.context import Job
from citytide.jobs.incremental.file_index import Book, Contents, Pages, half_begins, name_days, runs_of
from citytide.jobs.inputs import input_rdd as feeds
from citytide.jobs.inputs.input_rdd import Feed, open_feed
from citytide.jobs.inputs.input_stats import Survey, Surveyor, days_of
from citytide.jobs.inputs.quality_counts import account
from citytide.jobs.shared.local_days import LocalDays
from citytide.storage.digests import digest
from citytide.storage.reading import Batch
from citytide.storage.reading.listing import file_versions
from citytide.udfs.columns import NO_TIME, filled
from citytide.udfs.records.cleaning import Ledger, new_ledger
from citytide.udfs.records.record_counts import FAULTS, QUARTER_S, Counts, Tally
from citytide.udfs.time.timeline import ALWAYS, EPOCH, Spans, local_days, midnight

log = logging.getLogger(__name__)

# Bounds the shuffle's disk, each task's memory and what a failure loses, however many days there are.
TASKS_PER_ROUND = 2048
_TIME_ROLES = ("time", "start", "end")


class Renewal:
    """Call `plan`, then `absorb` with the survey of its feed, if it gave one, and then `facts`."""

    def __init__(self, job: Job, table: str, name: str, settings: Any, lookups: Any = None) -> None:
        self._job, self._table, self._name, self._zone = job, table, name, job.config.timezone
        given = job.recipe["inputs"][name]
        self._path, self._listed = given["settings"].get("path", ""), given["files"]
        self._reading = digest(given["settings"] | {"path": None}, self._zone)
        self._settings, self._lookups = digest(self._reading, settings), digest(lookups)
        self._forgotten = set(job.forgotten.days)
        self.earlier = job.earlier_facts(table)
        self._before = self.earlier.get("inputs", {}).get(name, {})
        self.book = Book.model_validate_json(self._before.get("book", "{}"))
        self.cuts = 0, 0  # the rows from the first instant up to the second are replaced
        self.wanted: Spans = None  # the times of the records to use
        self.is_blind = self.follows_forgotten = False  # about the first cut
        self._halves = range(0)
        self._unplanned = False  # a first reading of all the files, which shows what days there are
        self._survey: Survey | None = None
        self.days: LocalDays | None = None

    @property
    def is_whole(self) -> bool:
        return self.cuts == ALWAYS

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
        since, until = max(self.cuts[0], self.days.span[0]), min(self.cuts[1], self.days.span[1] + 1)
        spans = ((max(first, since), min(end, until)) for first, end in self.wanted or [ALWAYS])
        return [(first, end) for first, end in spans if first < end]

    def plan(self, reach: Callable[[frozenset[str]], int] = lambda roles: 0) -> Feed | None:
        """The files to read, if any. `reach(roles)` is the days on each side of a midnight that a row depends on."""
        job, book = self._job, self.book
        if book.path and book.path != self._path:  # what still lies at the old path was left out on purpose
            for key in file_versions(book.path, missing_ok=True).keys() - self._listed.keys():
                book.files.pop(key, None)
        book.path = self._path
        had_files, feed = bool(book.files), self._open()
        book.drop_days(self._forgotten, self._listed)
        unread = book.unread(self._listed, self._reading)
        if had_files and not (book.files or book.made or feed):  # the last file without times was withdrawn
            self.cuts = ALWAYS
        if feed:
            book.reach, book.has_users = reach(feed.roles), "user" in feed.roles
            is_first = not (
                book.files.keys() - unread or job.dates or self._forgotten or book.has_rewritten(self._listed)
            )
            if feed.roles.isdisjoint(_TIME_ROLES):
                self.book = Book(path=self._path, has_users=book.has_users, withdrawn=book.withdrawn)
            if feed.roles.isdisjoint(_TIME_ROLES) or (is_first and feed.rows <= _round_rows()):
                self.cuts, self._unplanned = ALWAYS, True
                return feed
            if unread:
                self._enter(self._count_days(feed.only(unread)), unread)
        pages = self._pages()
        if job.dates:
            left_out = [half for half in pages.stale if half // 2 in pages.gone and half // 2 not in job.dates]
            book.excused |= {half: pages.stamps[half][0] for half in left_out}
        if not (todo := self._todo(pages)):
            return None
        self._choose(pages, runs_of(todo)[0])
        read = {day for half in self._halves for day in pages.days_read(half)} & pages.holding.keys()
        self.wanted = [(midnight(run.start, self._zone), midnight(run.stop, self._zone)) for run in runs_of(read)]
        keys = {key for day in read for key in pages.holding[day] if key in self._listed}
        if not self.is_whole:
            log.info(
                f"  {self._name}: making {name_days({half // 2 for half in self._halves})} from {len(keys):,} files"
            )
        if self.is_blind:
            log.info("  The files of the day before are gone, so what crosses that midnight is judged without them.")
        return feed.only(keys) if feed and keys else None

    def _open(self) -> Feed | None:
        """Files that are withdrawn, or that repeat another, are from here on as if they had never been there."""
        book = self.book
        book.withdraw(self._job.withdrawn, self._listed)
        feed = open_feed(self._job, self._name, book.withdrawn) if self._listed.keys() - book.withdrawn else None
        repeats = feed.repeats if feed else {}
        book.settle_repeats(repeats, self._listed)
        left_out = repeats.keys() | book.withdrawn.keys()
        self._listed = {key: own for key, own in self._listed.items() if key not in left_out}
        return feed

    def _pages(self) -> Pages:
        return Pages(self.book, self._listed, self._forgotten, self._settings, self._lookups)

    def _enter(self, found: dict[str, Contents], keys: Iterable[str]) -> None:
        before = set(self.book.files)
        self.book.enter({key: found.get(key, Contents()) for key in keys}, self._listed, self._reading)
        if days := {
            day for key in self.book.files.keys() - before - self._listed.keys() for day in self.book.files[key].days
        }:
            log.info(f"  {self._name}: a file was overwritten with later days; {name_days(days)} are kept")

    def _count_days(self, feed: Feed) -> dict[str, Contents]:
        role = next(role for role in _TIME_ROLES if role in feed.roles)

        def count(_: int, batches: Iterator[Batch], tally: Tally) -> Iterator[None]:
            for batch in batches:
                tally.screen(np.zeros(len(batch.rows), np.uint8), filled(batch.rows[role], NO_TIME))
                yield None

        surveyor = Surveyor(self._job, feed)
        surveyor.map(count).count()
        daily = self._pages().records.values()
        surveyor.require_readable(sum(daily) // max(len(daily), 1))  # a late file may be a handful of rows
        return surveyor.files

    def _todo(self, pages: Pages) -> list[int]:
        stale, dates = pages.stale, self._job.dates
        if dates:
            near = range(2 * (dates.start - self.book.reach) + 1, 2 * (dates.stop + self.book.reach) - 1)
            asked = {half for half in pages.stamps if half // 2 in dates} - self._job.redone[self._name]
            forced = {half for half in asked if pages.is_readable(half) or half // 2 in pages.gone}
            stale = sorted(forced | {h for h in stale if h // 2 in dates or (h in near and not pages.has_changed(h))})
        if lost := {half // 2 for half in stale} & pages.gone:
            raise CitytideError(
                f"{self._path}: raw files of {name_days(lost)} are gone, and {self._table} cannot be made again "
                f"without them. Restore the files, keep those days as they are with --from "
                f"{EPOCH + timedelta(max(lost) + 1)}, or drop them with `citytide forget`. If a file was deleted "
                "because it was wrong, take it out with: citytide withdraw CITY.yaml FILE"
            )
        return stale

    def _choose(self, pages: Pages, halves: range) -> None:
        rows = np.cumsum([pages.records[half // 2] / 2 for half in halves])
        stop = min(halves.stop, halves.start + max(int(np.searchsorted(rows, _round_rows(), "right")), 4))
        # A stay that runs on may change the next ones, but no further than a day.
        for following in (stop, stop + 1) if self.book.reach else ():
            if following != stop or following not in pages.stamps or pages.has_changed(following):
                break
            stop += pages.is_readable(following)
        self._halves, first = range(halves.start, stop), halves.start
        self.cuts = (
            ALWAYS[0] if first == min(pages.stamps) else half_begins(first, self._zone),
            ALWAYS[1] if stop > max(pages.stamps) else half_begins(stop, self._zone),
        )
        self.is_blind = not pages.gone.isdisjoint(day for day in pages.days_read(first) if day < first // 2)
        self.follows_forgotten = first % 2 == 0 and first // 2 in self._forgotten

    def absorb(self, survey: Survey | None) -> LocalDays | None:
        """Enter the round's counts. Returns the days of the whole table."""
        book, self._survey = self.book, survey
        if survey:
            self._enter(survey.files, self._listed if self._unplanned else survey.files)
        pages = self._pages()
        if self._unplanned:
            self._halves = range(min(pages.stamps, default=0), max(pages.stamps, default=-1) + 1)
        since, until = self.cuts
        book.quarters = {q: row for q, row in book.quarters.items() if not since <= q * QUARTER_S < until}
        if survey:
            counts = survey.counts
            instants = counts.quarters * QUARTER_S
            own = (
                np.isin(local_days(instants, self._zone), list(pages.holding))
                & (instants >= since)
                & (instants < until)
            )
            rows = np.column_stack((counts.records, counts.volume))[own]
            book.quarters |= dict(zip(counts.quarters[own].tolist(), rows.tolist(), strict=True))
        book.made |= {half: pages.stamps[half] for half in self._halves}
        self._job.redone[self._name].update(self._halves)
        self.days = days_of(self._job.config, self._name, self._path, self._counts(pages, strays=False))
        return self.days

    def _counts(self, pages: Pages, strays: bool = True) -> Counts:
        undated = np.sum(
            [[0] * (len(FAULTS) + 1), *filter(None, (e.undated for e in self.book.files.values()))], axis=0
        )
        rows = {0: [*undated[:-1], 0], **self.book.quarters}
        for day in pages.records.keys() - pages.holding.keys() if strays else ():
            rows[midnight(day, self._zone) // QUARTER_S] = [pages.records[day], *[0] * len(FAULTS)]
        quarters = np.array(sorted(rows))
        table = np.array([rows[quarter] for quarter in quarters.tolist()], float)
        empty = Tally().counts()
        records = table[:, :-1].astype(np.int64)
        return replace(empty, quarters=quarters, records=records, volume=table[:, -1], malformed=int(undated[-1]))

    def facts(self, ledger: Ledger | None = None) -> dict[str, Any]:
        """The input's facts for the manifest. Also notes on the job whether days are left to make."""
        book, pages, job = self.book, self._pages(), self._job
        for half in self._halves:
            book.measures.pop(half, None)
            book.excused.pop(half, None)
            if half % 2 == 0:
                book.intervals.pop(half // 2, None)
        whole = self._ledger_with(ledger) if self.days else None
        more = bool(self._todo(pages))
        job.unfinished |= more
        job.outdated |= bool(stale := {half // 2 for half in pages.stale})
        unknown = self._survey.unknown_ids if self._survey else self._before.get("unknown_ids", {})
        facts = account(
            job, Survey(self._name, self._counts(pages), self.days, unknown, {}, self._path), whole, tell=not more
        )
        if stale and not more:
            log.info(f"  {self._name}: {name_days(stale)} lie outside the dates asked for, and stay as they were")
        behind = {"stale": name_days(stale), "kept": name_days({half // 2 for half in book.excused})}
        return (
            facts
            | behind
            | {
                "made": digest(
                    book.made,
                    []
                    if book.made
                    else [self._settings, self._lookups, sorted(e.identity for e in book.files.values())],
                ),
                "book": book.model_dump_json(),
                "users": book.has_users,
            }
        )

    def _ledger_with(self, own: Ledger | None) -> Ledger:
        """Enter the round's ledger, and return that of the whole table."""
        assert self.days
        book, monday, whole = self.book, self.days.timeline.monday, new_ledger(self.days.timeline)
        for half in self._halves:
            if own and 0 <= (row := half - 2 * self.days_read.timeline.monday) < len(own.by_half):
                book.measures[half] = own.by_half[row].tolist()
                if half % 2 == 0:
                    minutes = np.flatnonzero(gaps := own.intervals[row // 2])
                    book.intervals[half // 2] = dict(zip(minutes.tolist(), gaps[minutes].tolist(), strict=True))
        for half, measures in book.measures.items():
            if any(measures):
                whole.by_half[half - 2 * monday] = measures
        for day, counts in book.intervals.items():
            if counts:
                whole.intervals[day - monday, list(counts)] = list(counts.values())
        return whole


def _round_rows() -> int:
    return TASKS_PER_ROUND * feeds.ROWS_PER_TASK
