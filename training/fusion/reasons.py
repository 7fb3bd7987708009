"""Why a region got its label: the signals that weighed most, each told by its most telling feature."""

import re

import numpy as np
import pandas as pd

from citytide.training.fusion.features import Groups
from citytide.training.fusion.model import Model

_MOST = 3
_LEAST_LOG_ODDS = 0.05
_EITHER = re.compile(r"\{(\w+)/(\w+)\}")


def weights_of(model: Model, inputs: np.ndarray, owners: np.ndarray, label: np.ndarray) -> pd.DataFrame:
    """Region × kind of signal: how far the label's log-odds fall when that signal is set to the city's mean."""
    kinds = np.array([kind_of(name) for name in (*owners, *model.context_columns.get_level_values(0))])

    def log_odds(values: np.ndarray) -> np.ndarray:
        chance = model.probabilities(values)[np.arange(len(label)), label].clip(1e-9, 1 - 1e-9)
        return np.log(chance / (1 - chance))

    whole = log_odds(inputs)
    return pd.DataFrame({kind: whole - log_odds(inputs * (kinds != kind)) for kind in dict.fromkeys(kinds.tolist())})


def kind_of(group: str) -> str:
    return group.partition(":")[0]


def in_words(weights: pd.DataFrame, groups: Groups, probabilities: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Each region's reasons, the weightiest first. All arguments have the same rows."""
    phrases = np.empty(weights.shape, object)
    for index, kind in enumerate(weights):
        frame = pd.concat([own for name, own in groups.items() if kind_of(name) == kind], axis=1)
        scores = ((frame - frame.mean()) / (frame.std(ddof=0) + 1e-6)).to_numpy()
        # A feature tells where the region stands out in it as the regions of its class do.
        telling = (scores * (probabilities.T @ scores)[label]).argmax(axis=1)
        worded = np.array([[_EITHER.sub(side, name, 1) for name in frame] for side in (r"\1", r"\2")], object)
        phrases[:, index] = worded[(scores[np.arange(len(label)), telling] < 0).astype(int), telling]
    order = np.argsort(-weights.to_numpy(), axis=1)[:, :_MOST]
    weighty = np.take_along_axis(weights.to_numpy(), order, 1) >= _LEAST_LOG_ODDS
    chosen = np.where(weighty, np.take_along_axis(phrases, order, 1) + "; ", "").sum(axis=1)
    return pd.Series(chosen, dtype=object).str.removesuffix("; ").to_numpy()
