"""Brings one step's tables up to date, and commits them."""

import re
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module

from citytide.conf.errors import CitytideError
from citytide.conf.roles import DATED
from citytide.conf.tables import STEPS
from citytide.conf.tables.declaration import Step
from citytide.jobs.context import Built, Job
from citytide.planning.staleness import fingerprint, is_current, lineage
from citytide.progress import log
from citytide.storage.key import key_fingerprint
from citytide.storage.reading.listing import file_versions
from citytide.storage.store import Manifest


def update_table(job: Job, name: str) -> None:
    """A large input is taken in rounds of days. Each is committed, so a run that fails goes on from there."""
    step, request, started = STEPS[name], job.request, time.monotonic()
    made_from = lineage(job.config, job.store, name, key_fingerprint(job.key) if step.is_private else None)
    dated = step.dated_inputs(job.config)
    is_asked = request.force or (dated and (request.dates or request.withdrawn))
    current = not is_asked and is_current(job.config, job.store, name, made_from)
    log.info(f"{_listed(step.names)}: {'current' if current else 'building'}")
    for given in (made_from["inputs"][own] for own in dated):
        if not given["files"]:
            log.info(f"  {given['settings']['path']} holds no files now; its days are kept")
    if current:
        return
    job, made = replace(job, lineage=made_from), dict[str, set[int]]()
    _refuse_losing_days(job, name)
    if step.is_private:
        _start_spark(
            job, step.module, "holidays", *["citytide.udfs.geo.footprints"] * ("towers" in made_from["inputs"])
        )
    while True:
        results = _round(replace(job, made=made), step)
        if not any(progress.has_more for progress in results[0].progress):
            break
        made = {own.input: {*made.get(own.input, ()), *own.made} for own in results[0].progress}
    rows = _listed([f"{sum(built.files.values()):,}" for built in results])
    log.info(f"  {rows} rows in {time.monotonic() - started:.1f} s")


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def _round(job: Job, step: Step) -> tuple[Built, ...]:
    with ExitStack() as stack:
        drafts = [stack.enter_context(job.store.drafting(table)) for table in step.names]
        with _errors_from_tasks():
            results = import_module(step.module).build(replace(job, cleanup=stack), *drafts)
        # Only an `InputUpdate` keeps the days of files that are gone.
        assert {progress.input for progress in results[0].progress} == set(step.dated_inputs(job.config))
        is_partial = any(progress.has_stale or progress.has_more for progress in results[0].progress)
        for table, draft, built in zip(step.tables, drafts, results, strict=True):
            assert type(built.metadata) is table.metadata
            content = _content_hash(job, built) if step.dated_inputs(job.config) else ""
            made_from = f"part of {content}" if is_partial else fingerprint(job.lineage)
            files, metadata = built.files or draft.write_empty(), built.metadata.model_dump(mode="json")
            before = job.store.manifest(table.name)
            forced = uuid.uuid4().hex if job.request.force else before.forced if before else ""
            job.store.commit(draft, Manifest(made_from, job.lineage, files, metadata, content=content, forced=forced))
    return results


def _content_hash(job: Job, built: Built) -> str:
    """The metadata says what each day was made from, so raw files that go, or are moved, change nothing downstream."""
    return job.stamp(built.metadata.content(), job.lineage["settings"], job.lineage["tables"], job.lineage["key"])


def _refuse_losing_days(job: Job, table: str) -> None:
    """An input's rows start afresh if it leaves the configuration, or its table has lost a file."""
    manifest = job.store.manifest(table)
    for name, given in manifest.lineage["inputs"].items() if manifest else ():
        path, is_given = given["settings"].get("path"), name in job.lineage["inputs"]
        if name not in DATED or not path or (is_given and job.can_build_on(table)):
            continue
        from citytide.jobs.incremental.file_index import indexes_of, name_days

        index, there = indexes_of(job.store, table)[name], file_versions(path, missing_ok=True).keys()
        if gone := (given["files"].keys() - index.repeats.keys() - index.withdrawn.keys() | index.files.keys()) - there:
            days = name_days({day for key in gone & index.files.keys() for day in index.files[key].days}) or "rows"
            state = "has lost or damaged files" if is_given else f"holds the days of {name}"
            raise CitytideError(
                f"{job.store.folder(table)} {state}, "
                f"and making it again would lose {days}, whose raw files are gone from {path}. Restore those or the "
                "table, choose another `output`, or delete that folder to give the days up."
            )


def _start_spark(job: Job, *modules: str) -> None:
    """The JVM takes seconds to start, which is time enough to import what the job needs."""
    import_module("citytide.jobs.spark.session")  # first, so that two threads never import one module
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
        if "No space left on device" in str(error):
            raise CitytideError(
                "Spark's own disk is full. Free some, or set SPARK_LOCAL_DIRS, and run again."
            ) from None
        raise
