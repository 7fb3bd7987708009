"""The outcome of a registered classifier on a city that may have no labels, or other ones."""

from dataclasses import replace

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.storage.results import UNKNOWN
from citytide.storage.store import Store
from citytide.training.clustering import given_labels
from citytide.training.controls import control_runs
from citytide.training.folds import MIN_PER_CLASS, MIN_REGIONS, labelled_regions
from citytide.training.outcome import Outcome, Run
from citytide.training.scoring import score


def classified(
    config: Config,
    store: Store,
    method: str,
    zones: GeoDataFrame,
    probabilities: pd.DataFrame,
    notes: list[str],
    enough: np.ndarray | None = None,
) -> Outcome:
    """`zones` has each region's `label` and `confidence`; `probabilities` has its rows, and a column per class.

    The regions with `enough` data are scored: by default, those with a label.
    """
    zones = zones.assign(given_label=given_labels(config, store, zones["region"]), held_out=False)
    zones = zones[["region", "label", "confidence", "given_label", "held_out", "geometry"]]
    known, classes = (zones["label"] != UNKNOWN).to_numpy() if enough is None else enough, list(probabilities.columns)
    unscored = Run(method, "method", {}, {"regions": float(known.sum())})
    if not config.inputs.labels:
        return Outcome(zones, [unscored], notes)

    labels = store.read("labels").to_pandas()
    if foreign := sorted(set(zones["given_label"].dropna()) - {*classes, UNKNOWN}):
        notes = [
            *notes,
            f"Not scored, since the model knows only {', '.join(classes)}: {', '.join(foreign[:12])}. "
            "`label_map` can rename them.",
        ]
    try:
        labelled = labelled_regions(
            zones, labels[labels["label"].isin(classes)], known, config.scoring.folds, config.seed
        )
    except CitytideError:  # the map needs no labels, so too few of them must not cost it
        reason = f"{MIN_REGIONS} labelled regions with data, and {MIN_PER_CLASS} in each of two of the model's classes"
        return Outcome(zones, [unscored], [*notes, f"There are no scores: they take {reason}, in several folds."])

    absent = [name for name in classes if name not in labelled.classes]
    order = pd.Index(labelled.classes + absent)
    predicted = order.get_indexer(zones["label"].to_numpy()[labelled.rows])
    chances = probabilities[order].to_numpy()[labelled.rows]
    metrics, details = score(replace(labelled, classes=list(order)), predicted, chances, config.seed)
    notes = [
        *notes,
        *labelled.notes,
        "No region is held out from a registered model: if it learnt from these same regions, the scores flatter it. "
        "The controls are fitted to this city's labels, by fold.",
    ]
    if np.any(predicted >= len(labelled.classes)):
        notes.append(f"Predictions of {', '.join(absent)} count as errors, and have no column in the confusion matrix.")
    controls = [replace(run, model=None) for run in control_runs(labelled, config.seed)]
    return Outcome(zones, [Run(method, "method", {}, metrics, details | {"held_out": False}), *controls], notes)
