"""TP2E and its baselines on San Francisco's taxis and venues (from the Gowalla check-ins). Labels only score.

Usage: python benchmarks/tp2e_san_francisco.py [OUTPUT] [--set KEY=VALUE ...]
"""

import argparse
from pathlib import Path

import pandas as pd
import yaml
from measure import public_data

import citytide
from citytide.storage.results import read_summary
from citytide.storage.store import Store


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, default=Path("out/tp2e-san-francisco"))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    data, here = public_data("san-francisco"), Path(__file__)

    city = yaml.safe_load(here.with_name("san_francisco.yaml").read_bytes()) | {"output": arguments.output}
    city |= yaml.safe_load(here.with_suffix(".yaml").read_bytes())
    city["inputs"]["pois"] = {"path": "venues.csv"}
    for source in (city["regions"], *city["inputs"].values()):
        source["path"] = data / source["path"]
    output = citytide.run(city, "tp2e", overrides=arguments.set)

    runs = read_summary(Store(output), "tp2e")["runs"]
    print(pd.DataFrame({run["name"]: run["metrics"] for run in runs}).T.round(3).to_string())
    zones = citytide.read(output, "tp2e")
    print(zones.query("from_hour <= 12 < to_hour")["label"].value_counts().rename("regions at noon").to_string())


if __name__ == "__main__":
    main()
