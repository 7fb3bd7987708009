"""Takes wrong raw files back out of an output."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from citytide.conf.errors import CitytideError
from citytide.conf.load import ConfigLike, load_config
from citytide.conf.roles import DATED
from citytide.conf.tables import STEPS
from citytide.jobs.context import Job, Request
from citytide.jobs.incremental.file_index import indexes_of
from citytide.planning.builder import update_table
from citytide.planning.plan import make_plan, unmet_requirement
from citytide.progress import log, progress
from citytide.storage.reading.listing import file_key, file_versions
from citytide.storage.reading.masking import file_names_masked


def withdraw(config: ConfigLike, *files: str | Path, overrides: Iterable[str] = ()) -> None:
    """Take the records of these raw files out of every table, whether the files are still there or not.

    Their days are made again from the other files. One that is still there stays out until it changes.
    """
    job, withdrawn = Job.of(load_config(config, overrides)), frozenset[str]()
    with file_names_masked(job.config), progress(), job.store.locked():
        built = [table for table in STEPS if job.store.manifest(table) and not unmet_requirement(job.config, table)]
        known = {key for table in built for index in indexes_of(job.store, table).values() for key in index.paths}
        for given in filter(None, map(job.config.input, DATED)):
            known |= file_versions(given.path, missing_ok=True).keys() if given.path else set()
        for file in files:
            if not (keys := known & set(map(file_key, _spellings(str(file))))):
                raise CitytideError(
                    f"{file} is not a file of signalling, taxis, trips, flows or presence, "
                    "and none was read from there. "
                    "Give its path as it was when it was read."
                )
            withdrawn |= keys
        if not (withdrawn and built):
            raise CitytideError(f"{job.store.root} holds no tables, or no file was named, so nothing was withdrawn.")
        log.info(f"Withdrawing {len(files):,} file{'s' * (len(files) > 1)}")
        for table in make_plan(job.config, built, tables_only=True):
            update_table(replace(job, request=Request(withdrawn=withdrawn)), table)


def _spellings(file: str) -> list[str]:
    """An input's own path is resolved, and the links within it are not."""
    if "://" in file.removeprefix("file://"):
        return [file]
    path = Path(file.removeprefix("file://")).expanduser().absolute()
    return [str(parent.resolve() / path.relative_to(parent)) for parent in (path, *path.parents)]
