"""The embedding, its baselines and its ablations: on planted types, Manhattan or San Francisco. Labels only score.

Usage: python benchmarks/embedding_accuracy.py planted|manhattan|san-francisco [--seeds N ...] [--set KEY=VALUE ...]
For `planted`, each seed is another city. `--set embedding.ablations=true` adds a row for each loss term left out.
"""

import argparse
from pathlib import Path

import pandas as pd
import yaml
from embedding_city import write_city
from measure import public_data

import citytide
from citytide.planning.plan import needs
from citytide.storage.store import Store
from citytide.training.embedding.train import train


def public_city(name, output):
    file = "embedding_manhattan.yaml" if name == "manhattan" else "san_francisco.yaml"
    city = yaml.safe_load(Path(__file__).with_name(file).read_bytes()) | {"output": output}
    city["inputs"].setdefault("pois", {"path": "venues.csv"})
    for source in (city["regions"], *city["inputs"].values()):
        source["path"] = public_data(name) / source["path"]
    return city


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("city", choices=["planted", "manhattan", "san-francisco"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[201, 202, 203])
    parser.add_argument("--output", type=Path, default=Path("out/embedding"))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    folder, rows = arguments.output.resolve() / arguments.city, []
    for seed in arguments.seeds:
        planted = arguments.city == "planted"
        city = write_city(folder / str(seed), 1500, 300, seed) if planted else public_city(arguments.city, folder)
        config = citytide.load_config(city | {"seed": seed}, arguments.set)
        citytide.run(config, *needs(config, "embedding"))
        for run in train(config, Store(config.output)).runs:
            rows += [(run.name, *name.split("/"), value) for name, value in run.metrics.items() if "/" in name]
    scores = pd.DataFrame(rows, columns=["run", "score", "day_type", "value"])
    scores = scores[scores["score"].isin(["regions", "clusters", "nmi", "ari", "q"])]
    cells = scores.groupby(["day_type", "run", "score"])["value"].agg(
        lambda values: f"{values.mean():.3f} ({values.min():.3f}-{values.max():.3f})"
    )
    print(f"Mean (range) over the seeds {arguments.seeds}:\n{cells.unstack(fill_value='').to_string()}")


if __name__ == "__main__":
    main()
