"""A model of `fusion` that learnt from one real set, on other years, without its POIs, and in other cities.

Usage: python benchmarks/fusion_transfer.py [FOLDER]

Within a city, each fold is labelled by a model that never saw it.
"""

import argparse
import logging

import pandas as pd
from evaluate import macro_f1
from fit_pretrained import fitted
from real_sets import real_sets

from citytide.storage.store import Store
from citytide.training.fusion.mapping import Scene
from citytide.training.fusion.train import train
from citytide.training.tracking import model_files


def model_of(own, pretrained, held_out=None):
    path = own.folder / own.name / "transfer.json"
    path.write_text(pretrained.text())

    class Fewer(Store):
        def read(self, table):
            rows = super().read(table)
            return rows.filter((rows["fold"].to_pandas() != str(held_out)).to_numpy()) if table == "labels" else rows

    config = own.config(f"fusion.pretrained={path}")
    return model_files.loads(model_files.dumps(train(config, Fewer(config.output)).runs[0].model))


def labels(model, scene):
    return model.label(scene)["label"].set_axis(scene.evidence.regions["region"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default="out/evaluate")
    logging.getLogger("citytide").setLevel(logging.WARNING)
    scenes = {own: own.scene() for own in real_sets(parser.parse_args().folder)}
    sets = [own for own in scenes if own.city != "singapore"]  # whose classes are others
    for own in sets:
        targets = {
            "as it was": scenes[own],
            "without POIs": own.scene(f"output={own.folder / own.name / 'bare'}", pois=None),
        }
        for year in (2018, 2020) * (own.city == "seoul"):
            targets[year] = own.scene(f"output={own.folder / own.name / str(year)}", presence=f"presence_{year}.csv.gz")
        pretrained, folds = fitted(scenes, without=own.city), own.scored.groupby("fold").groups
        models = {fold: model_of(own, pretrained, int(fold)) for fold in folds}
        for name, scene in targets.items():
            found = pd.concat(labels(models[fold], Scene(scene.evidence))[ids] for fold, ids in folds.items())
            print(f"{own.name} on itself, {name}: {macro_f1(own, found):.3f}", flush=True)
        for other in (other for other in sets if other.city != own.city):
            found = labels(model_of(own, fitted(scenes, without=other.city)), scenes[other])
            print(f"{own.name} on {other.name}: {macro_f1(other, found):.3f}", flush=True)


if __name__ == "__main__":
    main()
