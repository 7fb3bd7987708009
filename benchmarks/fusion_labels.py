"""How many suggested labels it takes to score as well as a number of random ones.

Usage: python benchmarks/fusion_labels.py CITY.yaml [--seeds FIRST LAST], on a city whose tables are built

For each seed, a third of the labelled regions is set aside to score on. The others give up their labels ten at a time,
starting from none.
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score
from threadpoolctl import threadpool_limits

import citytide
from citytide.storage.store import Store
from citytide.training.folds import labelled_regions, on_sphere
from citytide.training.fusion.evidence import read_evidence
from citytide.training.fusion.mapping import Scene
from citytide.training.fusion.model import Known, adapted, fit
from citytide.training.fusion.suggestions import rank

BATCH, MOST = 10, 160


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("--seeds", nargs=2, type=int, default=[100, 119])
    arguments = parser.parse_args()
    config = citytide.load_config(arguments.config)
    store = Store(config.output)
    scene = Scene(evidence := read_evidence(config, store))
    city, given = (
        scene.own_city,
        labelled_regions(evidence.regions, store.read("labels").to_pandas(), evidence.enough, 5, 0),
    )
    truth, points = Known(given.rows, given.y, given.block), on_sphere(given.lon_lat)
    width = evidence.regions["km2"][evidence.enough].median() ** 0.5

    def learnt(known, classes):
        model = fit(city, known, classes, ["ordered", "linear"], 0)
        return model, model.probabilities(model.inputs(city, known, given.rows))

    start, rows = (first := adapted(city, truth[:0])).probabilities(first.inputs(city, None, given.rows)), []
    for seed in range(arguments.seeds[0], arguments.seeds[1] + 1):
        test, pool = np.split(np.random.default_rng(seed).permutation(len(given.y)), [len(given.y) // 3])
        for way in ("random", "suggested"):
            taken, chances = np.zeros(len(pool), bool), start
            for count in range(BATCH, MOST + 1, BATCH):
                if way == "random":
                    taken[:count] = True
                else:
                    taken[
                        rank(city.coordinates[given.rows[pool]], chances[pool], taken, points[pool], width, BATCH)
                    ] = True
                model, chances = learnt(truth[pool[taken]], given.classes)
                f1 = f1_score(given.y[test], model.decide(chances[test]), labels=np.unique(given.y), average="macro")
                rows.append((way, count, f1))
    curves = pd.DataFrame(rows, columns=["way", "labels", "f1"]).groupby(["labels", "way"])["f1"].mean().unstack()
    reached = np.interp(curves["random"], curves["suggested"].cummax(), curves.index, right=np.nan)
    print(curves.assign(suggested_to_match=reached, share=reached / curves.index).round(3).to_string())


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
