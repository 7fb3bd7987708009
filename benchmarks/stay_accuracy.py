"""Stays, homes, workplaces and UFAI's map against a simulated city's truth, at default settings.

python benchmarks/stay_accuracy.py [--feed operator|clockwork] [--users N] [--days N] [--seeds N ...] [--peer] [--ufai]
"""

import argparse
import logging
import sys
import tempfile
from itertools import product
from pathlib import Path

import pandas as pd
from fastmob.preprocessing import stay_locations
from peer_fastmob import COLUMNS
from sklearn.metrics import f1_score

import citytide
from citytide.jobs.simulation import simulate
from citytide.jobs.spark.session import spark_session

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from truth import Truth

SCORES = "precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}, a median {metres:.0f} m off"
USUAL, GRID = (0.5, 30), list(product((0.5, 0.75, 1, 1.25), (20, 30, 45, 60)))  # km and minutes


def fastmob_scores(truth, settings):
    records = pd.read_parquet(truth.folder / "signalling").merge(pd.read_csv(truth.folder / "towers.csv"), on="tower")
    records = records[["lon", "lat"]].assign(
        user=citytide.pseudonyms(truth.output, records["user"]), time=records["time"].dt.tz_convert(None)
    )
    for radius_km, minutes in settings:
        found = stay_locations(records, minutes_for_a_stop=minutes, spatial_radius_km=radius_km, **COLUMNS)
        times = {"start": found["time"].dt.tz_localize("UTC"), "end": found["leaving_datetime"].dt.tz_localize("UTC")}
        yield (radius_km, minutes), truth.stay_scores(found.assign(**times))


def at_masts(config):
    """The same run on records that carry their masts' positions."""
    city, masts = config.parent, config.parent / "masts.parquet"
    records = pd.read_parquet(city / "signalling").merge(pd.read_csv(city / "towers.csv"), on="tower")
    records[["user", "time", "lon", "lat"]].to_parquet(masts)
    output = citytide.run(config, "stays", overrides=[f"inputs.signalling={masts}", f"output={city / 'masts'}"])
    return Truth(city, output).stay_scores()


def ufai_scores(output):
    """Held-out regions by how much of each lies in districts of its one use."""
    result = citytide.read(output, "ufai").merge(citytide.read(output, "labels")[["region", "share"]])
    for least in (0.9, 0.75, 0.5):
        regions = result[result["share"] >= least]
        known = regions[regions["held_out"]]
        macro_f1 = f1_score(known["given_label"], known["label"], average="macro")
        print(f"  ufai, share >= {least}: {len(known)} of {len(regions)} regions labelled, macro-F1 {macro_f1:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--feed", default="operator")
    parser.add_argument("--users", type=int, default=20_000)
    parser.add_argument("--days", type=int, default=14)
    parser.add_argument("--seeds", type=int, nargs="+", default=[22, 23, 24])
    parser.add_argument("--peer", action="store_true", help="also score fastmob, at settings tuned on the first seed")
    parser.add_argument("--ufai", action="store_true")
    arguments, settings = parser.parse_args(), GRID
    logging.getLogger("citytide").setLevel(logging.WARNING)
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as folder:
            size = arguments.users, arguments.days, seed
            config = simulate(spark_session(sedona=True), Path(folder), *size, taxis=0, feed=arguments.feed)
            output = citytide.run(config, "ufai" if arguments.ufai else "stays")
            truth = Truth(Path(folder))
            print(f"simulated city, seed {seed}\n  citytide: {SCORES.format(**truth.stay_scores())}")
            print(f"  with each record at its mast: {SCORES.format(**at_masts(config))}")
            print(f"  homes right: {truth.anchors_right('home'):.3f}, workplaces: {truth.anchors_right('work'):.3f}")
            if arguments.peer:
                scores = dict(fastmob_scores(truth, settings))
                settings = [USUAL, max(scores, key=lambda own: scores[own]["f1"])]
                for own in settings:
                    print("  fastmob at {} km and {} min: ".format(*own) + SCORES.format(**scores[own]), flush=True)
            if arguments.ufai:
                ufai_scores(output)


if __name__ == "__main__":
    main()
