"""A model as `model.json` and `weights.npz`. They name no Python class, and loading them runs no code of theirs."""

import io
import json
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from citytide.training.estimators import as_arrays

Model = Callable[[pd.DataFrame], pd.DataFrame]
DESCRIPTION, WEIGHTS = "model.json", "weights.npz"

# The stored name of each part of a model, and where its class is today. The names, and their fields', never change.
# A class is a dataclass, a group of settings, or has `stored()` and `from_stored(**that)`.
PARTS = {
    "linear": "citytide.training.estimators:Linear",
    "pairs": "citytide.training.estimators:Pairs",
    "trees": "citytide.training.estimators:Trees",
    "nearest": "citytide.training.estimators:Nearest",
    "constant": "citytide.training.estimators:Constant",
    "control": "citytide.training.controls:Control",
    "attstfn": "citytide.training.attstfn.model:TransferModel",
    "attstfn.encoding": "citytide.training.attstfn.model:Encoding",
    "attstfn.scales": "citytide.training.attstfn.model:Scales",
    "attstfn.network": "citytide.training.attstfn.network:Network",
    "dpmm": "citytide.training.dpmm.clusters:Clusters",
    "dpmm.settings": "citytide.conf.methods.dpmm:Dpmm",
    "fusion": "citytide.training.fusion.portable:Fusion",
    "fusion.space": "citytide.training.fusion.space:Space",
    "fusion.projection": "citytide.training.fusion.space:Projection",
    "fusion.kernel": "citytide.training.fusion.space:Kernel",
    "fusion.average": "citytide.training.fusion.families:Average",
    "fusion.stages": "citytide.training.fusion.model:Model",
    "fusion.classifier": "citytide.training.fusion.families:Classifier",
    "fusion.ordered": "citytide.training.fusion.families:Ordered",
    "fusion.calibration": "citytide.training.fusion.families:Calibration",
    "tp2e": "citytide.training.tp2e.model:ThemeModel",
    "tp2e.network": "citytide.training.tp2e.network:SparseAutoencoder",
    "ufai": "citytide.training.ufai.model:WeekModel",
    "ufai.shape": "citytide.udfs.aggregates.week_sums:TensorShape",
    "ufai.member": "citytide.training.ufai.network:FittedNetwork",
    "ufai.network": "citytide.training.ufai.network:Network",
    "ufai.baseline": "citytide.training.ufai.baselines:FittedBaseline",
    "ufai.svm": "citytide.training.ufai.baselines:LinearSvm",
}
_NAMES = {home: name for name, home in PARTS.items()}


def class_of(part: str) -> Any:
    module, _, name = PARTS[part].partition(":")
    return getattr(import_module(module), name)


def dumps(model: Model) -> dict[str, bytes]:
    """The files, by name."""
    arrays: dict[str, Any] = {}
    description = json.dumps(_described(model, arrays), ensure_ascii=False)
    np.savez_compressed(weights := io.BytesIO(), allow_pickle=False, **arrays)
    return {DESCRIPTION: description.encode(), WEIGHTS: weights.getvalue()}


def read(folder: Path) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in (DESCRIPTION, WEIGHTS)}


def loads(files: dict[str, bytes]) -> Model:
    arrays = np.load(io.BytesIO(files[WEIGHTS]), allow_pickle=False)

    def built(found: dict[str, Any]) -> Any:
        kind = found.pop("is")
        if kind in _PLAIN:
            return _PLAIN[kind](**found)
        if kind == "array":
            return arrays[found["name"]]
        return getattr(part := class_of(kind), "from_stored", part)(**found)

    return json.loads(files[DESCRIPTION], object_hook=built)


_PLAIN: dict[str, Callable[..., Any]] = {
    "mapping": lambda items: dict(items),
    "tuple": lambda items: tuple(items),
    "texts": lambda items: np.array(items, object),
    "pairs_of_names": lambda items: pd.MultiIndex.from_tuples(items, names=[None, None]),
    "series": lambda names, values: pd.Series(values, names),
    "matrix": lambda rows, values: pd.DataFrame(values, rows),
}


def _described(value: Any, arrays: dict[str, Any]) -> Any:
    def as_kind(kind: str, **own: Any) -> dict[str, Any]:
        return {"is": kind} | {name: _described(entry, arrays) for name, entry in own.items()}

    if name := _NAMES.get(f"{type(value).__module__}:{type(value).__name__}"):
        if is_dataclass(value):
            return as_kind(name, **{field.name: getattr(value, field.name) for field in fields(value)})
        return as_kind(name, **(dict(value) if isinstance(value, BaseModel) else value.stored()))
    match value:
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [_described(entry, arrays) for entry in value]
        case tuple():
            return as_kind("tuple", items=list(value))
        case dict():
            return as_kind("mapping", items=[list(pair) for pair in value.items()])
        case np.ndarray() if value.dtype == object:
            return as_kind("texts", items=value.tolist())
        case np.ndarray():
            arrays[name := f"array_{len(arrays)}"] = value
            return {"is": "array", "name": name}
        case pd.MultiIndex():
            return as_kind("pairs_of_names", items=value.tolist())
        case pd.Series():
            return as_kind("series", names=value.index.tolist(), values=value.to_numpy())
        case pd.DataFrame():
            return as_kind("matrix", rows=value.index.tolist(), values=value.to_numpy())
    return _described(as_arrays(value), arrays)
