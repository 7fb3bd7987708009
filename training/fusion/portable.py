"""The model that is logged. It holds simpler ones too, for cities that lack some of its signals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from citytide.conf.errors import CitytideError
from citytide.conf.load import load_config
from citytide.storage.results import UNKNOWN
from citytide.storage.store import Store
from citytide.training.fusion.evidence import Evidence, read_evidence
from citytide.training.fusion.features import Groups
from citytide.training.fusion.mapping import FoldModel, Scene, judged, with_unknown
from citytide.training.fusion.model import Model
from citytide.training.fusion.reasons import kind_of
from citytide.training.fusion.space import Space
from citytide.training.outcome import LABELS, Signature

_OF_CURVES = ("curves", "neighbours", "size", "tides")


@dataclass(frozen=True)
class Fusion:
    """It reads many tables, so it takes a city and not rows."""

    space: Space
    model: Model
    simpler: Sequence[Fusion] = ()

    signature = Signature({"config": "string"}, {"region": "string", **LABELS, "reasons": "string"})

    def __call__(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Every region of the city whose CITY.yaml the one row's `config` names."""
        config = load_config(rows["config"].item())
        scene = Scene(read_evidence(config, Store(config.output)))
        return scene.evidence.regions[["region"]].join(self.label(scene))[scene.evidence.listed].reset_index(drop=True)

    def suited(self, groups: Groups) -> Fusion:
        """The fullest whose signals the city has. Failing that the simplest, if the city has its rhythms."""
        for own in (self, *self.simpler):
            if not (lacking := own.space.lacking(groups)):
                return own
        if {"curves", "tides"} & own.space.parts.keys() - {*lacking}:
            return own
        raise CitytideError(
            f"It learnt from {', '.join(sorted({*map(kind_of, lacking)}))}, which this city's inputs don't give "
            "in the same form. Use a model that was trained on the same kinds of input."
        )

    def label(self, scene: Scene, labelled: np.ndarray | None = None) -> pd.DataFrame:
        if not scene.evidence.enough.any():
            return nothing(scene.evidence)
        own = self.suited(scene.groups)
        return judged(
            scene, scene.city(own.space), [FoldModel(own.model, None, np.flatnonzero(scene.evidence.enough))], labelled
        )


def simpler_spaces(scene: Scene) -> Iterator[Space]:
    """Without POIs; from the curves alone; and from the tides alone, which any timed input gives."""
    plain = {name: own.loc[:, ~own.columns.str.contains("POIs")] for name, own in scene.groups.items()}
    curves = {name: own for name, own in plain.items() if kind_of(name) in _OF_CURVES and name != "curves: flows"}
    width = _width(scene.groups)
    for groups in (plain, curves, {name: own for name, own in plain.items() if name == "tides"}):
        if 0 < _width(groups) < width and (space := scene.space_of(groups)).parts:
            width = _width(groups)
            yield space


def _width(groups: Groups) -> int:
    return sum(len(own.columns) for own in groups.values())


def nothing(evidence: Evidence) -> pd.DataFrame:
    columns = {"label": UNKNOWN, "confidence": np.nan, "reasons": "nothing to learn from", "note": "", "novel": False}
    return with_unknown(pd.DataFrame(columns, evidence.regions.index)[evidence.enough], evidence)
