"""How well TP2E, with default settings, recovers the zones and change hours planted by tp2e_city.py.

Usage: python benchmarks/tp2e_planted.py [--seeds N ...] [--set KEY=VALUE ...]
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import tp2e_city
from sklearn.metrics import adjusted_rand_score

import citytide
from citytide.storage.store import Store
from citytide.training.tp2e.train import train

CITIES = ((15, 600), (30, 600), (50, 600), (30, 150))  # squares a side, and trips a square


def score(result, zone, schedule):
    """Over regions. A change is a span's start, and is matched if the other side has one within an hour."""
    row = zone.index.get_indexer(result["region"])
    result, row = result[row >= 0], row[row >= 0]
    found_zone, found = np.full(len(zone), -1), np.zeros((len(zone), 24), bool)
    found_zone[row], found[row, result["from_hour"]] = result["zone"].fillna(-1), True
    found[:, 0] = False
    planted = np.diff(schedule, axis=1, prepend=schedule[:, :1])[zone] != 0

    def matched(own, other):
        return (other | np.roll(other, 1, axis=1) | np.roll(other, -1, axis=1))[own].mean()

    middle = (result["from_hour"] + result["to_hour"]) // 2
    right = tp2e_city.THEMES[schedule[zone.to_numpy()[row], middle]] == result["label"]
    return {
        "zones": len(np.unique(found_zone)),
        "planted": zone.nunique(),
        "ari": adjusted_rand_score(zone, found_zone),
        "changes_found": matched(planted, found),
        "changes_true": matched(found, planted),
        "labels_right": np.average(right, weights=result["to_hour"] - result["from_hour"]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    logging.getLogger("citytide").setLevel(logging.WARNING)
    for side, trips in CITIES:
        for seed in arguments.seeds:
            city = tp2e_city.plant(side, seed, trips_per_square=trips)
            with tempfile.TemporaryDirectory() as folder:
                settings = tp2e_city.write(city, Path(folder))
                output = citytide.run(settings, "visits", "support", overrides=arguments.set)
                outcome = train(citytide.load_config(settings, arguments.set), Store(output))
            scores = score(outcome.zones, city.zone, city.schedule)
            print(f"{side**2} squares, {trips} trips each, seed {seed}:", *(f"{k} {v:.3g}" for k, v in scores.items()))


if __name__ == "__main__":
    main()
