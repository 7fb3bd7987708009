"""`make evaluate`: every method on every real set that it can use, at default settings and with the given folds.

Usage: python benchmarks/evaluate.py [FOLDER] [--sets NAME ...] [--methods NAME ...]

The scores go to one table, and to the MLflow store FOLDER/mlflow.db. `fusion` starts from a pretrained model that
never saw the set's city. A region that a method leaves unknown is an error.
"""

import argparse
import logging
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from fit_pretrained import fitted
from real_sets import real_sets
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score, r2_score

import citytide
from citytide.conf.methods.fusion import Fusion
from citytide.conf.settings import METHODS
from citytide.planning.plan import unmet_requirement
from citytide.storage.store import Store
from citytide.training.folds import labelled_regions, one_to_a_core
from citytide.training.fusion import train
from citytide.training.fusion.baselines import hourly_shares
from citytide.training.fusion.mapping import Scene
from citytide.training.fusion.model import Known, fit
from citytide.training.fusion.pretrained import CLASSES
from citytide.training.scoring import calibration_error

FEW_LABELS, DRAWS = 60, 20
GROUPS = {
    "dpmm": ("cluster", "index == index"),
    "tp2e": ("type", "from_hour <= 12 < to_hour"),
    "embedding": ("label", "day_type != 'weekend'"),
}


def macro_f1(own, predicted):
    given = own.scored["label"]
    return f1_score(given, predicted.reindex(given.index).fillna("unknown"), labels=given.unique(), average="macro")


def share_r2(own, result):
    """Of the share that is not housing."""
    found = result["share_residential"].reindex(own.scored.index)
    return r2_score(own.scored["share_residential"], found.fillna(found.mean()))


def as_uses(groups, zones):
    """A method without labels: each group takes the use that is most over-represented in it, in the other folds."""
    uses, groups = pd.Series("unknown", zones.index), groups.reindex(zones.index)
    for fold, held_out in zones.groupby("fold"):
        others = zones["fold"] != fold
        shares = pd.crosstab(groups[others], zones["label"][others], normalize="columns")
        uses[held_out.index] = groups[held_out.index].map(shares.idxmax(axis=1))
    return uses


def beside_a_forest(own, scene, count=None, seed=0):
    """The macro-F1 of a class-balanced forest, and with `count` of fusion too, from so many of each fold's labels."""
    regions, random = scene.evidence.regions, np.random.default_rng(seed)
    labelled = labelled_regions(regions, own.scored.reset_index(), scene.evidence.enough, 5, 0)
    x, everything = hourly_shares(scene.evidence.week), Known(labelled.rows, labelled.y, labelled.block)
    found = np.full((2, len(regions)), -1)
    for fold in labelled.folds:
        known = everything[np.sort(random.permutation(np.flatnonzero(labelled.fold != fold))[:count])]
        out = labelled.rows[labelled.fold == fold]
        forest = RandomForestClassifier(
            100 if count else 500, class_weight="balanced", min_samples_leaf=3, random_state=seed
        )
        found[0, out] = forest.fit(x[known.rows], known.y).predict(x[out])
        if count:
            model = fit(scene.own_city, known, labelled.classes, Fusion().families, seed)
            found[1, out] = model.decide(model.probabilities(model.inputs(scene.own_city, known, out)))
    return [macro_f1(own, pd.Series(np.array([*labelled.classes, "unknown"])[y], regions["region"])) for y in found]


def fusion_scores(own, scene, settings):
    def result(config):
        return citytide.read(citytide.run(config, "fusion"), "fusion").set_index("region")

    bare = result(own.config(*settings))
    scored = bare.loc[own.scored.index]
    few = np.mean(one_to_a_core(partial(beside_a_forest, own, scene, FEW_LABELS), range(DRAWS)), axis=0)
    scores = {
        "fusion": macro_f1(own, bare["label"]),
        "forest": beside_a_forest(own, scene)[0],
        f"fusion with {FEW_LABELS} labels": few[1],
        f"forest with {FEW_LABELS} labels": few[0],
        "calibration error": calibration_error(
            scored["confidence"].fillna(0).to_numpy(), (scored["label"] == own.scored["label"]).to_numpy()
        ),
        "share R2 from labels": share_r2(own, bare),
        "share R2 from shares": share_r2(own, result(own.config(*settings, with_shares=True))),
    }
    without = own.config(*settings, pois=None)
    scores["fusion without POIs"] = macro_f1(own, result(without)["label"])
    if set(own.scored["label"]) == set(CLASSES):
        unlabelled = train.train(
            config := own.config(*settings, "inputs.labels=null"), Store(config.output)
        ).zones.set_index("region")
        scores |= {
            "fusion without labels": macro_f1(own, unlabelled["label"]),
            "share R2 without labels": share_r2(own, unlabelled),
        }
    return scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("out/evaluate"))
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    arguments, table = parser.parse_args(), {}
    logging.getLogger("citytide").setLevel(logging.WARNING)
    scenes, store = (
        {own: own.scene() for own in real_sets(arguments.folder)},
        f"sqlite:///{arguments.folder.absolute()}/mlflow.db",
    )
    for own in (own for own in scenes if own.name in (arguments.sets or [own.name])):
        pretrained, path = fitted(scenes, without=own.city), own.folder / own.name / "pretrained.json"
        path.write_text(pretrained.text())
        settings = [
            f"fusion.pretrained={path}",
            f"mlflow.uri={store}",
            f"mlflow.experiment={own.name}",
            f"mlflow.model_prefix={own.name}",
        ]
        config, scores = own.config(*settings), table.setdefault(own.name, {})
        if "fusion" in arguments.methods:
            scores |= fusion_scores(own, Scene(scenes[own].evidence, pretrained), settings)
        for method in (name for name in arguments.methods if name != "fusion" and not unmet_requirement(config, name)):
            result = citytide.read(citytide.run(config, method), method)
            column, query = GROUPS.get(method, ("label", "index == index"))
            found = result.query(query).set_index("region")[column]
            scores[method] = macro_f1(own, as_uses(found, own.scored) if method in GROUPS else found)
    table = pd.DataFrame(table)
    table["mean"] = table.mean(axis=1)
    print(table.round(3).to_string(na_rep=""))
    table.to_csv(arguments.folder / "scores.csv")

    from citytide.training.tracking.runs import mlflow

    mlflow.set_tracking_uri(store)
    mlflow.set_experiment(experiment_id=_experiment(mlflow, arguments.folder))
    for name, row in table.iterrows():
        with mlflow.start_run(run_name=name):
            mlflow.log_metrics(row.dropna().to_dict())


def _experiment(mlflow, folder):
    known = mlflow.get_experiment_by_name("evaluate")
    return (
        known.experiment_id
        if known
        else mlflow.create_experiment("evaluate", (folder.absolute() / "mlartifacts").as_uri())
    )


if __name__ == "__main__":
    main()
