"""How well `fusion_departures` finds the errors in a plan: planted in simulated cities, and swapped in the real sets.

Usage: python benchmarks/fusion_departures.py [FOLDER] [--seeds FIRST LAST]

The plain filter takes every region whose held-out label differs from the plan's.
"""

import argparse
import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from real_sets import real_sets

import citytide
from citytide.jobs.simulation import simulate
from citytide.jobs.spark.session import spark_session
from citytide.planning.plan import needs
from citytide.storage.store import Store
from citytide.training.fusion.train import train

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from truth import Truth

SWAPPED, DRAWS = 0.05, 5


def counts(config, is_wrong):
    """The regions that are wrong, and for each way those that it finds, and finds rightly."""
    citytide.run(config, *needs(config, "fusion"))
    outcome = train(config, Store(config.output))
    zones = outcome.zones[outcome.zones["held_out"]]
    wrong = set(zones["region"][is_wrong(zones)])
    plain = zones["region"][(zones["label"] != zones["given_label"]) & (zones["label"] != "unknown")]
    found = {"departures": {*outcome.tables["departures"]["region"]}, "plain filter": {*plain}}
    housing = wrong & {*zones["region"][zones["given_label"] == "residential"]}
    return pd.DataFrame(
        {
            way: {
                "wrong": len(wrong),
                "found": len(own),
                "right": len(own & wrong),
                "housing": len(housing),
                "of_housing": len(own & housing),
            }
            for way, own in found.items()
        }
    )


def tell(name, parts):
    total = sum(parts)
    cells = (
        f"{way}: precision {own.right / own.found:.2f}, recall {own.right / own.wrong:.2f} "
        f"({own.of_housing / max(own.housing, 1):.2f} where housing is planned)"
        for way, own in total.items()
    )
    print(f"{name:24}", "; ".join(cells), flush=True)


def swapped(own, seed):
    """Housing becomes the set's commonest other use, and any other use housing."""
    labels = own.truth[["label", "fold"]].copy()
    pure = own.scored["label"][own.scored["label"] != "mixed"]
    wrong = np.random.default_rng(seed).permutation(pure.index)[: round(SWAPPED * len(own.scored))]
    other = pure[pure != "residential"].mode()[0]
    labels.loc[wrong, "label"] = np.where(labels.loc[wrong, "label"] == "residential", other, "residential")
    labels.to_csv(path := own.folder / own.name / "swapped.csv")
    return counts(own.config(f"inputs.labels={path}"), lambda zones: zones["region"].isin(wrong))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default="out/evaluate")
    parser.add_argument("--seeds", nargs=2, type=int, default=[111, 118])
    arguments, simulated = parser.parse_args(), []
    logging.getLogger("citytide").setLevel(logging.WARNING)
    for seed in range(arguments.seeds[0], arguments.seeds[1] + 1):
        with tempfile.TemporaryDirectory() as folder:
            city = simulate(spark_session(sedona=True), Path(folder), 20_000, 14, seed, taxis=0)
            citytide.run(city, "stays")
            simulated.append(counts(citytide.load_config(city), Truth(Path(folder)).is_misplanned))
        tell(f"simulated, seed {seed}", simulated[-1:])
    tell("simulated, all", simulated)
    for own in real_sets(arguments.folder):
        tell(own.name, [swapped(own, seed) for seed in range(DRAWS)])


if __name__ == "__main__":
    main()
