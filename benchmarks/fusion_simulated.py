"""On simulated cities: what sharing towers gains, and how well planted changes are found.

Usage: python benchmarks/fusion_simulated.py FOLDER towers|changed|unchanged [--seeds FIRST LAST] [--users N]
"""

import argparse
import logging
import shutil
from pathlib import Path

import geopandas
from sklearn.metrics import f1_score

import citytide
from citytide.jobs.simulation import simulate
from citytide.jobs.spark.session import spark_session
from citytide.planning.plan import needs
from citytide.storage.store import Store
from citytide.training.fusion.change import find_changes
from citytide.training.fusion.evidence import read_evidence


def towers(city):
    """Scored on every square that the plan labels; one that a map lacks is an error."""
    outputs = {
        share: citytide.run(city, "fusion", overrides=[f"fusion.share_towers={share}", f"output={share}-out"])
        for share in (False, True)
    }
    plan = citytide.read(outputs[True], "labels").set_index("region")["label"]
    found = {
        share: citytide.read(output, "fusion").set_index("region")["label"].reindex(plan.index, fill_value="unknown")
        for share, output in outputs.items()
    }
    both = (found[False] != "unknown") & (found[True] != "unknown")
    for share, label in found.items():
        whole, common = (f1_score(plan[k], label[k], labels=plan.unique(), average="macro") for k in (plan.index, both))
        print(
            f"  share_towers={share}: {(label != 'unknown').mean():.0%} of {len(plan)} squares labelled, "
            f"macro-F1 {whole:.3f}; {common:.3f} on the {both.sum()} that both maps label"
        )


def change(city):
    config = citytide.load_config(city)
    citytide.run(config, *needs(config, "fusion"))
    evidence = read_evidence(config, store := Store(config.output))
    rows = evidence.regions.merge(find_changes(store, evidence, config.change).rows, on="region")
    districts = geopandas.read_parquet(city.parent / "truth" / "districts.parquet").to_crs(32650)
    planted = districts[districts["changed"]].union_all()
    squares = rows.geometry.to_crs(32650)
    inside, found = squares.intersection(planted).area > squares.area / 2, rows["changed"]
    print(
        f"  {found.sum()} of {len(rows)} squares found; {(found & inside).sum()} of the {inside.sum()} planted; "
        f"{(found & ~squares.intersects(planted)).sum()} touch no changed district, "
        f"{(found & ~(squares.distance(planted) < 500)).sum()} lie over 500 m from one"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("what", choices=["towers", "changed", "unchanged"])
    parser.add_argument("--seeds", nargs=2, type=int, default=[101, 103])
    parser.add_argument("--users", type=int, default=20_000)
    arguments = parser.parse_args()
    options = {"towers": {"days": 14, "tower_spacing": 2.5}, "changed": {"days": 28, "change_day": 14}}
    logging.getLogger("citytide").setLevel(logging.WARNING)
    for seed in range(arguments.seeds[0], arguments.seeds[1] + 1):
        folder, own = arguments.folder / f"{arguments.what}-{seed}", options.get(arguments.what, {"days": 28})
        city = simulate(spark_session(sedona=True), folder, arguments.users, seed=seed, taxis=0, **own)
        print(f"seed {seed}", flush=True)
        (towers if arguments.what == "towers" else change)(city)
        shutil.rmtree(folder / "signalling")


if __name__ == "__main__":
    main()
