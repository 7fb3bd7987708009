"""The methods. Each is a folder whose `train` module has `train(config, store) -> Outcome` and, if its first run
carries a model, `label(config, store, model) -> Outcome`.

The front door imports this list, so it loads no heavy library.
"""

from collections.abc import Callable
from dataclasses import dataclass

from citytide.conf.settings import Config
from citytide.storage.features.untimed import has_untimed_trips


@dataclass(frozen=True)
class Method:
    name: str
    tables: Callable[[Config], tuple[str, ...]]  # the tables that it reads
    missing: Callable[[Config], str | None]  # why the inputs don't allow it
    settings: tuple[str, ...]  # the fields of Config that affect its result
    may_be_empty: tuple[str, ...] = ()  # of its tables
    version: int = 2  # rises when the same tables would give another result

    def trains(self, config: Config) -> bool:
        return _trains(config, self.name)

    def model_used(self, config: Config) -> dict[str, str]:
        """For the fingerprint: which model `models` means now. Without one, nothing is imported or asked."""
        if self.trains(config):
            return {}
        from citytide.training.tracking.registry import resolve

        version = resolve(config, self.name)
        return {"model": f"{version.uri} ({version.source})"}


def pinned(config: Config) -> Config:
    """With each alias and `latest` turned into a number, so that one that moves during a run changes nothing."""
    if not (named := [name for name, uri in config.models if uri]):
        return config
    from citytide.training.tracking.registry import resolve

    models = config.models.model_copy(update={name: resolve(config, name).uri for name in named})
    return config.model_copy(update={"models": models})


def _trains(config: Config, method: str) -> bool:
    return not getattr(config.models, method, None)


def _labels(config: Config, learner: str | None = None) -> list[str]:
    """The table, if there is one to score against or the `learner` needs it."""
    return ["labels"] if config.inputs.labels or (learner and _trains(config, learner)) else []


def _no_labels(config: Config, learner: str) -> str | None:
    return "it needs labels" if _trains(config, learner) and not config.inputs.labels else None


def _no_activity(config: Config) -> str | None:
    return None if config.trip_sources or config.inputs.flows else "it needs signalling, taxis, trips or flows"


def _fusion_tables(config: Config) -> tuple[str, ...]:
    """Whichever the inputs allow."""
    inputs, from_trips = config.inputs, bool(config.trip_sources)
    wanted = {
        "region_weeks flows": bool(inputs.signalling or inputs.flows) or not has_untimed_trips(config),
        "profiles links": from_trips,
        "pois": bool(inputs.pois),
        "population": bool(inputs.signalling),
        "tower_shares served_regions": config.shares_towers,
    }
    return (
        "regions",
        "support",
        *_labels(config),
        *(t for names, there in wanted.items() if there for t in names.split()),
    )


_ALL = [
    Method(
        "fusion",
        tables=_fusion_tables,
        missing=_no_activity,
        settings=("seed", "scoring", "fusion", "change", "dpmm", "privacy", "mlflow"),
        may_be_empty=("labels", "profiles", "links", "pois", "population", "served_regions"),
    ),
    Method(
        "ufai",
        tables=lambda config: ("regions", *_labels(config, "ufai"), "region_weeks", "support"),
        missing=lambda config: _no_activity(config) or _no_labels(config, "ufai"),
        settings=("seed", "scoring", "ufai", "privacy", "mlflow"),
    ),
    Method(
        "dpmm",
        tables=lambda config: ("regions", "flows", "support", *_labels(config)),
        missing=lambda config: None,
        settings=("seed", "scoring", "dpmm", "privacy", "mlflow"),
    ),
    Method(
        "tp2e",
        tables=lambda config: (
            "visits",
            "pois",
            "regions",
            "support",
            *["trip_support"] * bool(config.inputs.flows),
            *_labels(config),
        ),
        missing=lambda config: None,
        settings=("seed", "scoring", "tp2e", "privacy", "mlflow"),
    ),
    Method(
        "embedding",
        tables=lambda config: (
            *("od", "node_support", "nodes", "node_pois", "regions", "support"),
            *(["attributes"] if config.inputs.attributes else []),
            *_labels(config),
        ),
        missing=lambda config: None,
        settings=("seed", "scoring", "embedding", "privacy", "mlflow"),
    ),
    Method(
        "attstfn",
        tables=lambda config: (
            "regions",
            *_labels(config, "attstfn"),
            "transfers",
            *["support"] * bool(config.is_tiled and config.tables_reading_inputs),
        ),
        missing=lambda config: _no_labels(config, "attstfn"),
        settings=("seed", "scoring", "attstfn", "privacy", "mlflow"),
    ),
]

METHODS: dict[str, Method] = {method.name: method for method in _ALL}
