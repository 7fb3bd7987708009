"""The methods. Each is a folder whose `train` module has `train(config, store) -> Outcome`.

The front door imports this registry, so it loads no heavy library.
"""

from collections.abc import Callable
from dataclasses import dataclass

from citytide.conf.settings import Config


@dataclass(frozen=True)
class Method:
    tables: Callable[[Config], tuple[str, ...]]  # the tables that it reads
    missing: Callable[[Config], str | None]  # why the inputs don't allow it
    settings: tuple[str, ...]  # the fields of Config that affect its result


def _activity_and_labels(config: Config) -> str | None:
    if not (config.trip_sources or config.inputs.flows):
        return "it needs signalling, taxis, trips or flows"
    return None if config.inputs.labels else "it needs labels"


def _labels_to_score_against(config: Config) -> list[str]:
    return ["labels"] if config.inputs.labels else []


METHODS: dict[str, Method] = {
    "ufai": Method(
        tables=lambda config: ("regions", "labels", "region_weeks"),
        missing=_activity_and_labels,
        settings=("seed", "scoring", "ufai", "mlflow"),
    ),
    "dpmm": Method(
        tables=lambda config: ("regions", "flows", "support", *_labels_to_score_against(config)),
        missing=lambda config: None,
        settings=("seed", "scoring", "dpmm", "privacy", "mlflow"),
    ),
    "tp2e": Method(
        tables=lambda config: ("visits", "pois", "regions", "support", *_labels_to_score_against(config)),
        missing=lambda config: None,
        settings=("seed", "scoring", "tp2e", "privacy", "mlflow"),
    ),
    "embedding": Method(
        tables=lambda config: (
            *("od", "nodes", "node_pois", "regions"),
            *(["attributes"] if config.inputs.attributes else []),
            *_labels_to_score_against(config),
        ),
        missing=lambda config: None,
        settings=("seed", "scoring", "embedding", "privacy", "mlflow"),
    ),
    "attstfn": Method(
        tables=lambda config: ("regions", "labels", "transfers"),
        missing=lambda config: None if config.inputs.labels else "it needs labels",
        settings=("seed", "scoring", "attstfn", "mlflow"),
    ),
}
