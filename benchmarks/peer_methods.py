"""Each method's fitting beside its usual alternative, on the same tables. Baselines and MLflow are left out of both.

python benchmarks/peer_methods.py CITY.yaml OUTPUT prints both seconds for each.

A network's first fit is repeated, for as many batches, in a plain PyTorch loop with a DataLoader.
"""

import math
import sys
import time
from contextlib import suppress
from importlib import import_module
from unittest.mock import patch

import pandas as pd
import torch
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from torch.utils.data import DataLoader, TensorDataset

import citytide
from citytide.storage.store import Store
from citytide.training import loop
from citytide.training.dpmm import baselines, curves, model
from citytide.training.folds import labelled_regions
from citytide.training.fusion.evidence import read_evidence
from citytide.training.fusion.mapping import Scene, fit_folds

EPOCHS = 3


class Timed(Exception):
    pass


def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def plain_loop(network, loss, training, schedule):
    batches = DataLoader(TensorDataset(*map(torch.as_tensor, training)), schedule.batch_size, shuffle=True)
    optimiser = torch.optim.AdamW(network.train().parameters(), schedule.learning_rate)
    for _ in range(EPOCHS * math.ceil(schedule.min_steps / len(batches))):
        for batch in batches:
            optimiser.zero_grad()
            loss(network, *batch).backward()
            optimiser.step()


def network(method, config, store):
    real, times = loop.epochs, []

    def both(*arguments):
        ours = real(*arguments)
        next(ours)  # warms both up
        times.append(seconds(lambda: [next(ours) for _ in range(EPOCHS)]))
        times.append(seconds(lambda: plain_loop(*arguments)))
        raise Timed

    with patch.object(loop, "epochs", both), suppress(Timed):
        import_module(f"citytide.training.{method}.train").train(config, store)
    return times


def dpmm(config, store):
    found = curves.read_curves(store, store.read_geo("regions")["region"], None)
    found = found.of((found.arrivals + found.departures).sum(axis=1) >= config.scoring.min_events)
    model.fit(found.of(slice(50)), config.dpmm, 0)  # loads the kernel
    mixture = baselines.gaussian_mixture(config.dpmm.start_clusters, 0)
    return seconds(lambda: model.fit(found, config.dpmm, 0)), seconds(lambda: mixture.fit(found.scaled))


def fusion(config, store):
    scene = Scene(evidence := read_evidence(config, store))
    labelled = labelled_regions(evidence.regions, store.read("labels").to_pandas(), evidence.enough, 5, 0)
    x = pd.concat(scene.groups.values(), axis=1).to_numpy()[labelled.rows]
    forest = CalibratedClassifierCV(RandomForestClassifier(class_weight="balanced", n_jobs=-1), cv=4)

    def usual():
        cross_val_predict(forest, x, labelled.y, cv=PredefinedSplit(labelled.fold), method="predict_proba")
        forest.fit(x, labelled.y)

    families = config.fusion.families
    return seconds(lambda: fit_folds(scene.own_city, labelled, families, config.seed)), seconds(usual)


if __name__ == "__main__":
    config = citytide.load_config(sys.argv[1], [f"output={sys.argv[2]}"])
    store = Store(config.output)
    torch.optim.AdamW([torch.zeros(1)])  # its imports are not part of a fit
    for name in ("fusion", "ufai", "dpmm", "tp2e", "embedding", "attstfn"):
        own, peer = globals()[name](config, store) if name in ("fusion", "dpmm") else network(name, config, store)
        print(f"peer {name} {peer:.3f} {own:.3f}", flush=True)
