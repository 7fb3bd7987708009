"""Which half days to make next, and from which files. These functions read nothing and change nothing."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from citytide.jobs.incremental.file_index import IndexStatus, half_begins, runs_of, spans_of
from citytide.udfs.time.timeline import ALWAYS, Spans

_LEAST_HALVES = 4  # in a round, however large they are


@dataclass(frozen=True)
class RoundPlan:
    """By default, nothing is to be done."""

    halves: range = range(0)
    replace_range: tuple[int, int] = (0, 0)  # the rows from the first instant up to the second are replaced
    read_spans: Spans = None  # the times of the records to use
    files: frozenset[str] = field(default_factory=frozenset)
    previous_day_missing: bool = False  # its files are gone, so the range's first midnight is judged without them
    follows_forgotten: bool = False  # the range begins with a forgotten day

    @property
    def is_whole(self) -> bool:
        return self.replace_range == ALWAYS


def due_halves(status: IndexStatus, dates: range | None, force: bool, done: Collection[int]) -> list[int]:
    """The stale ones, or with `dates` those of these days; `force` adds all that can be read.

    `done` has those that this run has made already. Some that are due may lack their files.
    """
    due, pending = set(status.stale), status.stamps.keys() - set(done)
    if dates:
        context = status.index.context_days
        near = range(2 * (dates.start - context) + 1, 2 * (dates.stop + context) - 1)
        due = {half for half in due if half // 2 in dates or (half in near and not status.has_changed(half))}
        due |= {h for h in pending if h // 2 in dates and (status.is_readable(h) or h // 2 in status.gone)}
    elif force:
        due |= set(filter(status.is_readable, pending))
    return sorted(due)


def left_as_they_are(status: IndexStatus, dates: range) -> dict[int, str]:
    """The stale half days outside `dates` that can never be made again, each with the stamp that it lacks."""
    return {h: status.stamps[h][0] for h in status.stale if h // 2 in status.gone and h // 2 not in dates}


def plan_round(status: IndexStatus, due: list[int], timezone: str, max_records: int) -> RoundPlan:
    """The first run of `due` half days, up to about `max_records`."""
    if not due:
        return RoundPlan()
    run = runs_of(due)[0]
    records = np.cumsum([status.records[half // 2] / 2 for half in run])
    first = run.start
    stop = min(run.stop, first + max(int(np.searchsorted(records, max_records, "right")), _LEAST_HALVES))
    for _ in range(2 * bool(status.index.context_days)):  # a stay that runs on may change the next day's
        stop += stop in status.stamps and not status.has_changed(stop) and status.is_readable(stop)
    days = {day for half in range(first, stop) for day in status.days_read(half)} & status.holding.keys()
    return RoundPlan(
        halves=range(first, stop),
        replace_range=(
            ALWAYS[0] if first == min(status.stamps) else half_begins(first, timezone),
            ALWAYS[1] if stop > max(status.stamps) else half_begins(stop, timezone),
        ),
        read_spans=spans_of(days, timezone),
        files=frozenset(key for day in days for key in status.holding[day] if key in status.listed),
        previous_day_missing=any(day < first // 2 and day in status.gone for day in status.days_read(first)),
        follows_forgotten=first % 2 == 0 and first // 2 in status.forgotten,
    )
