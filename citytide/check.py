"""How each input is understood and what a run would do, without starting Spark."""

from textwrap import indent

from citytide.conf.errors import CitytideError
from citytide.conf.inputs import Inputs
from citytide.conf.settings import Config
from citytide.plan import is_current, needs, obstacle, recipe
from citytide.steps import STEPS
from citytide.storage.key import key_fingerprint, load_key
from citytide.storage.reading import open_input
from citytide.storage.store import Store
from citytide.training import METHODS


def check(config: Config) -> tuple[str, bool]:
    """The text to show, and whether every input could be read."""
    lines, sound = [], True
    for name in (*Inputs.model_fields, "regions", "boundary", "exclude"):
        if not (given := config.input(name)):
            continue
        lines.append(f"{name}: {given.path or given.table}")
        try:
            text = str(open_input(config, name).describe()) if given.path else "a catalog table, which Spark reads"
        except CitytideError as error:
            text, sound = f"PROBLEM: {error}", False
        lines += [indent(text, "  "), ""]
    if sound:
        lines += ["A run would do this:", *(f"  {name:<14}{state}" for name, state in _states(config).items())]
    return "\n".join(lines), sound


def _states(config: Config) -> dict[str, str]:
    store, states = Store(config.output), {}
    for name in (*STEPS, *METHODS):
        if reason := obstacle(config, name):
            states[name] = f"skip: {reason}"
            continue
        keyed = name in STEPS and STEPS[name].keyed and store.manifest(name)
        made_from = recipe(config, store, name, key_fingerprint(load_key(store)) if keyed else None)
        current = is_current(store, name, made_from) and all(states[t] == "current" for t in needs(config, name))
        states[name] = "current" if current else "build" if name in STEPS else "train"
    return states
