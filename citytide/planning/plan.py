"""Which tables and methods the targets need, in what order, and whether each is current."""

import json
import uuid
from collections.abc import Sequence
from typing import Any

from citytide.conf.base import unknown_name
from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.conf.tables import FORMAT_VERSION
from citytide.planning.steps import DATED, STEPS
from citytide.storage.digests import digest
from citytide.storage.features.untimed import has_untimed_trips
from citytide.storage.privacy.forgotten import Forgotten
from citytide.storage.reading.listing import file_versions
from citytide.storage.results import read_summary, stored_fingerprint
from citytide.storage.store import Store
from citytide.training import METHODS
from citytide.training.tracking.stores import has_lost_store

REPORT = "report"


def needs(config: Config, name: str) -> list[str]:
    return list(STEPS[name].needs(config) if name in STEPS else METHODS[name].tables(config))


def unmet_requirement(config: Config, name: str) -> str | None:
    """Why the inputs don't allow this table or method."""
    if name in METHODS:
        reason = METHODS[name].missing(config)
    else:
        reason = f"it needs {lacking}" if (lacking := STEPS[name].missing(config)) else None
    by_hour = name == "visits" or (name == "flows" and not config.inputs.flows)
    if not reason and by_hour and has_untimed_trips(config):
        reason = "it needs trips with a `start` or `end`"
    return reason or next(filter(None, (unmet_requirement(config, table) for table in needs(config, name))), None)


def make_plan(config: Config, targets: Sequence[str], tables_only: bool = False) -> list[str]:
    """Tables, then methods, then the report. With no targets: all that the inputs allow."""
    known = [*STEPS, *METHODS, REPORT]
    for target in targets:
        if target not in known:
            raise CitytideError(unknown_name("target", target, known))
        if target != REPORT and (reason := unmet_requirement(config, target)):
            raise CitytideError(f"Cannot build {target}: {reason} among the `inputs`.")
    if not targets:
        targets = [name for name in known[:-1] if not unmet_requirement(config, name)]
        if not targets:
            raise CitytideError("Nothing to build: `inputs` needs signalling, taxis, trips or flows.")
        targets.append(REPORT)
    order: dict[str, None] = {}

    def visit(name: str) -> None:
        for table in needs(config, name):
            visit(table)
        order[STEPS[name].tables[0] if name in STEPS else name] = None

    for target in sorted(set(targets) - {REPORT}, key=known.index):
        visit(target)
    if REPORT in targets and "regions" in order and not unmet_requirement(config, "support"):
        visit("support")  # without it, the report may say nothing about a region
    tables = [name for name in order if name in STEPS]
    if tables_only:
        return tables
    return [*tables, *(name for name in order if name in METHODS), *([REPORT] if REPORT in targets else [])]


def lineage(config: Config, store: Store, name: str, key_fingerprint: str | None = None) -> dict[str, Any]:
    """All that the table or method would be made from now."""
    step = STEPS.get(name)
    inputs = {}
    for role in step.inputs(config) if step else ():
        if given := config.input(role):
            # A catalog doesn't say when a table last changed, so what is made from one is never current.
            may_be_gone = role in DATED and was_read_from(store, name, role, given.path)
            files = file_versions(given.path, may_be_gone, role in DATED) if given.path else {"": [uuid.uuid4().int]}
            inputs[role] = {"settings": given.model_dump(mode="json", exclude_defaults=True), "files": files}
    made_from = {
        "format_version": FORMAT_VERSION,
        "settings": config.model_dump(mode="json", include=set((step or METHODS[name]).settings)),
        "inputs": inputs,
        "tables": {table: (m := store.manifest(table)) and m.content_hash for table in needs(config, name)},
        "key": key_fingerprint,
        **({} if step else METHODS[name].model_used(config)),
    }
    if (version := (step or METHODS[name]).version) > 1:
        made_from["version"] = version
    if step and step.dated_inputs(config):
        made_from["forgotten"] = digest(vars(Forgotten.of(store)))
    return json.loads(json.dumps(made_from))


def was_read_from(store: Store, table: str, role: str, path: str | None) -> bool:
    manifest = store.manifest(table)
    return bool(manifest and manifest.lineage["inputs"].get(role, {}).get("settings", {}).get("path") == path)


def fingerprint(made_from: dict[str, Any]) -> str:
    return digest(made_from)


def is_current(config: Config, store: Store, name: str, made_from: dict[str, Any]) -> bool:
    if name in METHODS:
        return stored_fingerprint(store, name) == fingerprint(made_from) and _has_its_runs(config, store, name)
    return all(store.holds(table, fingerprint(made_from)) for table in STEPS[name].tables)


def _has_its_runs(config: Config, store: Store, method: str) -> bool:
    runs = (read_summary(store, method) or {}).get("runs", ())
    return all("run_id" in run for run in runs) and not has_lost_store(config)
