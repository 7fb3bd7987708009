"""Builds what the targets need and skips what is current, like make."""

import re
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path

from citytide.conf.errors import CitytideError
from citytide.conf.load import ConfigLike, load_config
from citytide.jobs.context import Job
from citytide.plan import REPORT, fingerprint, is_current, make_plan, recipe
from citytide.progress import log, progress
from citytide.steps import STEPS
from citytide.storage.key import key_fingerprint
from citytide.storage.reading.masking import file_names_masked
from citytide.storage.store import Manifest
from citytide.trainer import train_stale
from citytide.training import METHODS


def run(config: ConfigLike, *targets: str, overrides: Iterable[str] = (), tables_only: bool = False) -> Path:
    """Build tables, train methods and write the report; by default, all that the inputs allow.

    `config` is the path of a YAML file, or the same settings as a mapping. Returns the output folder.
    """
    job = Job(load_config(config, overrides))
    with file_names_masked(job.config):
        plan = make_plan(job.config, targets, tables_only)
    with file_names_masked(job.config), progress(), job.store.locked():
        for name in (name for name in plan if name in STEPS):
            _update_table(job, name)
        fault = train_stale(job.config, job.store, [name for name in plan if name in METHODS])
        if REPORT in plan:  # also after a fault, for the methods that did train
            from citytide.report import write_report

            log.info(f"Report: {write_report(job.config)}")
        if fault:
            raise CitytideError(fault)
    return job.store.root


def _update_table(job: Job, name: str) -> None:
    step, started = STEPS[name], time.monotonic()
    made_from = recipe(job.config, job.store, name, key_fingerprint(job.key) if step.keyed else None)
    current = is_current(job.store, name, made_from)
    log.info(f"{' and '.join(step.tables)}: {'current' if current else 'building'}")
    if current:
        return
    if step.keyed:
        _start_spark(job, f"citytide.jobs.{name}", "holidays")
    with ExitStack() as stack:
        job.cleanup = stack
        drafts = [stack.enter_context(job.store.drafting(table)) for table in step.tables]
        with _errors_from_tasks():
            results = import_module(f"citytide.jobs.{name}").build(job, *drafts)
        for draft, built in zip(drafts, results, strict=True):
            files = built.files or draft.write_empty()
            job.store.commit(draft, Manifest(fingerprint(made_from), made_from, files, built.facts))
    rows = " and ".join(f"{sum(built.files.values()):,}" for built in results)
    log.info(f"  {rows} rows in {time.monotonic() - started:.1f} s")


def _start_spark(job: Job, *modules: str) -> None:
    """The JVM takes seconds to start, which is time enough to import what the job needs."""
    import_module("citytide.jobs.session")  # first, so that two threads never import one module
    with ThreadPoolExecutor(1) as pool:
        imports = pool.map(import_module, modules)
        job.context  # noqa: B018
        list(imports)


@contextmanager
def _errors_from_tasks() -> Iterator[None]:
    """A task's error reaches the driver as text inside a Java exception."""
    try:
        yield
    except CitytideError:
        raise
    except Exception as error:
        found = re.search(
            r"^(?:citytide\.conf\.errors\.CitytideError|\w+Error(?=: \[Errno)|OSError): (.+(?:\n  \S.*)*)",
            str(error),
            re.MULTILINE,
        )
        if found:
            raise CitytideError(found[1]) from None
        raise
