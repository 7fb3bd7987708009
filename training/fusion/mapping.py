"""From models to each region's label, probabilities and reasons."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from citytide.storage.results import UNKNOWN
from citytide.training.folds import Labelled, one_to_a_core
from citytide.training.fusion.evidence import Evidence
from citytide.training.fusion.features import Groups, daily_people, describe
from citytide.training.fusion.model import City, Known, Model, fit
from citytide.training.fusion.neighbours import Neighbours
from citytide.training.fusion.reasons import Backing, in_words, weights_of
from citytide.training.fusion.space import Space

FoldModel = tuple[
    Model, Known | None, np.ndarray
]  # a model, the labels that it may see, and the regions that it labels


@dataclass(frozen=True)
class Scene:
    """A city's evidence, and what is made of it without labels."""

    evidence: Evidence

    @cached_property
    def neighbours(self) -> Neighbours:
        return Neighbours(self.evidence)

    @cached_property
    def groups(self) -> Groups:
        return describe(self.evidence, self.neighbours)

    @cached_property
    def space(self) -> Space:
        return Space.of(self.groups, self.evidence.enough)

    @cached_property
    def backing(self) -> Backing:
        evidence, least = self.evidence, self.evidence.min_count
        linked = {
            tie.removesuffix("…"): trips / evidence.days < least for tie, trips in self.neighbours.link_counts().items()
        }
        return Backing(evidence.public, daily_people(evidence, self.neighbours) < least, linked)

    def city(self, space: Space) -> City:
        return City(space(self.groups), space.owners, self.neighbours, self.evidence.enough)


def fit_folds(city: City, labelled: Labelled, families: Sequence[str], seed: int, rest: bool = True) -> list[FoldModel]:
    """A model for each fold, and with `rest` a last one that sees every label, for the regions that have none."""
    everything = Known(labelled.rows, labelled.y, labelled.block)
    shown = [(everything[labelled.fold != fold], labelled.rows[labelled.fold == fold]) for fold in labelled.folds]
    shown += [(everything, np.setdiff1d(np.flatnonzero(city.enough), labelled.rows))] * rest
    return one_to_a_core(lambda own: (fit(city, own[0], labelled.classes, families, seed), *own), shown)


def judged(scene: Scene, city: City, fold_models: Iterable[FoldModel]) -> pd.DataFrame:
    """`label`, `confidence`, `reasons` and a `p_CLASS` for each class. Regions that no model takes are unknown."""
    parts, weights, contexts = [], [], []
    for model, known, rows in fold_models:
        if not len(rows):
            continue
        inputs, context = model.inputs(city, known)
        probabilities = model.probabilities(inputs[rows])
        label = model.decide(probabilities)
        parts.append(pd.DataFrame(probabilities, rows, model.classes).add_prefix("p_").assign(label=label))
        weights.append(weights_of(model, inputs[rows], city.owners, label))
        contexts.append(context.iloc[rows])
    found, context = pd.concat(parts), pd.concat(contexts)
    label, probabilities = found.pop("label").to_numpy(), found.to_numpy()
    groups = {name: frame.iloc[found.index] for name, frame in scene.groups.items()}
    groups |= {name: context[name] for name in context.columns.unique(0)}
    reasons = in_words(pd.concat(weights), groups, probabilities, label, scene.backing)
    reasons[label < 0] = "no use is clearly the likeliest"
    columns = {
        "label": np.array([*model.classes, UNKNOWN], object)[label],
        "confidence": np.where(label < 0, np.nan, probabilities[np.arange(len(label)), label]),
        "reasons": reasons,
    }
    return with_unknown(pd.DataFrame(columns, found.index).join(found), scene.evidence)


def with_unknown(found: pd.DataFrame, evidence: Evidence) -> pd.DataFrame:
    return found.reindex(evidence.regions.index).fillna({"label": UNKNOWN, "reasons": evidence.rule})


def chances(found: pd.DataFrame) -> pd.DataFrame:
    """The probabilities in a result, by class."""
    return found.filter(regex="^p_").rename(columns=lambda name: name.removeprefix("p_"))
