"""Builds what the targets need and skips what is current, like make."""

import logging
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from citytide.conf.errors import CitytideError
from citytide.conf.load import ConfigLike, load_config
from citytide.jobs.context import Job
from citytide.plan import REPORT, fingerprint, is_current, make_plan, needs, recipe
from citytide.steps import STEPS
from citytide.storage.key import KEY_VARIABLE, key_fingerprint
from citytide.storage.reading.masking import file_names_masked
from citytide.storage.store import Manifest

log = logging.getLogger("citytide")


def run(config: ConfigLike, *targets: str, overrides: Iterable[str] = (), tables_only: bool = False) -> Path:
    """Build tables, train methods and write the report; by default, all that the inputs allow.

    `config` is the path of a YAML file, or the same settings as a mapping. Returns the output folder.
    """
    job = Job(load_config(config, overrides))
    with file_names_masked(job.config):
        plan = make_plan(job.config, targets, tables_only)
    with file_names_masked(job.config), progress(), job.store.locked():
        for name in plan:
            if name == REPORT:
                from citytide.report import write_report

                log.info(f"Report: {write_report(job.config)}")
                continue
            step = STEPS.get(name)
            title = " and ".join(step.tables) if step else name
            made_from = recipe(job.config, job.store, name, key_fingerprint(job.key) if step and step.keyed else None)
            if is_current(job.store, name, made_from):
                log.info(f"{title}: current")
            elif not step and (empty := [t for t in needs(job.config, name) if not job.store.committed(t).rows]):
                log.info(f"{title}: not trained, because {empty[0]} is empty")
            else:
                log.info(f"{title}: {'building' if step else 'training'}")
                started = time.monotonic()
                made = _build(job, name, made_from) if step else _train(job, name, fingerprint(made_from))
                log.info(f"  {made} in {time.monotonic() - started:.1f} s")
    return job.store.root


@contextmanager
def progress() -> Iterator[None]:
    """Show progress on stderr, unless the caller has set a level for the `citytide` logger."""
    if log.level != logging.NOTSET:
        yield
        return
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)
        log.propagate = True


def _build(job: Job, name: str, made_from: dict[str, Any]) -> str:
    with ExitStack() as stack:
        drafts = [stack.enter_context(job.store.drafting(table)) for table in STEPS[name].tables]
        with _errors_from_tasks():
            results = import_module(f"citytide.jobs.{name}").build(job, *drafts)
        for draft, built in zip(drafts, results, strict=True):
            files = built.files or draft.write_empty()
            job.store.commit(draft, Manifest(fingerprint(made_from), made_from, files, built.facts))
    return " and ".join(f"{sum(built.files.values()):,}" for built in results) + " rows"


@contextmanager
def _errors_from_tasks() -> Iterator[None]:
    """A task's error reaches the driver as text inside a Java exception."""
    try:
        yield
    except CitytideError:
        raise
    except Exception as error:
        found = re.search(
            r"^(?:citytide\.conf\.errors\.CitytideError|OSError): (.+(?:\n  \S.*)*)", str(error), re.MULTILINE
        )
        if found:
            raise CitytideError(found[1]) from None
        raise


def _train(job: Job, method: str, digest: str) -> str:
    """In a process of its own: torch and Spark share neither memory nor threads."""
    command = [sys.executable, "-P", "-m", "citytide.training", method, digest]
    environment = {name: value for name, value in os.environ.items() if name != KEY_VARIABLE}
    settings = job.config.model_dump_json().encode()
    done = subprocess.run(command, input=settings, stdout=subprocess.PIPE, env=environment, check=False)
    if done.returncode == 2:
        raise CitytideError(done.stdout.decode(errors="replace").strip())
    if done.returncode:
        raise CitytideError(f"Training {method} ended with status {done.returncode}. The tables are kept.")
    return "trained"
