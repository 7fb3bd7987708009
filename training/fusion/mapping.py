"""From models to each region's label, probabilities and reasons."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from citytide.storage.results import UNKNOWN
from citytide.training.folds import Labelled, one_to_a_core
from citytide.training.fusion.evidence import Evidence
from citytide.training.fusion.features import Groups, daily_people, describe
from citytide.training.fusion.model import City, Known, Model, fit
from citytide.training.fusion.neighbours import Neighbours
from citytide.training.fusion.novelty import novelties
from citytide.training.fusion.pretrained import Pretrained
from citytide.training.fusion.reasons import Backing, in_words, weights_of
from citytide.training.fusion.shares import Mixes, mix_of
from citytide.training.fusion.space import Space

_RARER = " is likelier, but also commoner among the labels: a rarer class is shown with less, or it would be missed"


class FoldModel(NamedTuple):
    model: Model
    known: Known | None  # the labels that it may see
    rows: np.ndarray  # the regions that it labels


@dataclass(frozen=True)
class Scene:
    """A city's evidence, and what is made of it without labels."""

    evidence: Evidence
    pretrained: Pretrained = field(default_factory=Pretrained.read)

    @cached_property
    def neighbours(self) -> Neighbours:
        return Neighbours(self.evidence)

    @cached_property
    def groups(self) -> Groups:
        return describe(self.evidence, self.neighbours)

    @cached_property
    def space(self) -> Space:
        return self.space_of(self.groups)

    @cached_property
    def own_city(self) -> City:
        return self.city(self.space)

    def space_of(self, groups: Groups) -> Space:
        return Space.of(groups, self.evidence.enough, self.pretrained, 0)

    @cached_property
    def backing(self) -> Backing:
        evidence, least = self.evidence, self.evidence.min_count
        linked = {
            tie.removesuffix("…"): trips / evidence.days < least for tie, trips in self.neighbours.link_counts().items()
        }
        return Backing(evidence.public, daily_people(evidence, self.neighbours) < least, linked)

    def city(self, space: Space) -> City:
        return City(space, space(self.groups), self.neighbours, self.evidence.enough, self.pretrained)


def fit_folds(
    city: City,
    labelled: Labelled,
    families: Sequence[str],
    seed: int,
    mixes: Mixes | None = None,
    rest: bool = True,
) -> list[FoldModel]:
    """A model for each fold, and with `rest` a last one that sees every label, for the regions that have none.

    A region with shares and no label is held out with the nearest that has a label.
    """
    everything = Known(labelled.rows, labelled.y, labelled.block)
    mixes, fold = mixes or Mixes.of(labelled.classes, labelled.rows, labelled.y), np.full(len(city.x), -1)
    points = city.neighbours.points
    fold[mixes.rows] = labelled.fold[KDTree(points[labelled.rows]).query(points[mixes.rows])[1]]
    fold[labelled.rows] = labelled.fold

    def fit_without(own: int) -> FoldModel:
        known, seen = everything[labelled.fold != own], mixes[fold[mixes.rows] != own]
        model = fit(city, known, labelled.classes, families, seed, seen)
        return FoldModel(model, known, np.flatnonzero(city.enough & (fold == own)))

    return one_to_a_core(fit_without, [*labelled.folds, *[-1] * rest])


def judged(
    scene: Scene, city: City, fold_models: Iterable[FoldModel], labelled: np.ndarray | None = None
) -> pd.DataFrame:
    """The columns of the result. Regions that no model takes are unknown, as are those unlike the `labelled` rows."""
    parts, weights, contexts = [], [], []
    for model, known, rows in fold_models:
        if not len(rows):
            continue
        context = model.context(city, known).iloc[rows]
        inputs = np.hstack([city.x[rows], context], dtype=city.x.dtype)
        probabilities = model.probabilities(inputs)
        label, shares = model.decide(probabilities), model.shares(inputs)
        own = pd.DataFrame(probabilities, rows, model.classes).add_prefix("p_").assign(label=label)
        parts.append(own.join(pd.DataFrame(shares, rows, model.uses).add_prefix("share_")))
        weights.append(weights_of(model, city, rows, context, label))
        contexts.append(context)
    found, context = pd.concat(parts), pd.concat(contexts)
    label, probabilities = found.pop("label").to_numpy(copy=True), chances(found).to_numpy()
    groups = {name: frame.iloc[found.index] for name, frame in scene.groups.items()}
    groups |= {name: context[name] for name in context.columns.unique(0)}
    reasons = in_words(pd.concat(weights), groups, probabilities, label, scene.backing)
    reasons[label < 0] = "no use is clearly the likeliest"
    names, likeliest = np.array([*model.classes, UNKNOWN], object), probabilities.argmax(axis=1)
    note = np.where((label >= 0) & (label != likeliest), names[likeliest] + _RARER, "")

    unlike, is_none = (own[found.index] for own in novelties(scene.groups, scene.own_city, labelled))
    is_novel = unlike != ""
    label[is_none], reasons[is_none], note[is_none] = -1, unlike[is_none], ""
    note = note + np.where(is_novel & (note != ""), "; ", "") + unlike
    reasons[reasons == ""] = "no one signal stands out"
    columns = {
        "label": names[label],
        "confidence": np.where(label < 0, np.nan, probabilities[np.arange(len(label)), label]),
        "reasons": reasons,
        "note": note,
        "novel": is_novel,
    }
    found = pd.DataFrame(columns, found.index).join(found)
    if model.uses:
        found["mix"] = mix_of(shares_in(found).to_numpy())
    return with_unknown(found, scene.evidence)


def with_unknown(found: pd.DataFrame, evidence: Evidence) -> pd.DataFrame:
    found = found.reindex(evidence.regions.index).fillna({"label": UNKNOWN, "reasons": evidence.rule, "note": ""})
    return found.assign(novel=found["novel"].eq(True))


def chances(found: pd.DataFrame) -> pd.DataFrame:
    """The probabilities in a result, by class."""
    return found.filter(regex="^p_").rename(columns=lambda name: name.removeprefix("p_"))


def shares_in(found: pd.DataFrame) -> pd.DataFrame:
    """The shares in a result, by use."""
    return found.filter(regex="^share_").rename(columns=lambda name: name.removeprefix("share_"))
