"""Label every region, score the labels on held-out folds, and say what departs, what changed and what to label next."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score
from threadpoolctl import threadpool_limits

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.storage.store import Store
from citytide.training.clustering import given_labels
from citytide.training.controls import control_runs
from citytide.training.folds import Labelled, labelled_regions, one_to_a_core
from citytide.training.fusion.baselines import ablations, forest_run
from citytide.training.fusion.change import find_changes
from citytide.training.fusion.departures import NO_OTHER_USES, other_uses, plan_against_use
from citytide.training.fusion.evidence import Evidence, read_evidence
from citytide.training.fusion.mapping import FoldModel, Scene, chances, fit_folds, judged, shares_in
from citytide.training.fusion.model import City, Known, Model, fit
from citytide.training.fusion.portable import Fusion, nothing, simpler_spaces
from citytide.training.fusion.pretrained import CLASSES, MIXED, Pretrained
from citytide.training.fusion.reasons import kind_of
from citytide.training.fusion.shares import Mixes
from citytide.training.fusion.suggestions import to_label, worksheet
from citytide.training.fusion.zones import dissolved, zones_of
from citytide.training.outcome import Outcome, Run, progress
from citytide.training.reuse import classified
from citytide.training.scoring import score

_FEW_LABELS = 30  # under which `mixed` is taken to be unlabelled so far, and not unwanted
_SIMPLER_LABELS = 2000


def train(config: Config, store: Store) -> Outcome:
    scene, families = _scene(config, store), config.fusion.families
    if not config.inputs.labels:
        return _pretrained(config, store, scene, "There are no labels.")
    try:
        labelled = _labelled(config, scene.evidence, store.read("labels").to_pandas())
    except CitytideError as error:  # the first few labels are what the suggestions are for
        return _pretrained(config, store, scene, str(error))

    progress(f"fusion: {len(labelled.y):,} labelled regions of {scene.evidence.enough.sum():,}")
    city, given = scene.own_city, _given_shares(store, scene.evidence)
    mixes = Mixes.of(labelled.classes, labelled.rows, labelled.y, given)
    fold_models = fit_folds(city, labelled, families, config.seed, mixes)
    with threadpool_limits(1):
        trials = list(ablations(config, scene, labelled)) if config.fusion.ablations else []
    found = judged(scene, city, fold_models, labelled.rows)
    held_out = found.iloc[labelled.rows]
    predicted = pd.Index(labelled.classes).get_indexer(held_out["label"])
    metrics, details = score(labelled, predicted, chances(held_out).to_numpy(), config.seed)
    if mixes.are_given:
        own = mixes[np.isin(mixes.rows, given.index)]
        metrics["share_r2"] = float(
            r2_score(own.shares, shares_in(found).iloc[own.rows], multioutput="variance_weighted")
        )
    *by_fold, family = (own.model.family for own in fold_models)
    params = config.fusion.model_dump() | {"family": family, "family_by_fold": by_fold}
    some = np.sort(np.random.default_rng(config.seed).permutation(len(labelled.y))[:_SIMPLER_LABELS])
    known = Known(labelled.rows, labelled.y, labelled.block)[some]
    model = _portable(config, scene, fold_models[-1].model, known, mixes[:: len(mixes.rows) // _SIMPLER_LABELS + 1])
    runs = [Run("fusion", "method", params, metrics, details, model=model), *trials]
    runs += [forest_run(scene.evidence.week, labelled, config.seed)] if scene.evidence.week else []
    found["held_out"] = found.index.isin(labelled.rows)
    return _outcome(config, store, scene, found, runs + control_runs(labelled, config.seed), labelled.notes, labelled)


def label(config: Config, store: Store, model: Fusion) -> Outcome:
    scene = _scene(config, store)
    found, notes = model.label(scene), []
    if scene.evidence.enough.any() and (lacking := model.space.lacking(scene.groups)):
        kinds = ", ".join(sorted({*map(kind_of, lacking)}))
        notes = [f"This city doesn't give {kinds} as the model knows them, so it labels without."]
    scored = classified(config, store, "fusion", scene.evidence.regions.join(found), chances(found), notes)
    try:
        labelled = _labelled(config, scene.evidence, store.read("labels").to_pandas()) if config.inputs.labels else None
    except CitytideError:
        labelled = None
    return _outcome(config, store, scene, found, scored.runs, scored.notes, labelled)


def _scene(config: Config, store: Store) -> Scene:
    return Scene(read_evidence(config, store), Pretrained.read(config.fusion.pretrained))


def _labelled(config: Config, evidence: Evidence, labels: pd.DataFrame) -> Labelled:
    """Labels of the pretrained model's classes may leave one of them to it."""
    names = {*labels["label"]}
    known = CLASSES if names <= {*CLASSES} and (MIXED in names or len(labels) < _FEW_LABELS) else ()
    return labelled_regions(evidence.regions, labels, evidence.enough, config.scoring.folds, config.seed, known)


def _given_shares(store: Store, evidence: Evidence) -> pd.DataFrame:
    """Row of the regions × use, for those with enough data."""
    rows = store.read("label_shares").to_pandas()
    row = pd.Index(evidence.regions["region"]).get_indexer(rows["region"])
    shares = rows.assign(row=row)[(row >= 0) & evidence.enough[row]].pivot(index="row", columns="label", values="share")
    return shares.fillna(0).div(shares.sum(axis=1), axis=0)


def _portable(config: Config, scene: Scene, model: Model, known: Known, mixes: Mixes | None = None) -> Fusion:
    def fitted(city: City) -> Model:
        alone = replace(city, contexts=city.contexts[:1])  # another city may have no trips
        return fit(alone, known, model.classes, config.fusion.families, config.seed, mixes)

    return Fusion(
        scene.space, model, one_to_a_core(lambda own: Fusion(own, fitted(scene.city(own))), simpler_spaces(scene))
    )


def _pretrained(config: Config, store: Store, scene: Scene, why: str) -> Outcome:
    """With too few labels to score, those of the pretrained model's classes adapt it."""
    evidence, run = scene.evidence, Run("fusion", "method", config.fusion.model_dump(), {"regions": 0.0})
    if not evidence.enough.any() or "tides" not in scene.groups:
        note = f"{why} Without them it takes enough data on a working day's rhythm, so every region is unknown."
        return _outcome(config, store, scene, nothing(evidence), [run], [note])
    y = pd.Index(CLASSES).get_indexer(
        pd.Series(given_labels(config, store, evidence.regions["region"]), dtype="str").str.lower()
    )
    rows = np.flatnonzero((y >= 0) & evidence.enough)
    known, city = Known(rows, y[rows], np.arange(len(rows))), scene.own_city
    model = fit(city, known, list(CLASSES), ["linear"], config.seed)
    found = judged(scene, city, [FoldModel(model, known, np.flatnonzero(evidence.enough))], rows)
    adapted = f", adapted to {len(rows)} labels" if len(rows) else ""
    note = f"{why} The map is that of a model that was fitted to other cities{adapted}. Nothing is scored."
    run = replace(run, metrics={"regions": float(evidence.enough.sum())}, model=_portable(config, scene, model, known))
    return _outcome(config, store, scene, found, [run], [note])


def _outcome(
    config: Config,
    store: Store,
    scene: Scene,
    found: pd.DataFrame,
    runs: list[Run],
    notes: list[str],
    labelled: Labelled | None = None,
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
    if config.inputs.labels:
        others = other_uses(scene.own_city, labelled, config.seed) if labelled else NO_OTHER_USES
        tables |= plan_against_use(store, evidence, found, others)
    notes = [
        f"A region is unknown if it has {evidence.rule}, "
        "if no use is clearly the likeliest, or if it is unlike the labelled ones.",
        *notes,
        changes.note,
    ]
    if config.shares_towers:
        notes.append("Each tower's people are shared over the area that it serves.")
    labels = store.read("labels").to_pandas() if config.inputs.labels else None
    result = regions[["region", "geometry"]].join(found)[["region", *found, "geometry"]]
    sheet = worksheet(suggested, regions[evidence.listed], labels)
    return Outcome(result[evidence.listed].reset_index(drop=True), runs, notes, tables, {"to_label": sheet})
