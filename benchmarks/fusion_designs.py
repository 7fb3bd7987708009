"""Designs of `fusion`, chosen by leaving a city out: each city is scored by the design that is best on the others.

Usage: python benchmarks/fusion_designs.py [FOLDER]

A design's worth on a set is the mean of its macro-F1 with all the labels and with 60 of them.
"""

import argparse
import logging
from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
from evaluate import FEW_LABELS, macro_f1
from fit_pretrained import fitted
from real_sets import real_sets

from citytide.training.folds import labelled_regions, one_to_a_core
from citytide.training.fusion import families, model, space
from citytide.training.fusion.mapping import Scene

DRAWS = 4
# Each differs from the default in one thing: its families, its contexts, or a constant.
DESIGNS = {
    "default": {},
    "linear alone": {"families": ["linear"]},
    "ordered alone": {"families": ["ordered"]},
    "with trees": {"families": ["ordered", "linear", "trees"]},
    "no neighbours' uses": {"contexts": ()},
    "no pretrained start": {"patch": (space.Space, "start", lambda *_: None)},
    "no kernel": {"patch": (space.Space, "inputs", lambda _, coordinates: coordinates)},
    "a longer kernel": {"patch": (space, "REACH", 2.6)},
    "half the penalty": {"patch": (families, "PENALTY", 1.0)},
    "twice the penalty": {"patch": (families, "PENALTY", 4.0)},
    "the likeliest class": {"patch": (model, "RARITY", 0.0)},
    "balanced classes": {"patch": (model, "RARITY", 1.0)},
}


def scores(own, scene, design):
    """With all labels, and with few."""
    city, regions = replace(scene.own_city, contexts=design.get("contexts", model.CONTEXTS)), scene.evidence.regions
    labelled = labelled_regions(regions, own.truth.reset_index(), scene.evidence.enough, 5, 0)
    everything = model.Known(labelled.rows, labelled.y, labelled.block)

    def held_out(count, seed):
        random, found = np.random.default_rng(seed), np.full(len(regions), -1)
        for fold in labelled.folds:
            known = everything[np.sort(random.permutation(np.flatnonzero(labelled.fold != fold))[:count])]
            out = labelled.rows[labelled.fold == fold]
            learnt = model.fit(city, known, labelled.classes, design.get("families", ["ordered", "linear"]), 0)
            found[out] = learnt.decide(learnt.probabilities(learnt.inputs(city, known, out)))
        return macro_f1(own, pd.Series(np.array([*labelled.classes, "unknown"])[found], regions["region"]))

    whole, *few = one_to_a_core(lambda draw: held_out(*draw), [(None, 0), *((FEW_LABELS, n) for n in range(DRAWS))])
    return whole, np.mean(few)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default="out/evaluate")
    logging.getLogger("citytide").setLevel(logging.WARNING)
    scenes, rows = {own: own.scene() for own in real_sets(parser.parse_args().folder)}, []
    for name, design in DESIGNS.items():
        with ExitStack() as stack:
            if "patch" in design:
                stack.enter_context(patch.object(*design["patch"]))
            for own, scene in scenes.items():
                scene = Scene(scene.evidence, fitted(scenes, without=own.city))
                rows.append((name, own.city, own.name, *scores(own, scene, design)))
    rows = pd.DataFrame(rows, columns=["design", "city", "set", "all", "few"]).eval("worth = (all + few) / 2")
    table = rows.pivot_table(["all", "few"], "design", "set", margins=True, margins_name="mean", sort=False)
    print(table.drop("mean").round(3).to_string())
    chosen = []
    for city, own in rows.groupby("city"):
        best = rows[rows["city"] != city].groupby("design")["worth"].mean().idxmax()
        chosen.append(own[own["design"] == best])
    chosen = pd.concat(chosen)
    print(chosen.round(3).to_string(index=False), chosen[["all", "few"]].mean().round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main()
