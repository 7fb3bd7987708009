"""Builds what the targets need and skips what is current, like make."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import date

from citytide.conf.dates import day_range
from citytide.conf.errors import CitytideError
from citytide.conf.load import ConfigLike, load_config
from citytide.conf.tables import STEPS
from citytide.containers import require_lasting_output
from citytide.jobs.context import Job, Request
from citytide.planning.builder import update_table
from citytide.planning.plan import REPORT, make_plan
from citytide.progress import log, progress
from citytide.storage.reading.masking import file_names_masked
from citytide.storage.store import Location
from citytide.trainer import train_stale
from citytide.training import METHODS, pinned
from citytide.training.tracking.stores import require_tracking


def run(
    config: ConfigLike,
    *targets: str,
    overrides: Iterable[str] = (),
    first_day: date | str | None = None,
    last_day: date | str | None = None,
    force: bool = False,
    tables_only: bool = False,
) -> Location:
    """Build tables, train methods and write the report; by default, all that the inputs allow.

    `config` is the path of a YAML file, or the same settings as a mapping. With `first_day` or `last_day`, those local
    dates are made again from the raw files, and the others stay as they are.
    `force` makes the targets again even if they are current. Returns the output folder.
    """
    job, dates = Job.of(load_config(config, overrides)), day_range(first_day, last_day)
    require_lasting_output(job.config)
    with file_names_masked(job.config):
        plan = make_plan(job.config, targets, tables_only)
    if any(name in METHODS for name in plan):
        require_tracking(job.config)
        job = replace(job, config=pinned(job.config))
    forced = set(targets or plan) if force else set()
    with file_names_masked(job.config), progress(), job.store.locked():
        for name in (name for name in plan if name in STEPS):
            update_table(replace(job, request=Request(dates, force=not forced.isdisjoint(STEPS[name].names))), name)
        fault = train_stale(job.config, job.store, [name for name in plan if name in METHODS], forced=forced)
        if REPORT in plan:  # also after a fault, for the methods that did train
            from citytide.report import write_report

            log.info(f"Report: {write_report(job.config, job.store)}")
        if fault:
            raise CitytideError(fault)
    return job.store.root
