"""AttSTFN in both forms on San Francisco's taxis, with its baselines and the controls, on the five given folds.

Usage: python benchmarks/attstfn_san_francisco.py [OUTPUT] [--labels ...] [--forms ...] [--row-baselines] [--set ...]
"""

import argparse
from pathlib import Path

import pandas as pd
import yaml
from measure import public_data

import citytide
from citytide.conf.load import load_config
from citytide.storage.store import Store
from citytide.training.attstfn.train import train

COLUMNS = ["macro_f1", "macro_f1_low", "macro_f1_high", "accuracy", "auc", "regions", "coverage"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, default=Path("out/attstfn-san-francisco"))
    parser.add_argument("--labels", nargs="+", default=["use2", "use4"])
    parser.add_argument("--forms", nargs="+", default=["series", "rows"])
    parser.add_argument("--row-baselines", action="store_true", help="also train the six baselines on rows (slow)")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    city = yaml.safe_load(Path(__file__).with_name("san_francisco.yaml").read_bytes())
    city["output"] = str(arguments.output.absolute())
    for source in (city["regions"], *city["inputs"].values()):
        source["path"] = str(public_data("san-francisco") / source["path"])

    for label in arguments.labels:
        city["inputs"]["labels"]["columns"]["label"] = label
        citytide.run(load_config(city, arguments.set), "transfers", "labels")
        for form in arguments.forms:
            fewer = ["attstfn.baselines=[]"] if form == "rows" and not arguments.row_baselines else []
            config = load_config(city, [f"attstfn.forms=[{form}]", *fewer, *arguments.set])
            outcome = train(config, Store(config.output))
            scores = pd.DataFrame({run.name: run.metrics for run in outcome.runs}).T[COLUMNS]
            print(f"\n{label}, {form}\n{scores.round(3).to_string()}", flush=True)
            for table in outcome.tables.values():
                print(table.pivot(index="model", columns=["split", "end"]).round(3).to_string(), flush=True)


if __name__ == "__main__":
    main()
