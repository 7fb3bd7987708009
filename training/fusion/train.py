"""Label every region, score the labels on held-out folds, and say what changed and what to label next."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from citytide.conf.errors import CitytideError
from citytide.conf.load import load_config
from citytide.conf.settings import Config
from citytide.storage.results import UNKNOWN
from citytide.storage.store import Store
from citytide.training.clustering import given_labels
from citytide.training.controls import control_runs
from citytide.training.folds import Labelled, labelled_regions
from citytide.training.fusion.baselines import ablations, forest_run
from citytide.training.fusion.change import find_changes
from citytide.training.fusion.evidence import Evidence, read_evidence
from citytide.training.fusion.mapping import Scene, chances, fit_folds, judged, with_unknown
from citytide.training.fusion.model import Known, Model, fit
from citytide.training.fusion.space import Space
from citytide.training.fusion.suggestions import to_label, worksheet
from citytide.training.fusion.zones import dissolved, zones_of
from citytide.training.outcome import LABELS, Outcome, Run, Signature, progress
from citytide.training.reuse import classified
from citytide.training.scoring import score


@dataclass(frozen=True)
class Fusion:
    """The model that is logged. It reads many tables, so it takes a city and not rows."""

    space: Space
    model: Model

    signature = Signature({"config": "string"}, {"region": "string", **LABELS, "reasons": "string"})

    def __call__(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Every region of the city whose CITY.yaml the one row's `config` names."""
        config = load_config(rows["config"].item())
        scene = Scene(read_evidence(config, Store(config.output)))
        return scene.evidence.regions[["region"]].join(self.label(scene))[scene.evidence.listed].reset_index(drop=True)

    def label(self, scene: Scene) -> pd.DataFrame:
        if not scene.evidence.enough.any():
            return _nothing(scene.evidence)
        return judged(scene, scene.city(self.space), [(self.model, None, np.flatnonzero(scene.evidence.enough))])


def train(config: Config, store: Store) -> Outcome:
    scene = Scene(read_evidence(config, store))
    try:
        labels = store.read("labels").to_pandas() if config.inputs.labels else None
        labelled = labels is not None and _labelled(config, scene.evidence, labels)
    except CitytideError as error:  # the first few labels are what the suggestions are for
        return _from_types(config, store, scene, str(error))
    if not labelled:
        return _from_types(config, store, scene, "There are no labels.")

    progress(f"fusion: {len(labelled.y):,} labelled regions of {scene.evidence.enough.sum():,}")
    city = scene.city(scene.space)
    fold_models = fit_folds(city, labelled, config.fusion.families, config.seed)
    with threadpool_limits(1):
        trials = list(ablations(config, city, labelled)) if config.fusion.ablations else []
    found = judged(scene, city, fold_models)
    held_out = found.iloc[labelled.rows]
    predicted = pd.Index(labelled.classes).get_indexer(held_out["label"])
    metrics, details = score(labelled, predicted, chances(held_out).to_numpy(), config.seed)
    *by_fold, family = (model.family for model, *_ in fold_models)
    params = config.fusion.model_dump() | {"family": family, "family_by_fold": by_fold}
    runs = [Run("fusion", "method", params, metrics, details, model=Fusion(scene.space, fold_models[-1][0])), *trials]
    runs += [forest_run(scene.evidence.week, labelled, config.seed)] if scene.evidence.week else []
    found["held_out"] = found.index.isin(labelled.rows)
    return _outcome(config, store, scene, found, runs + control_runs(labelled, config.seed), labelled.notes)


def label(config: Config, store: Store, model: Fusion) -> Outcome:
    scene = Scene(read_evidence(config, store))
    found = model.label(scene)
    scored = classified(config, store, "fusion", scene.evidence.regions.join(found), chances(found), [])
    return _outcome(config, store, scene, found, scored.runs, scored.notes)


def _labelled(config: Config, evidence: Evidence, labels: pd.DataFrame) -> Labelled:
    return labelled_regions(evidence.regions, labels, evidence.enough, config.scoring.folds, config.seed)


def _from_types(config: Config, store: Store, scene: Scene, why: str) -> Outcome:
    """Without labels to learn from, DPMM's types stand in for them."""
    evidence, run = scene.evidence, Run("fusion", "method", config.fusion.model_dump(), {"regions": 0.0})
    types = pd.Series(dtype=object)
    try:
        labelled = _labelled(
            config, evidence, pd.DataFrame({"region": types.index, "label": types.array, "fold": None})
        )
    except CitytideError:
        note = f"{why} DPMM finds no two types to start from, so every region is unknown."
        return _outcome(config, store, scene, _nothing(evidence), [run], [note])
    known = Known(labelled.rows, labelled.y, labelled.block)
    with threadpool_limits(1):
        model = Fusion(scene.space, fit(scene.city(scene.space), known, labelled.classes, ["linear"], config.seed))
    note = f"{why} The map shows DPMM's activity types, and confidence is in those. Nothing is scored."
    run = replace(run, metrics={"regions": float(evidence.enough.sum())}, model=model)
    return _outcome(config, store, scene, model.label(scene), [run], [note])


def _nothing(evidence: Evidence) -> pd.DataFrame:
    found = pd.DataFrame(
        {"label": UNKNOWN, "confidence": np.nan, "reasons": "nothing to learn from"}, evidence.regions.index
    )
    return with_unknown(found[evidence.enough], evidence)


def _outcome(
    config: Config, store: Store, scene: Scene, found: pd.DataFrame, runs: list[Run], notes: list[str]
) -> Outcome:
    evidence, regions = scene.evidence, scene.evidence.regions
    road_m = config.regions.reach_m * bool(config.regions.path)
    numbers, outlines = zones_of(regions.geometry.to_numpy(), found["label"].to_numpy(), road_m)
    zone = pd.array(numbers, "Int64")
    zone[zone < 0] = pd.NA
    found = found.assign(
        given_label=given_labels(config, store, regions["region"]), held_out=found.get("held_out", False), zone=zone
    )
    suggested, changes = to_label(scene, found, config.fusion.suggestions), find_changes(store, evidence, config.change)
    tables = {
        "zones": dissolved(config, store, evidence, found, outlines),
        "change": regions[["region", "geometry"]].merge(changes.rows, on="region"),
        "to_label": suggested,
    }
    notes = [
        f"A region is unknown if it has {evidence.rule}, or no use is clearly the likeliest.",
        *notes,
        changes.note,
    ]
    if config.shares_towers:
        notes.append("Each tower's people are shared over the area that it serves.")
    labels = store.read("labels").to_pandas() if config.inputs.labels else None
    result = regions[["region", "geometry"]].join(found)[["region", *found, "geometry"]]
    sheet = worksheet(suggested, regions[evidence.listed], labels)
    return Outcome(result[evidence.listed].reset_index(drop=True), runs, notes, tables, {"to_label": sheet})
