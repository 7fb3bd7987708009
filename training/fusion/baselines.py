"""What `fusion` is scored beside: a forest on hourly shares, and itself with one kind of signal left out."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from citytide.conf.settings import Config
from citytide.storage.features.weeks import UsualWeek
from citytide.training.folds import Labelled
from citytide.training.fusion.mapping import fit_folds
from citytide.training.fusion.model import CONTEXTS, City
from citytide.training.fusion.reasons import kind_of
from citytide.training.outcome import Run
from citytide.training.scoring import held_out_probabilities, score
from citytide.udfs.aggregates.week_sums import WEEKEND, WORKING_DAYS

_FOREST = {"n_estimators": 100, "class_weight": "balanced", "min_samples_leaf": 3}


def forest_run(week: UsualWeek, labelled: Labelled, seed: int) -> Run:
    hours = week.sums[labelled.rows, : 1 if week.counts_people else 2]
    hours = hours.reshape(*hours.shape[:3], 24, -1).sum(axis=4)
    x = np.hstack([hours[:, :, days].sum(axis=2).reshape(len(hours), -1) for days in (WORKING_DAYS, WEEKEND)])
    forest = partial(RandomForestClassifier, **_FOREST, random_state=seed, n_jobs=-1)
    # Rounded, since threads add the trees up in any order.
    probabilities = held_out_probabilities(labelled, forest, x / x.sum(axis=1, keepdims=True).clip(1e-9)).round(9)
    return Run("forest", "baseline", _FOREST, *score(labelled, probabilities.argmax(axis=1), probabilities, seed))


def ablations(config: Config, city: City, labelled: Labelled) -> Iterator[Run]:
    kinds, families = np.array([kind_of(name) for name in city.owners]), config.fusion.families
    contexts = list(CONTEXTS[: 1 + city.neighbours.has_trips + city.neighbours.has_people])
    for kind in dict.fromkeys([*kinds.tolist(), *map(kind_of, contexts)]):
        others = [name for name in contexts if kind_of(name) != kind]
        without = replace(city, x=city.x[:, kinds != kind], owners=city.owners[kinds != kind], contexts=others)
        yield _held_out(f"without {kind}", without, labelled, families, config.seed)
    for family in families:
        yield _held_out(f"{family} only", city, labelled, [family], config.seed)


def _held_out(name: str, city: City, labelled: Labelled, families: list, seed: int) -> Run:
    probabilities, predicted = np.zeros((len(city.x), len(labelled.classes))), np.zeros(len(city.x), int)
    for model, known, rows in fit_folds(city, labelled, families, seed, rest=False):
        probabilities[rows] = model.probabilities(model.inputs(city, known)[0][rows])
        predicted[rows] = model.decide(probabilities[rows])
    probabilities, predicted = probabilities[labelled.rows], predicted[labelled.rows]
    return Run(name, "baseline", {"families": families}, *score(labelled, predicted, probabilities, seed))
