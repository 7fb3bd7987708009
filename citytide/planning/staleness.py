"""A table or result is current if it is whole, and was made from just what it would be made from now."""

import json
import uuid

from citytide.conf.roles import DATED
from citytide.conf.settings import METHODS, Config
from citytide.conf.tables import FORMAT_VERSION, STEPS
from citytide.planning.plan import needs
from citytide.storage.commit.manifests import InputLineage, Lineage
from citytide.storage.digests import digest
from citytide.storage.privacy.forgotten import Forgotten
from citytide.storage.reading.listing import file_versions
from citytide.storage.results import read_summary, stored_fingerprint
from citytide.storage.store import Store
from citytide.training import model_used
from citytide.training.tracking.stores import has_lost_store


def lineage(config: Config, store: Store, name: str, key_fingerprint: str | None = None) -> Lineage:
    """All that the table or method would be made from now."""
    step = STEPS.get(name)
    inputs = (own for own in (step.inputs(config) if step else ()) if config.input(own))
    found: Lineage = {
        "format_version": FORMAT_VERSION,
        "version": (step or METHODS[name]).version,
        "settings": config.values_of(step.settings if step else config.settings_of(name)),
        "inputs": {own: _input_lineage(config, store, name, own) for own in inputs},
        "tables": {table: (m := store.manifest(table)) and m.content_hash for table in needs(config, name)},
        "key": key_fingerprint,
    }
    if step and step.dated_inputs(config):
        found["forgotten"] = digest(vars(Forgotten.of(store)))
    if not step and (model := model_used(config, name)):
        found["model"] = model
    return json.loads(json.dumps(found))  # as it will be once stored


def _input_lineage(config: Config, store: Store, table: str, name: str) -> InputLineage:
    given = config.input(name)
    assert given
    may_be_gone = name in DATED and was_read_from(store, table, name, given.path)
    # A catalog doesn't say when a table last changed, so what is made from one is never current.
    files = file_versions(given.path, may_be_gone, name in DATED) if given.path else {"": [uuid.uuid4().int]}
    return {"settings": given.model_dump(mode="json", exclude_defaults=True), "files": files}


def was_read_from(store: Store, table: str, name: str, path: str | None) -> bool:
    given = manifest.lineage["inputs"].get(name) if (manifest := store.manifest(table)) else None
    return bool(given and given["settings"].get("path") == path)


def fingerprint(made_from: Lineage) -> str:
    return digest(made_from)


def is_current(config: Config, store: Store, name: str, made_from: Lineage) -> bool:
    if name in STEPS:
        return all(store.holds(table, fingerprint(made_from)) for table in STEPS[name].names)
    if stored_fingerprint(store, name) != fingerprint(made_from) or has_lost_store(config):
        return False
    return all("run_id" in run for run in (read_summary(store, name) or {})["runs"])
