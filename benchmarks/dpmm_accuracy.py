"""DPMM's scores with default settings, beside its baselines.

Usage: python benchmarks/dpmm_accuracy.py planted          flows with four planted types
       python benchmarks/dpmm_accuracy.py city CITY.yaml   a city of `citytide simulate`, against its districts, or any
                                                           city with labels, such as benchmarks/san_francisco.py writes
"""

import argparse
import sys
import tempfile
from pathlib import Path

import geopandas
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

import citytide
from citytide.storage.store import Store
from citytide.training.clustering import given_labels
from citytide.training.dpmm.baselines import baselines
from citytide.training.dpmm.curves import read_curves
from citytide.training.dpmm.train import train

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from dpmm_city import observe, plant, write_flows

SEEDS = range(111, 116)
MOSTLY = 0.75


def clusterings(config, true_k):
    """The labelled zones, each clustering of them, and the runs."""
    store = Store(config.output)
    outcome = train(config, store)
    zones = outcome.zones[outcome.zones["cluster"].notna()].reset_index(drop=True)
    curves, metrics = read_curves(store, zones["region"], config.dpmm.weekdays), outcome.runs[0].metrics
    found = {"dpmm label": zones["label"].to_numpy(), "dpmm cluster": zones["cluster"].to_numpy(int)}
    for name, _, cluster in baselines(curves, int(metrics["clusters"]), config.dpmm.start_clusters, config.seed):
        found[name] = cluster
    found["profiles, true k"] = KMeans(true_k, n_init=10, random_state=config.seed).fit_predict(curves.profiles)
    return zones, found, outcome.runs


def planted():
    rows = []
    for sites, daily in [(60, 60), (235, 60), (1000, 60), (5000, 60), (60, 10), (235, 10), (1000, 10)]:
        for seed in SEEDS:
            kind, rates = plant(sites, seed, daily)
            with tempfile.TemporaryDirectory() as folder:
                zones, found, runs = clusterings(write_flows(folder, observe(rates, 7, seed)), 4)
            truth = kind[zones["region"].str[1:].astype(int)]
            row = {"daily": daily, "sites": sites, "known": len(zones) / sites, "k": runs[0].metrics["clusters"]}
            row |= {"converged": runs[0].metrics["converged"], "named rightly": (truth == zones["label"]).mean()}
            row["confidence"] = zones["confidence"].mean()
            rows.append(row | {name: adjusted_rand_score(truth, cluster) for name, cluster in found.items()})
    groups = pd.DataFrame(rows).groupby(["daily", "sites"])
    print(f"ARI, mean over {len(SEEDS)} seeds (simulated)")
    print(groups.mean().assign(least=groups["dpmm label"].min()).round(2).to_string())


def city(path, overrides):
    config = citytide.load_config(path, overrides)
    citytide.run(config, "regions", "flows", "support", "labels")
    store, districts = Store(config.output), path.parent / "truth" / "districts.parquet"
    simulated = districts.exists()
    rows = []
    for seed in range(5):
        classes = 4 if simulated else store.read("labels")["label"].to_pandas().nunique()
        zones, found, runs = clusterings(config.model_copy(update={"seed": seed}), classes)
        if simulated:
            truths = _districts_of(zones, geopandas.read_parquet(districts))
        else:
            truths = pd.DataFrame({"label": given_labels(config, store, zones["region"])})
        scored = truths.notna().all(axis=1).to_numpy()
        metrics = {run.name: run.metrics for run in runs} | {"dpmm cluster": runs[0].metrics}
        for name, cluster in found.items():
            row = {"clustering": name, "zones": len(zones), "scored": scored.sum(), "k": len(set(cluster))}
            for column, truth in truths[scored].items():
                row[f"ari {column}"] = adjusted_rand_score(truth, cluster[scored])
                row[f"nmi {column}"] = normalized_mutual_info_score(truth, cluster[scored])
            own = ("silhouette", "calinski_harabasz", "r_hat", "chain_agreement", "converged")
            rows.append(row | {key: metrics.get(name, {}).get(key) for key in own})
    table = pd.DataFrame(rows).groupby("clustering", sort=False)
    print("Mean over the sampler's seeds 0-4", table.mean().round(3).to_string(), sep="\n")
    print(table.agg(["min", "max"]).filter(regex="ari |nmi ").round(3).to_string())


def _districts_of(zones, districts):
    """The activity and kind of the district that holds most of each zone, or nulls."""
    zones = zones.to_crs(zones.estimate_utm_crs())
    pieces = zones.assign(whole=zones.area).overlay(districts[["activity", "kind", "geometry"]].to_crs(zones.crs))
    inside = pieces[pieces.area > MOSTLY * pieces["whole"]].set_index("region")
    return inside[["activity", "kind"]].reindex(zones["region"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["planted", "city"])
    parser.add_argument("config", nargs="?", type=Path)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    planted() if arguments.what == "planted" else city(arguments.config, arguments.set)
