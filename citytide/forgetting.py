"""Drops dates or people from an output."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Any

from citytide.conf.dates import day_range
from citytide.conf.errors import CitytideError
from citytide.conf.load import ConfigLike, load_config
from citytide.conf.tables import STEPS
from citytide.jobs.context import Job
from citytide.jobs.incremental.file_index import indexes_of, name_days
from citytide.jobs.known_users import known_users
from citytide.outputs import pseudonyms
from citytide.planning.builder import update_table
from citytide.planning.plan import make_plan, unmet_requirement
from citytide.progress import log, progress
from citytide.storage.privacy.forgotten import Forgotten
from citytide.storage.reading.id_lists import read_ids
from citytide.storage.reading.masking import file_names_masked
from citytide.udfs.time.timeline import EPOCH

_PLAUSIBLE = range((date(1989, 12, 31) - EPOCH).days, (date(2100, 1, 2) - EPOCH).days)  # other records are set aside


def forget(
    config: ConfigLike,
    people: Iterable[Any] | Path = (),
    *,
    first_day: date | str | None = None,
    last_day: date | str | None = None,
    undo: bool = False,
    overrides: Iterable[str] = (),
) -> None:
    """Drop these people, by their raw ids, and these local dates from every table, and keep them out of later runs.

    `people` may be the Path of a file of ids. If none of them is in the tables, nothing is forgotten, and it raises.
    Earlier versions of the tables are deleted at once. The next `run` trains the methods again.
    """
    job, dates = Job.of(load_config(config, overrides)), day_range(first_day, last_day)
    where = f" in {people}" if isinstance(people, Path) else ""
    if isinstance(people, Path):
        people = read_ids(job.config, str(people))
    people = [people] if isinstance(people, str | int) else list(people)
    if not (dates or people):
        raise CitytideError("Say what to forget: --from and --to for dates, or --people for a file of ids.")
    if undo and people:
        raise CitytideError("Only dates can be let back in. To have these people again, choose another `output`.")
    store = job.store
    built = [table for table in STEPS if store.manifest(table)]
    if not built:
        raise CitytideError(f"{store.root} holds no tables, so there is nothing to forget. Check `output`.")
    if stranded := [table for table in built if STEPS[table].is_private and unmet_requirement(job.config, table)]:
        raise CitytideError(f"{store.folder(stranded[0])} was made from an input that is not configured. Add it again.")
    with file_names_masked(job.config), progress(), store.locked():
        before = Forgotten.of(store)
        users = set(pseudonyms(job.config.output, people).tolist()) if people else set()
        if users:
            log.info(_matched(job, users, set(before.people), where))
        days = set[int]()
        if dates:
            # An open end stops at the last day that was read, or it would shut out the days to come.
            stop = dates.stop if last_day or undo else max(_days_read(job, built), default=0) + 1
            days = set(range(max(dates.start, _PLAUSIBLE.start), min(stop, _PLAUSIBLE.stop)))
            named = name_days(days) if first_day else f"every date up to {last_day}"
            log.info(f"{'Letting back in' if undo else 'Forgetting'}: {named or 'no date, since none is that late'}")
        dropped = set(before.days) - days if undo else set(before.days) | days
        Forgotten(sorted(users.union(before.people)), sorted(dropped)).save(store)
        for table in make_plan(
            job.config, [t for t in built if not unmet_requirement(job.config, t)], tables_only=True
        ):
            update_table(job, table)
        for table in built:
            store.purge(table)


def _matched(job: Job, users: set[int], earlier: set[int], where: str) -> str:
    found = known_users(job, sorted(users))
    again = (users & earlier) - found
    if not (found or again):
        raise CitytideError(
            f"None of the {len(users):,} ids{where} matches anyone in {job.store.root}, so nothing was forgotten. "
            "Write them as the records do, in the first column or in one named `user`."
        )
    others = len(users) - len(found) - len(again)
    return (
        f"Forgetting: {len(found):,} of {len(users):,} ids matched"
        + f"; {len(again):,} had been forgotten before" * bool(again)
        + f"; {others:,} matched nobody, and will be kept out too" * bool(others)
    )


def _days_read(job: Job, tables: list[str]) -> set[int]:
    indexes = (index for table in tables for index in indexes_of(job.store, table).values())
    return {half // 2 for index in indexes for half, stamp in index.made.items() if stamp[0]}
