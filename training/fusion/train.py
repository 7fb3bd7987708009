"""Label every region, score the labels on held-out folds, and say what departs, what changed and what to label next."""

from collections.abc import Callable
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
from citytide.training.fusion.model import CONTEXTS, City, Known, Model, adapted, fit, some_rows
from citytide.training.fusion.portable import Fusion, nothing, simpler_spaces
from citytide.training.fusion.pretrained import CLASSES, MIXED, Pretrained
from citytide.training.fusion.reasons import kind_of
from citytide.training.fusion.shares import Mixes
from citytide.training.fusion.space import Space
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
    some = some_rows(len(labelled.y), config.seed, _SIMPLER_LABELS)
    known = Known(labelled.rows, labelled.y, labelled.block)[some]
    few = mixes[:: len(mixes.rows) // _SIMPLER_LABELS + 1]
    model = _portable(
        scene, fold_models[-1].model, lambda own: fit(own, known, labelled.classes, families, config.seed, few)
    )
    runs = [Run("fusion", "method", params, metrics, details, model=model), *trials]
    runs += [forest_run(scene.evidence.week, labelled, config.seed)] if scene.evidence.week else []
    found["held_out"] = found.index.isin(labelled.rows)
    return _outcome(config, store, scene, found, runs + control_runs(labelled, config.seed), labelled.notes, labelled)


def label(config: Config, store: Store, model: Fusion) -> Outcome:
    scene = _scene(config, store)
    try:
        labelled = _labelled(config, scene.evidence, store.read("labels").to_pandas()) if config.inputs.labels else None
    except CitytideError:
        labelled = None
    found, notes, evidence = model.label(scene, labelled.rows if labelled else None), [], scene.evidence
    if evidence.enough.any() and (lacking := model.space.lacking(scene.groups)):
        kinds = ", ".join(sorted({*map(kind_of, lacking)}))
        notes = [f"Some of the model's signals are missing here, or in another form, and are left out: {kinds}."]
    scored = classified(config, store, "fusion", evidence.regions.join(found), chances(found), notes, evidence.enough)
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


def _portable(scene: Scene, model: Model, fitted: Callable[[City], Model]) -> Fusion:
    def simpler(space: Space) -> Fusion:
        return Fusion(space, fitted(replace(scene.city(space), contexts=CONTEXTS[:1])))  # a city may have no trips

    return Fusion(scene.space, model, one_to_a_core(simpler, simpler_spaces(scene)))


def _pretrained(config: Config, store: Store, scene: Scene, why: str) -> Outcome:
    """With too few labels to score, those of the pretrained model's classes adapt it."""
    evidence, run = scene.evidence, Run("fusion", "method", config.fusion.model_dump(), {"regions": 0.0})
    if not evidence.enough.any() or "tides" not in scene.groups:
        lacking = "a working day's hours, and of presence its night too" if evidence.enough.any() else "more data"
        progress(note := f"{why} A map without them takes {lacking}, so every region is unknown.")
        return _outcome(config, store, scene, nothing(evidence), [run], [note])
    given = pd.Series(given_labels(config, store, evidence.regions["region"]), dtype="str")
    y = pd.Index(CLASSES).get_indexer(given.str.lower())
    rows = np.flatnonzero((y >= 0) & evidence.enough)
    known = Known(rows, y[rows], np.arange(len(rows)))
    model = adapted(scene.own_city, known)
    found = judged(scene, scene.own_city, [FoldModel(model, known, np.flatnonzero(evidence.enough))], rows)
    moved = f", adapted to {len(rows)} labels" * bool(len(rows))
    note = f"The map is that of a model of other cities{moved}, and is not scored."
    note += f" Only labels named {', '.join(CLASSES)} adapt it; `label_map` renames others." * bool(
        (given.notna() & (y < 0)).any()
    )
    progress(f"fusion: {note}")
    run = replace(
        run,
        metrics={"regions": float(evidence.enough.sum())},
        model=_portable(scene, model, lambda city: adapted(city, known)),
    )
    return _outcome(
        config, store, scene, found, [run], [f"{why.replace('to learn from', 'to learn from alone')} {note}"]
    )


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
        tables |= plan_against_use(store, evidence, found, others, labelled.classes if labelled else [])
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
