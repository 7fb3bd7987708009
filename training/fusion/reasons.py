"""Why a region got its label: the signals that weighed most, each told by its most telling feature."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logit

from citytide.training.fusion.features import Groups
from citytide.training.fusion.model import City, Model
from citytide.training.fusion.neighbours import SCALES

_MOST = 3
_LEAST_LOG_ODDS = 0.05
_NEIGHBOURS_USES = tuple(f"' places {scale}" for scale in SCALES)
_EITHER = re.compile(r"\{(\w+)/(\w+)\}")


def weights_of(model: Model, city: City, rows: np.ndarray, context: pd.DataFrame, label: np.ndarray) -> pd.DataFrame:
    """Region × kind of signal: how far the label's log-odds fall when that signal is set to the city's mean."""
    own, others = (
        np.array([*map(kind_of, names)], str) for names in (city.space.owners, context.columns.get_level_values(0))
    )
    usual = city.coordinates[city.enough].mean(axis=0)

    def log_odds(kind: str) -> np.ndarray:
        x = city.space.inputs(np.where(own == kind, usual, city.coordinates[rows])) if kind in own else city.x[rows]
        chances = model.probabilities(np.hstack([x, context.to_numpy() * (others != kind)], dtype=x.dtype))
        return logit(chances[np.arange(len(label)), label].clip(1e-9, 1 - 1e-9))

    whole = log_odds("")
    return pd.DataFrame({kind: whole - log_odds(kind) for kind in dict.fromkeys([*own.tolist(), *others.tolist()])})


def kind_of(group: str) -> str:
    return group.partition(":")[0]


@dataclass(frozen=True)
class Backing:
    """What may be said of each region without telling of a few people."""

    public: np.ndarray
    few: pd.DataFrame  # by feature that tells of some of its people: whether those are too few
    few_linked: dict[str, np.ndarray]  # the same, by how the features about its partners begin

    def allows(self, kind: str, scores: pd.DataFrame) -> np.ndarray:
        """Row × feature. That a region has fewer of some people rests on all the others."""
        rows = scores.index.to_numpy()
        few = self.few.reindex(index=rows, columns=scores.columns, fill_value=False).to_numpy(bool)
        public = self.public[rows, None] | (kind == "POIs") | scores.columns.str.endswith(_NEIGHBOURS_USES)
        allowed = public & ~(few & (scores.to_numpy() >= 0))
        for beginning, is_few in self.few_linked.items():
            allowed &= ~(is_few[rows, None] & scores.columns.str.startswith(beginning))
        return allowed


def in_words(
    weights: pd.DataFrame, groups: Groups, probabilities: np.ndarray, label: np.ndarray, backing: Backing
) -> np.ndarray:
    """Each region's reasons, the weightiest first. All but `backing` have the same rows."""
    phrases, weight, rows = np.empty(weights.shape, object), weights.to_numpy(copy=True), np.arange(len(label))
    for index, kind in enumerate(weights):
        if not (frames := [own for name, own in groups.items() if kind_of(name) == kind]):
            weight[:, index], phrases[:, index] = 0, ""  # a registered model's signal, which this city lacks
            continue
        frame = pd.concat(frames, axis=1)
        standard = (frame - frame.mean()) / (frame.std(ddof=0) + 1e-6)
        scores, allowed = standard.to_numpy(), backing.allows(kind, standard)
        # A feature tells where the region stands out in it as the regions of its class do.
        tells = scores * (probabilities.T @ scores)[label]
        telling = np.where(allowed, tells, -np.inf).argmax(axis=1)
        weight[~allowed[rows, telling] | ((tells[rows, telling] < 0) & ~allowed.all(axis=1)), index] = 0
        worded = np.array([[_EITHER.sub(side, name, 1) for name in frame] for side in (r"\1", r"\2")], object)
        phrases[:, index] = worded[(scores[rows, telling] < 0).astype(int), telling]
    order = np.argsort(-weight, axis=1)[:, :_MOST]
    weighty = np.take_along_axis(weight, order, 1) >= _LEAST_LOG_ODDS
    chosen = np.where(weighty, np.take_along_axis(phrases, order, 1) + "; ", "").sum(axis=1)
    chosen[~weighty[:, 0] & (weights.max(axis=1) >= _LEAST_LOG_ODDS).to_numpy()] = "too few people to give reasons"
    return pd.Series(chosen, dtype=object).str.removesuffix("; ").to_numpy(copy=True)
