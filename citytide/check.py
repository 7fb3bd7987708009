"""How each input is understood and what a run would do, without starting Spark."""

from textwrap import indent

from citytide.conf.errors import CitytideError
from citytide.conf.inputs import Inputs
from citytide.conf.roles import DATED, INPUTS
from citytide.conf.settings import Config
from citytide.conf.tables import STEPS
from citytide.planning.plan import needs, unmet_requirement
from citytide.planning.reasons import days_kept, why_stale
from citytide.planning.staleness import is_current, lineage, was_read_from
from citytide.storage.key import key_fingerprint, load_key
from citytide.storage.reading import Source, open_input
from citytide.storage.reading.extent import extent_of, require_overlap, sample_of
from citytide.storage.reading.listing import file_versions
from citytide.storage.reading.masking import file_names_masked, mask_file_names
from citytide.storage.reading.repeats import name_repeats
from citytide.storage.store import Store
from citytide.training import METHODS


def check(config: Config) -> tuple[str, bool]:
    """The text to show, and whether every input could be read."""
    lines, sound, first = [], True, None
    for name in ("regions", "boundary", *Inputs.model_fields, "exclude"):
        if not (given := config.input(name)):
            continue
        found = ["a catalog table, which Spark reads"] if given.table else []
        try:
            with file_names_masked(config):
                if name in DATED and given.path and _is_used_up(config, name, given.path):
                    found.append("no files now; the days that were read are kept")
                elif given.path:
                    source = open_input(config, name)
                    found.append(str(source.describe()))
                    found += [mask_file_names(config, name_repeats(source.repeats))] if source.repeats else []
                    if not INPUTS[name].is_large:
                        source.table()  # raises as a run would
                    found += [_places_of(config, source)] if name in ("flows", "presence") else []
                    extent = extent_of(source)
                    found += [mask_file_names(config, line) for line in extent.lines(config.timezone)]
                    if extent.box:
                        first = first or (source.path, extent.box)
                        require_overlap(source.path, extent.box, *first)
        except CitytideError as error:
            found.append(f"PROBLEM: {error}")
            sound = False
        lines += [f"{name}: {given.path or given.table}", indent("\n".join(found), "  "), ""]
    if sound:
        lines += ["A run would do this:", *(f"  {name:<16}{state}" for name, state in _states(config).items())]
    return "\n".join(lines), sound


def _places_of(config: Config, source: Source) -> str:
    from citytide.jobs.inputs.given_counts import check_counts

    return f"counted by: {check_counts(config, source, sample_of(source)[0])}"


def _is_used_up(config: Config, name: str, path: str) -> bool:
    read = any(was_read_from(Store(config.output), table, name, path) for table in config.tables_reading_inputs)
    return read and not file_versions(path, missing_ok=True)


def _states(config: Config) -> dict[str, str]:
    store, states = Store(config.output), dict[str, str]()
    for name in (*STEPS, *METHODS):
        if reason := unmet_requirement(config, name):
            states[name] = f"skip: {reason}"
            continue
        keyed = name in STEPS and STEPS[name].is_private and store.manifest(name)
        made_from = lineage(config, store, name, key_fingerprint(load_key(store)) if keyed else None)
        reasons = [] if is_current(config, store, name, made_from) else why_stale(store, name, made_from)
        if waiting := [table for table in needs(config, name) if not states[table].startswith("current")]:
            reasons.append(f"{' and '.join(waiting)} may change")
        verb = "current" if not reasons else "build" if name in STEPS else "train"
        states[name] = f"{verb}: {said}" if (said := "; ".join(reasons or days_kept(store, name))) else verb
    return states
