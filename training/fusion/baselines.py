"""What `fusion` is scored beside: a forest on hourly shares, and itself with one kind of signal left out."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from citytide.conf.settings import Config
from citytide.storage.features.weeks import UsualWeek
from citytide.training.folds import Labelled
from citytide.training.fusion.mapping import Scene, fit_folds
from citytide.training.fusion.model import CONTEXTS, City
from citytide.training.fusion.reasons import kind_of
from citytide.training.outcome import Run
from citytide.training.scoring import held_out_probabilities, score
from citytide.udfs.aggregates.week_sums import WEEKEND, WORKING_DAYS

_FOREST = {"n_estimators": 100, "class_weight": "balanced", "min_samples_leaf": 3}


def hourly_shares(week: UsualWeek) -> np.ndarray:
    hours = week.sums[:, : week.counted_channels]
    hours = hours.reshape(*hours.shape[:3], 24, -1).sum(axis=4)
    x = np.hstack([hours[:, :, days].sum(axis=2).reshape(len(hours), -1) for days in (WORKING_DAYS, WEEKEND)])
    return x / x.sum(axis=1, keepdims=True).clip(1e-9)


def forest_run(week: UsualWeek, labelled: Labelled, seed: int) -> Run:
    forest = partial(RandomForestClassifier, **_FOREST, random_state=seed, n_jobs=-1)
    # Rounded, since threads add the trees up in any order.
    probabilities = held_out_probabilities(labelled, forest, hourly_shares(week)[labelled.rows]).round(9)
    return Run("forest", "baseline", _FOREST, *score(labelled, probabilities.argmax(axis=1), probabilities, seed))


def ablations(config: Config, scene: Scene, labelled: Labelled) -> Iterator[Run]:
    city, families = scene.own_city, config.fusion.families
    contexts = list(CONTEXTS[: 1 + city.neighbours.has_trips + city.neighbours.has_people])
    for kind in dict.fromkeys(map(kind_of, [*scene.space.parts, *contexts])):
        space = scene.space_of({name: own for name, own in scene.groups.items() if kind_of(name) != kind})
        without = replace(scene.city(space), contexts=[name for name in contexts if kind_of(name) != kind])
        yield _held_out(f"without {kind}", without, labelled, families, config.seed)
    for family in families:
        yield _held_out(f"{family} only", city, labelled, [family], config.seed)


def _held_out(name: str, city: City, labelled: Labelled, families: list, seed: int) -> Run:
    probabilities, predicted = np.zeros((len(city.x), len(labelled.classes))), np.zeros(len(city.x), int)
    for model, known, rows in fit_folds(city, labelled, families, seed, rest=False):
        probabilities[rows] = model.probabilities(model.inputs(city, known, rows))
        predicted[rows] = model.decide(probabilities[rows])
    probabilities, predicted = probabilities[labelled.rows], predicted[labelled.rows]
    return Run(name, "baseline", {"families": families}, *score(labelled, predicted, probabilities, seed))
