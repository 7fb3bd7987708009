"""Train UFAI and its baselines on the same folds, and label every region."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.storage.privacy.support import Support, listed_regions
from citytide.storage.store import Store
from citytide.training.controls import control_runs
from citytide.training.folds import Labelled, labelled_regions
from citytide.training.loop import device
from citytide.training.outcome import Outcome, Run, progress
from citytide.training.reuse import classified
from citytide.training.scoring import score
from citytide.training.ufai.baselines import BASELINES, UNPUBLISHED, fit_baseline, pooled
from citytide.training.ufai.dataset import Dataset
from citytide.training.ufai.model import WeekModel
from citytide.training.ufai.network import fit_network
from citytide.training.ufai.weeks import Votes


def train(config: Config, store: Store) -> Outcome:
    regions = listed_regions(config, store)
    labels = store.read("labels").to_pandas()
    dataset = _dataset(config, store, regions)
    labelled = labelled_regions(regions, labels, dataset.enough, config.scoring.folds, config.seed)
    fitted = list(_fit_all(dataset, labelled, config))

    fold = np.full(len(regions), -1)
    fold[labelled.rows] = labelled.fold
    votes = [Votes(len(regions), len(labelled.classes)) for _ in fitted]
    for region, _, inputs in dataset.inputs(dataset.enough):
        for (run, model), own_votes in zip(fitted, votes, strict=True):
            rows = (fold[region] >= 0) | (run.role == "method")  # baselines are scored, not mapped
            own_votes.add(region[rows], model.probabilities(inputs[rows], fold[region[rows]]))

    runs = []
    for (run, model), own_votes in zip(fitted, votes, strict=True):
        metrics, details = score(
            labelled, own_votes.winners[labelled.rows], own_votes.probabilities[labelled.rows], config.seed
        )
        runs.append(replace(run, metrics=metrics, details=details, model=None if run.name in UNPUBLISHED else model))
    zones = regions.join(fitted[0][1].labels(votes[0])).assign(
        given_label=regions["region"].map(labels.set_index("region")["label"]), held_out=fold >= 0
    )
    return Outcome(
        zones[["region", "label", "confidence", "given_label", "held_out", "geometry"]],
        runs + control_runs(labelled, config.seed),
        [dataset.rule, *labelled.notes],
    )


def label(config: Config, store: Store, model: WeekModel) -> Outcome:
    regions = listed_regions(config, store)
    dataset = _dataset(config, store, regions)
    if dataset.layout != model.layout:
        raise CitytideError(
            f"It takes weeks of {model.layout}, and this city's have {dataset.layout}. "
            "Use a model that was trained on the same kind of input."
        )
    votes = Votes(len(regions), len(model.classes))
    for region, _, inputs in dataset.inputs(dataset.enough):
        votes.add(region, model.probabilities(inputs, np.full(len(region), -1)))
    probabilities = pd.DataFrame(votes.probabilities, columns=model.classes)
    return classified(config, store, "ufai", regions.join(model.labels(votes)), probabilities, [dataset.rule])


def _dataset(config: Config, store: Store, regions: pd.DataFrame) -> Dataset:
    return Dataset(store, regions["region"], config, Support(config, store, regions["region"]).may_label)


def _fit_all(dataset: Dataset, labelled: Labelled, config: Config) -> Iterator[tuple[Run, WeekModel]]:
    """Each model, fitted once per fold, with its run as yet unscored."""
    owner, x = dataset.sample(labelled.rows, config.ufai.max_samples)
    y, classes = labelled.y[owner], len(labelled.classes)
    splits = [(fitting[owner], validation[owner]) for fitting, validation in map(labelled.split, labelled.folds)]
    progress(f"ufai: {len(x):,} weeks of {len(labelled.y):,} labelled regions, {len(splits)} folds, on {device()}")

    networks = [fit_network(x, y, *split, classes, config.ufai, config.seed) for split in splits]
    curves = {f"{name}/fold_{i}": curve for i, (_, losses) in enumerate(networks) for name, curve in losses.items()}
    yield (
        Run("ufai", "method", config.ufai.model_dump() | {"device": device().type}, {}, curves=curves),
        WeekModel(dataset.layout, labelled.classes, [network for network, _ in networks]),
    )

    progress(f"ufai: {len(BASELINES)} baselines")
    features = pooled(x)
    for name, baseline in BASELINES.items():
        fits = fit_baseline(baseline, features, y, splits, classes, config.seed)
        yield (
            Run(name, "baseline", baseline.fixed | {f"{baseline.setting}_by_fold": [value for _, value in fits]}, {}),
            WeekModel(dataset.layout, labelled.classes, [member for member, _ in fits]),
        )
