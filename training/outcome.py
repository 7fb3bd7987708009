"""What a method hands back, to be logged and published."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from pandas import DataFrame


class Signature(NamedTuple):
    """The columns that a model takes and gives, with their MLflow types. A name that ends in ? is optional."""

    takes: dict[str, str]
    gives: dict[str, str]


LABELS = {"label": "string", "confidence": "double"}


@dataclass(frozen=True)
class Run:
    """One model and how it scored. All of it is published, so it holds no count of people."""

    name: str
    role: Literal["method", "baseline", "control", "trial"]  # a trial, such as a point of a sweep, nests in the method
    params: dict[str, Any]
    metrics: dict[str, float]
    details: dict[str, Any] = field(default_factory=dict)  # per-class figures, confusion matrix, ROC curves
    curves: dict[str, list[float]] = field(default_factory=dict)  # a value per epoch
    model: Callable[[DataFrame], DataFrame] | None = None  # see `model_files`; from raw table rows to labels
    charts: dict[str, str] = field(default_factory=dict)  # SVG by title, for MLflow; the report shows the method's


@dataclass(frozen=True)
class Outcome:
    zones: GeoDataFrame  # region, label, confidence, geometry
    runs: list[Run]  # the method's own first
    notes: list[str] = field(default_factory=list)  # what a reader of the map should know
    tables: dict[str, DataFrame] = field(default_factory=dict)  # published as results/METHOD_NAME.parquet
    worksheets: dict[str, DataFrame] = field(default_factory=dict)  # results/METHOD_NAME.csv, for users to fill in


@dataclass(frozen=True)
class Training:
    """What the runs of one training share."""

    id: str
    method: str
    fingerprint: str
    params: dict[str, Any]
    tables: dict[str, str]  # the fingerprint of each table read
    register_as: str | None = None  # the name of the method's model in the registry
    model: str | None = None  # the registered version that was used in place of training


def progress(message: str) -> None:
    print(f"  {message}", file=sys.stderr, flush=True)
