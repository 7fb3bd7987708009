"""What each table is made from. A change to anything named here makes the table stale."""

from collections.abc import Callable
from dataclasses import dataclass

from citytide.conf.settings import Config

_PLACES = ("regions", "boundary", "exclude")
DATED = ("signalling", "taxis", "trips", "flows")
_CLOCK = ("timezone", "holidays")


@dataclass(frozen=True)
class Step:
    """Built by `citytide.jobs.<first table>.build(job, a draft for each table)`."""

    tables: tuple[str, ...]
    missing: Callable[[Config], str | None] = lambda config: None  # the input that it lacks
    needs: Callable[[Config], list[str]] = lambda config: []  # tables
    inputs: Callable[[Config], list[str]] = lambda config: []
    settings: tuple[str, ...] = ()
    keyed: bool = False  # whether it holds pseudonyms
    version: int = 1  # rises when the same inputs would give other rows

    def dated_inputs(self, config: Config) -> list[str]:
        """Those that it takes in day by day, and whose days it keeps once the files are gone."""
        return [name for name in self.inputs(config) if name in DATED and config.input(name)]


def _places(config: Config) -> list[str]:
    return [*_PLACES, "towers"] if config.regions.towers else list(_PLACES)


def _activity(config: Config) -> str | None:
    return None if config.tables_reading_inputs else "signalling, taxis, trips or flows"


def _counted(config: Config) -> list[str]:
    return [*["stays"] * bool(config.inputs.signalling), *["trips"] * bool(config.trip_sources)]


def _mapped(config: Config) -> list[str]:
    return ["regions", "served_regions"] if config.shares_towers and config.is_tiled else ["regions"]


_ALL = [
    Step(
        ("stays", "anchors"),
        missing=lambda c: None if c.inputs.signalling else "signalling",
        inputs=lambda c: ["signalling", "towers", *_PLACES],
        settings=(*_CLOCK, "regions", "stays", "anchors"),
        keyed=True,
    ),
    Step(
        ("trips",),
        missing=lambda c: None if c.trip_sources else "signalling, taxis or trips",
        needs=lambda c: ["stays"] if c.inputs.signalling else [],
        inputs=lambda c: ["taxis", "trips", *(["stops"] if c.inputs.trips else []), *_places(c)],
        settings=(*_CLOCK, "regions", "stays", "trips"),
        keyed=True,
    ),
    Step(
        ("flows",),
        missing=_activity,
        needs=lambda c: [] if c.inputs.flows else ["trips"],
        inputs=lambda c: ["flows", *_places(c)] if c.inputs.flows else [],
        settings=(*_CLOCK, "regions"),
    ),
    Step(
        ("support",),
        missing=_activity,
        needs=lambda c: [*_counted(c), *["flows"] * bool(c.inputs.flows)],
        settings=("holidays", "privacy"),
        version=2,
    ),
    Step(
        ("trip_support",),
        missing=lambda c: None if c.inputs.flows and c.trip_sources else "flows beside signalling, taxis or trips",
        needs=_counted,
        settings=("holidays", "privacy"),
    ),
    Step(
        ("transfers",),
        missing=lambda c: None if c.inputs.taxis or c.inputs.transfers else "taxis or transfers",
        needs=lambda c: [] if c.inputs.transfers else ["trips"],
        inputs=lambda c: ["transfers", *_places(c)] if c.inputs.transfers else [],
        settings=(*_CLOCK, "regions", "transfers"),
    ),
    Step(
        ("quality",),
        missing=lambda c: None if c.inputs.transfers else _activity(c),
        needs=lambda c: c.tables_naming_regions,
    ),
    Step(
        ("regions",),
        missing=lambda c: _activity(c) if c.is_tiled and not c.inputs.transfers else None,
        needs=lambda c: c.tables_naming_regions if c.is_tiled else [],
        inputs=_places,
        settings=("regions",),
    ),
    Step(
        ("tower_shares", "served_regions"),
        missing=lambda c: (
            None if c.shares_towers else "signalling and towers, regions of another kind, and share_towers"
        ),
        needs=lambda c: ["stays", "regions"],
        inputs=lambda c: ["towers"],
    ),
    Step(
        ("labels",),
        missing=lambda c: None if c.inputs.labels else "labels",
        needs=_mapped,
        inputs=lambda c: ["labels"],
        settings=("label_map",),
    ),
    Step(
        ("pois",),
        missing=lambda c: None if c.inputs.pois else "pois",
        needs=_mapped,
        inputs=lambda c: ["pois"],
        settings=("categories",),
    ),
    Step(("visits",), needs=lambda c: ["trips", "pois"], settings=(*_CLOCK, "visits")),
    Step(
        ("nodes", "squares"),
        needs=lambda c: ["trips", "regions"],
        inputs=lambda c: ["stops", "pois", "boundary", "exclude"] if c.inputs.stops else [],
        settings=("nodes",),
    ),
    Step(("od", "node_support"), needs=lambda c: ["trips", "nodes"], settings=(*_CLOCK, "privacy"), version=2),
    Step(("profiles", "links"), needs=lambda c: ["trips", "regions", "support"], settings=_CLOCK),
    Step(("population",), needs=lambda c: ["anchors"]),
    Step(("node_pois",), needs=lambda c: ["nodes", "pois"]),
    Step(
        ("attributes",),
        missing=lambda c: None if c.inputs.attributes else "attributes",
        needs=lambda c: ["regions"],
        inputs=lambda c: ["attributes"],
    ),
    Step(
        ("region_weeks",),
        missing=_activity,
        needs=lambda c: ["stays", "anchors"] if c.inputs.signalling else ["flows"],
        settings=("crowds", "holidays"),
    ),
]

STEPS: dict[str, Step] = {table: step for step in _ALL for table in step.tables}
