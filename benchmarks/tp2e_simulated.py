"""TP2E from end to end on a city from `citytide simulate`: signalling to zones, against the true districts.

Usage: python benchmarks/tp2e_simulated.py DIR [--set KEY=VALUE ...]
"""

import argparse
from pathlib import Path

import geopandas
from sklearn.metrics import adjusted_rand_score

import citytide
from citytide.storage.store import Store
from citytide.training.tp2e.train import train


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    path = arguments.folder / "CITY.yaml"
    output = citytide.run(path, "visits", "support", "labels", overrides=arguments.set)
    outcome = train(citytide.load_config(path, arguments.set), Store(output))
    for run in outcome.runs:
        print(run.name, *(f"{name} {value:.3g}" for name, value in run.metrics.items()))

    districts = geopandas.read_parquet(arguments.folder / "truth" / "districts.parquet")
    # Districts of one kind that touch are one zone.
    truth = districts.dissolve("kind", as_index=False).explode(ignore_index=True).rename_axis("truth")
    spans = outcome.zones.dropna(subset="zone")
    spans = spans.set_geometry(spans.representative_point()).sjoin(truth[["kind", "geometry"]].reset_index())
    regions = spans.drop_duplicates("region")
    print(f"{len(regions)} regions: ARI of zones {adjusted_rand_score(regions['truth'], regions['zone']):.2f}")
    print(f"ARI of types with kinds {adjusted_rand_score(regions['kind'], regions['type']):.2f}")
    night = spans[spans["kind"] == "night life"]
    for hour in districts["change_hours"].dropna().iloc[0]:
        found = ((night["from_hour"] - hour).abs() <= 1).groupby(night["region"]).any().mean()
        print(f"night-life regions with a change within an hour of {hour}: {found:.0%}")
    print(f"changes per night-life region: {len(night) / night['region'].nunique() - 1:.1f}")


if __name__ == "__main__":
    main()
