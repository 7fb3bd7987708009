"""Drops dates or people from an output."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Any

from citytide.builder import update_table
from citytide.conf.dates import day_range
from citytide.conf.errors import CitytideError
from citytide.conf.load import ConfigLike, load_config
from citytide.jobs.context import Job
from citytide.jobs.daybook import Book, name_days
from citytide.outputs import pseudonyms
from citytide.plan import make_plan, obstacle
from citytide.progress import log, progress
from citytide.steps import STEPS
from citytide.storage.forgotten import Forgotten
from citytide.storage.reading.masking import file_names_masked


def forget(
    config: ConfigLike,
    people: Iterable[Any] = (),
    *,
    first_day: date | str | None = None,
    last_day: date | str | None = None,
    undo: bool = False,
    overrides: Iterable[str] = (),
) -> None:
    """Drop these people, by their raw ids, and these local dates from every table, and keep them out of later runs.

    Earlier versions of the tables are deleted at once. The next `run` trains the methods again.
    """
    job, dates, people = Job(load_config(config, overrides)), day_range(first_day, last_day), list(people)
    if not (dates or people):
        raise CitytideError("Say what to forget: --from and --to for dates, or --people for a file of ids.")
    if undo and people:
        raise CitytideError("Only dates can be let back in. To have these people again, choose another `output`.")
    store = job.store
    built = [table for table in STEPS if store.manifest(table)]
    if not built:
        raise CitytideError(f"{store.root} holds no tables, so there is nothing to forget. Check `output`.")
    if stranded := [table for table in built if STEPS[table].keyed and obstacle(job.config, table)]:
        raise CitytideError(f"{store.folder(stranded[0])} was made from an input that is not configured. Add it again.")
    with file_names_masked(job.config), progress(), store.locked():
        before = Forgotten.of(store)
        users = set(pseudonyms(job.config.output, people).tolist()) if people else set()
        days = {day for day in (before.days if undo else _days_read(job, built)) if dates and day in dates}
        dropped = set(before.days) - days if undo else set(before.days) | days
        Forgotten(sorted(users.union(before.people)), sorted(dropped)).save(store)
        log.info(
            f"{'Letting back in' if undo else 'Forgetting'}: {len(users):,} ids, and {name_days(days) or 'no date'}"
        )
        for table in make_plan(job.config, [t for t in built if not obstacle(job.config, t)], tables_only=True):
            update_table(job, table)
        for table in built:
            store.purge(table)


def _days_read(job: Job, tables: list[str]) -> set[int]:
    """Only these are forgotten, so that an open end doesn't shut out the days to come."""
    facts = (own for table in tables for own in job.store.committed(table).facts.get("inputs", {}).values())
    books = (Book.model_validate_json(own["book"]) for own in facts if "book" in own)
    return {day for book in books for entry in book.files.values() for day in entry.days}


def ids_in(path: Path) -> list[str]:
    try:
        return [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError:
        raise CitytideError(f"{path} is not UTF-8 text. Save it as that, with one id on each line.") from None
