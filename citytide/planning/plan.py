"""Which tables and methods the targets need, and in what order."""

from collections.abc import Sequence

from citytide.conf.base import unknown_name
from citytide.conf.errors import CitytideError
from citytide.conf.settings import METHODS, Config
from citytide.conf.tables import STEPS
from citytide.storage.features.untimed import has_untimed_trips, lacking_direction, tables_read

REPORT = "report"


def needs(config: Config, name: str) -> list[str]:
    return STEPS[name].needs(config) if name in STEPS else tables_read(config, name)


def unmet_requirement(config: Config, name: str) -> str | None:
    """Why the inputs don't allow this table or method."""
    if step := STEPS.get(name):
        if lacking := step.missing(config):
            return f"it needs {lacking}"
        if step.needs_times(config) and has_untimed_trips(config):
            return "it needs trips with a `start` or `end`"
    elif lacking := lacking_direction(config, name):
        return f"it needs {lacking}"
    return next(filter(None, (unmet_requirement(config, table) for table in needs(config, name))), None)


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
            raise CitytideError("Nothing to build: `inputs` needs signalling, taxis, trips, flows or presence.")
        targets.append(REPORT)
    order: dict[str, None] = {}

    def visit(name: str) -> None:
        for table in needs(config, name):
            visit(table)
        order[STEPS[name].names[0] if name in STEPS else name] = None

    for target in sorted(set(targets) - {REPORT}, key=known.index):
        visit(target)
    if REPORT in targets and "regions" in order and not unmet_requirement(config, "support"):
        visit("support")  # without it, the report may say nothing about a region
    tables = [name for name in order if name in STEPS]
    if tables_only:
        return tables
    return [*tables, *(name for name in order if name in METHODS), *([REPORT] if REPORT in targets else [])]
