"""Two stages: a first guess at every region, then classes and shares from what its partners are or seem to be too."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from citytide.training.estimators import Linear
from citytide.training.folds import deal_blocks
from citytide.training.fusion.families import PENALTY, Average, Calibration, Classifier, fit_linear, mixing_weights
from citytide.training.fusion.neighbours import VISITORS, Neighbours
from citytide.training.fusion.pretrained import CLASSES, Pretrained
from citytide.training.fusion.shares import Mixes
from citytide.training.fusion.space import Space

_INNER_FOLDS, _OWN_ANSWERS = 4, 20
_CHOOSING_ROWS = 1500
_DOUBT = 0.05  # a best class that is no further above an even chance tells nothing
_CONTEXT_WEIGHT = 0.5
RARITY = 0.7  # the power of its share by which a class's probability is divided
CONTEXTS = NEIGHBOURS, PARTNERS, SAME_PEOPLE = "neighbours: uses", "trip partners: uses", "visitors' other places"


@dataclass(frozen=True)
class City:
    """All that a model may see of every region."""

    space: Space
    coordinates: np.ndarray
    neighbours: Neighbours
    enough: np.ndarray
    pretrained: Pretrained
    contexts: Sequence[str] = CONTEXTS

    @cached_property
    def x(self) -> np.ndarray:
        return self.space.inputs(self.coordinates)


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
    family: str  # the families and their weights, in words
    second: Classifier
    calibration: Calibration
    uses: Sequence[str] = ()  # the models of release 0.2.0 give no shares
    unmixing: Linear | None = None

    def context(self, city: City, known: Known | None) -> pd.DataFrame:
        """The columns that follow the city's own in the inputs."""
        return _context(city, self.first, known, self.classes).reindex(columns=self.context_columns, fill_value=0)

    def inputs(self, city: City, known: Known | None, rows: np.ndarray) -> np.ndarray:
        return np.hstack([city.x[rows], self.context(city, known).to_numpy()[rows]], dtype=city.x.dtype)

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        return self.calibration(self.second.logs(inputs))

    def shares(self, inputs: np.ndarray) -> np.ndarray:
        return self.unmixing.predict_proba(inputs[:, : len(self.unmixing.weights)]) if self.unmixing else inputs[:, :0]

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Each row's class, or -1. A rare class wins with less, as suits a score in which all classes count alike."""
        best = (probabilities / np.where(self.second.prior > 0, self.second.prior, np.inf) ** RARITY).argmax(axis=1)
        return np.where(probabilities.max(axis=1) < 1 / len(self.classes) + _DOUBT, -1, best)


def fit(
    city: City, known: Known, classes: list[str], families: Sequence[str], seed: int, mixes: Mixes | None = None
) -> Model:
    start, mixes = city.space.start(city.pretrained, classes), mixes or Mixes.of(classes, known.rows, known.y)
    unmixing = fit_linear(
        city.x[mixes.rows], mixes.shares, PENALTY / 2, city.space.start(city.pretrained, mixes.uses, True)
    )

    def fitted(family: str, x: np.ndarray, y: np.ndarray) -> Classifier:
        return Classifier.fit(family, x, y, len(classes), seed, start)

    def guess(own: Known) -> Classifier:
        own = own[some_rows(len(own.y), seed)]
        return fitted("linear", city.coordinates[own.rows], own.y)

    first = guess(known)
    # A training region's context comes from other blocks' labels alone, as that of a region far from any label will.
    inner, parts = deal_blocks(known.block, known.y, _INNER_FOLDS), []
    if not np.ptp(inner):
        inner = np.arange(len(inner)) % _INNER_FOLDS
    for fold in np.unique(inner):
        others = known[inner != fold]
        parts.append(_context(city, guess(others), others, classes).iloc[known.rows[inner == fold]])
    context = pd.concat(parts).loc[known.rows]
    x = np.hstack([city.x[known.rows], context], dtype=city.x.dtype)

    sample = some_rows(len(x), seed)
    own_x, own_y, own_fold = x[sample], known.y[sample], inner[sample]
    chances = np.empty((len(families), len(sample), len(classes)))
    for out in (own_fold == fold for fold in np.unique(own_fold)):
        chances[:, out] = [np.exp(fitted(family, own_x[~out], own_y[~out]).logs(own_x[out])) for family in families]
    weights = mixing_weights(chances[:, np.arange(len(sample)), own_y])
    members = [fitted(family, x, known.y) for family in families]
    second = Classifier(Average(np.arange(len(classes)), [own.estimator for own in members], weights), members[0].prior)
    named = ", ".join(f"{family} {weight:.2f}" for family, weight in zip(families, weights, strict=True))
    calibration = Calibration.fit(np.log(np.tensordot(weights, chances, 1)), own_y)
    return Model(classes, first, context.columns, named, second, calibration, mixes.uses, unmixing)


def adapted(city: City, known: Known) -> Model:
    """The pretrained model, moved a little by labels of its `CLASSES`.

    A few labels are no sample of the city, since people label what they know. So its own answers count as labels too.
    """
    classes, rows = list(CLASSES), np.flatnonzero(city.enough)
    mixes, rows = Mixes.of(classes, known.rows, known.y), rows[some_rows(len(rows), 0)]

    def moved(names: list[str], targets: np.ndarray, of_shares: bool) -> Linear:
        start = city.space.start(city.pretrained, names, of_shares)
        answers = fit_linear(city.x[:0], targets[:0], PENALTY, start).predict_proba(city.x[rows])
        weight = (_OWN_ANSWERS + 3 * len(targets)) / len(rows)
        return fit_linear(city.x[np.append(known.rows, rows)], np.vstack([targets, weight * answers]), PENALTY, start)

    even = np.full(len(classes), 1 / len(classes))
    second, first = Classifier(moved(classes, np.eye(len(classes))[known.y], False), even), Classifier(None, even)
    no_context = _context(city, first, None, classes).columns[:0]
    return Model(
        classes,
        first,
        no_context,
        "linear",
        second,
        Calibration(1.0),
        mixes.uses,
        moved(mixes.uses, mixes.shares, True),
    )


def some_rows(size: int, seed: int, most: int = _CHOOSING_ROWS) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).permutation(size)[:most])


def _context(city: City, first: Classifier, known: Known | None, classes: list[str]) -> pd.DataFrame:
    """The mix of uses among each region's partners: their labels where known, and otherwise the first guess."""
    uses = np.where(city.enough[:, None], np.exp(first.logs(city.coordinates)), first.prior)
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
