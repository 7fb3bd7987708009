"""Two stages: a first guess at every region, then a classifier that also sees what its partners are or seem to be."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np
import pandas as pd

from citytide.conf.methods.fusion import Family
from citytide.training.folds import deal_blocks
from citytide.training.fusion.families import Calibration, Classifier
from citytide.training.fusion.neighbours import VISITORS, Neighbours

_INNER_FOLDS = 4
_CHOOSING_ROWS = 1500
_DOUBT = 0.05  # a best class that is no further above an even chance tells nothing
_CONTEXT_WEIGHT = 0.5
CONTEXTS = NEIGHBOURS, PARTNERS, SAME_PEOPLE = "neighbours: uses", "trip partners: uses", "visitors' other places"


@dataclass(frozen=True)
class City:
    """All that a model may see of every region."""

    x: np.ndarray
    owners: np.ndarray  # the group of each column of x
    neighbours: Neighbours
    enough: np.ndarray
    contexts: Sequence[str] = CONTEXTS


@dataclass(frozen=True)
class Known:
    """The labels that a model may see."""

    rows: np.ndarray
    y: np.ndarray
    block: np.ndarray

    def __getitem__(self, which: np.ndarray) -> Known:
        return Known(self.rows[which], self.y[which], self.block[which])


@dataclass(frozen=True)
class Model:
    classes: list[str]
    first: Classifier
    context_columns: pd.MultiIndex  # (group, phrase)
    family: str
    second: Classifier
    calibration: Calibration

    def inputs(self, city: City, known: Known | None) -> tuple[np.ndarray, pd.DataFrame]:
        """What `probabilities` takes, and its last columns by name."""
        context = _context(city, self.first, known, self.classes).reindex(columns=self.context_columns, fill_value=0)
        return np.hstack([city.x, context]), context

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        return self.calibration(self.second.logs(inputs))

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Each row's class, or -1. A rare class wins with less, as suits a score in which all classes count alike."""
        best = (probabilities / np.sqrt(np.where(self.second.prior > 0, self.second.prior, np.inf))).argmax(axis=1)
        return np.where(probabilities.max(axis=1) < 1 / len(self.classes) + _DOUBT, -1, best)


def fit(city: City, known: Known, classes: list[str], families: Sequence[str], seed: int) -> Model:
    def fitted(family: str, x: np.ndarray, y: np.ndarray) -> Classifier:
        return Classifier.fit(family, x, y, len(classes), seed)

    # A training region's context comes from other blocks' labels alone, as that of a region far from any label will.
    inner, first = deal_blocks(known.block, known.y, _INNER_FOLDS), fitted("linear", city.x[known.rows], known.y)
    if not np.ptp(inner):
        inner = np.arange(len(inner)) % _INNER_FOLDS
    parts = []
    for fold in np.unique(inner):
        others = known[inner != fold]
        context = _context(city, fitted("linear", city.x[others.rows], others.y), others, classes)
        parts.append(context.iloc[known.rows[inner == fold]])
    context = pd.concat(parts).loc[known.rows]
    x = np.hstack([city.x[known.rows], context])

    sample = np.sort(np.random.default_rng(seed).permutation(len(x))[:_CHOOSING_ROWS])
    own_x, own_y, own_fold = x[sample], known.y[sample], inner[sample]
    own_block, calibrations, losses = np.unique(known.block[sample], return_inverse=True)[1], {}, {}
    for family in sorted(families, key=get_args(Family).index):
        logs = np.empty((len(sample), len(classes)))
        for fold in np.unique(own_fold):
            out = own_fold == fold
            logs[out] = fitted(family, own_x[~out], own_y[~out]).logs(own_x[out])
        calibrations[family] = Calibration.fit(logs, own_y)
        losses[family] = np.bincount(own_block, calibrations[family].losses(logs, own_y))
    family = _simplest_winner(losses)
    return Model(classes, first, context.columns, family, fitted(family, x, known.y), calibrations[family])


def _simplest_winner(losses: dict[str, np.ndarray]) -> str:
    """The first family that lies within a standard error of the best. Losses are by block: neighbours err alike."""
    best = min(losses.values(), key=np.sum)
    return next(name for name, own in losses.items() if (own - best).mean() <= (own - best).std() / len(own) ** 0.5)


def _context(city: City, first: Classifier, known: Known | None, classes: list[str]) -> pd.DataFrame:
    """The mix of uses among each region's partners: their labels where known, and otherwise the first guess."""
    uses = np.where(city.enough[:, None], np.exp(first.logs(city.x)), first.prior)
    if known:
        uses[known.rows] = np.eye(len(classes))[known.y]
    usual = uses[city.enough].mean(axis=0)
    means = [(NEIGHBOURS, *pair) for pair in city.neighbours.neighbour_means(uses, city.enough, usual)]
    means += [
        (SAME_PEOPLE if tie == VISITORS else PARTNERS, tie, mean)
        for tie, mean in city.neighbours.linked_means(uses, usual)
    ]
    names = [
        (group, tie.replace("…", f"{{more/fewer}} '{name}' places")) for group, tie, _ in means for name in classes
    ]
    values = np.hstack([mean - mean[city.enough].mean(axis=0) for *_, mean in means])
    context = pd.DataFrame(values, columns=pd.MultiIndex.from_tuples(names))
    sizes = np.sqrt(context[city.enough].var(ddof=0).groupby(level=0).transform("sum") + 1e-6)
    return (context * _CONTEXT_WEIGHT / sizes).loc[:, context.columns.isin(city.contexts, level=0)]
