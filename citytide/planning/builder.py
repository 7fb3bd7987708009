"""Brings one step's tables up to date, and commits them."""

import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib import import_module

from citytide.conf.errors import CitytideError
from citytide.jobs.context import Built, Job
from citytide.planning.plan import fingerprint, is_current, lineage
from citytide.planning.steps import DATED, STEPS
from citytide.progress import log
from citytide.storage.digests import digest
from citytide.storage.key import key_fingerprint
from citytide.storage.reading.listing import file_versions
from citytide.storage.store import Manifest

_BOOKKEEPING = ("round", "groups", "parts", "stale", "kept", "unknown_ids", "book")


def update_table(job: Job, name: str) -> None:
    """A large input is taken in rounds of days. Each is committed, so a run that fails goes on from there."""
    step, started = STEPS[name], time.monotonic()
    job.lineage = lineage(job.config, job.store, name, key_fingerprint(job.key) if step.keyed else None)
    dated = step.dated_inputs(job.config)
    current = is_current(job.config, job.store, name, job.lineage) and not ((job.dates or job.withdrawn) and dated)
    log.info(f"{' and '.join(step.tables)}: {'current' if current else 'building'}")
    for role in (role for role in dated if not job.lineage["inputs"][role]["files"]):
        log.info(f"  {job.lineage['inputs'][role]['settings']['path']} holds no files now; its days are kept")
    if current:
        return
    _refuse_losing_days(job, name)
    if step.keyed:
        _start_spark(job, f"citytide.jobs.tables.{name}", "holidays")
    results = _round(job, name)
    while job.unfinished:
        results = _round(job, name)
    rows = " and ".join(f"{sum(built.files.values()):,}" for built in results)
    log.info(f"  {rows} rows in {time.monotonic() - started:.1f} s")


def _round(job: Job, name: str) -> tuple[Built, ...]:
    step, job.unfinished, job.outdated = STEPS[name], False, False
    with ExitStack() as stack:
        job.cleanup = stack
        drafts = [stack.enter_context(job.store.drafting(table)) for table in step.tables]
        with _errors_from_tasks():
            results = import_module(f"citytide.jobs.tables.{name}").build(job, *drafts)
        for draft, built in zip(drafts, results, strict=True):
            content = _content(job, built) if step.dated_inputs(job.config) else ""
            made_from = f"part of {content}" if job.outdated else fingerprint(job.lineage)
            files = built.files or draft.write_empty()
            job.store.commit(draft, Manifest(made_from, job.lineage, files, built.facts, content=content))
    return results


def _content(job: Job, built: Built) -> str:
    """The facts say what each day was made from, so raw files that go, or are moved, change nothing downstream."""

    def telling(facts: dict) -> dict:
        return {k: telling(v) if isinstance(v, dict) else v for k, v in facts.items() if k not in _BOOKKEEPING}

    return digest(telling(built.facts), job.lineage["settings"], job.lineage["tables"], job.lineage["key"])


def _refuse_losing_days(job: Job, table: str) -> None:
    """An input's rows start afresh if it leaves the configuration, or its table is in format 1 or has lost a file."""
    manifest = job.store.manifest(table)
    for role, given in manifest.lineage["inputs"].items() if manifest else ():
        if not (manifest and role in DATED and (path := given["settings"].get("path"))):
            continue
        if role in job.lineage["inputs"] and job.earlier_facts(table):
            continue
        from citytide.jobs.incremental.file_index import InputIndex

        index = InputIndex.model_validate_json(manifest.facts["inputs"][role].get("book", "{}"))
        if (given["files"].keys() | index.files.keys()) - file_versions(path, missing_ok=True).keys():
            cause = "is in format 1" if manifest.format_version == 1 else "has lost or damaged files"
            raise CitytideError(
                f"{job.store.folder(table)} {cause if role in job.recipe['inputs'] else f'holds the days of {role}'}, "
                f"and making it again would lose days whose raw files are gone from {path}. Restore those, choose "
                "another `output`, or delete that folder to give the days up."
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
