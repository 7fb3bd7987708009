"""fusion on San Francisco's 715 reference zones and given folds, beside the reference forest and the papers' methods.

Usage: python benchmarks/fusion_san_francisco.py [OUTPUT]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from measure import public_data, written_city
from reference_zones import reference

import citytide
from citytide.training.folds import labelled_regions
from citytide.training.fusion.mapping import chances
from citytide.training.scoring import score


def as_uses(groups, zones):
    """A method without labels: each group takes the use that is most over-represented in it, in the other folds."""
    uses = pd.Series("unknown", zones.index)
    for fold, held_out in zones.groupby("fold"):
        others = zones["fold"] != fold
        shares = pd.crosstab(groups[others], zones["use3"][others], normalize="columns")
        uses[held_out.index] = groups[held_out.index].map(shares.idxmax(axis=1))
    return uses


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, default=Path("out/san-francisco-fusion"))
    folder, data = parser.parse_args().output.absolute(), public_data("san-francisco")
    path = written_city("san_francisco", data, folder / "taxis")
    defaults = ["scoring.min_events=20", f"inputs.pois={data / 'venues.csv'}"]
    output = citytide.run(path, overrides=[*defaults, "fusion.ablations=true"])

    flows = citytide.read(output, "flows")
    flows["time"] = pd.to_datetime(flows["date"]) + pd.to_timedelta(flows["hour"], "h")
    if not (folder / "flows.csv").exists():
        flows[["region", "time", "arrivals", "departures"]].to_csv(folder / "flows.csv", index=False)
    city = yaml.safe_load(path.read_text()) | {"output": folder / "flows"}
    city["inputs"] = {"flows": folder / "flows.csv", "labels": city["inputs"]["labels"]}
    from_flows = citytide.run(city, "fusion", overrides=defaults)

    zones, regions = reference(data), citytide.read(output, "regions")
    labels = zones.rename(columns={"use3": "label"}).rename_axis("region").reset_index()
    labelled = labelled_regions(regions, labels, np.ones(len(regions), bool), 5, 0)
    zones = zones.loc[regions["region"].iloc[labelled.rows]]

    def result(place, method, query="index == index"):
        return citytide.read(place, method).query(query).set_index("region").reindex(zones.index)

    fused = {"fusion": result(output, "fusion"), "fusion, from flows and POIs": result(from_flows, "fusion")}
    predictions = {name: rows["label"] for name, rows in fused.items()} | {
        "reference forest": zones["forest"],
        "ufai": result(output, "ufai")["label"],
        "attstfn": result(output, "attstfn")["label"],
        "dpmm": as_uses(result(output, "dpmm")["cluster"], zones),
        "tp2e": as_uses(result(output, "tp2e", "from_hour <= 12 < to_hour")["type"], zones),
        "embedding": as_uses(result(output, "embedding", "day_type == 'weekday'")["label"], zones),
    }
    for name, predicted in predictions.items():
        predicted = pd.Index(labelled.classes).get_indexer(predicted)
        probabilities = chances(fused[name]).fillna(0).to_numpy() if name in fused else np.eye(3)[predicted]
        metrics, _ = score(labelled, predicted, probabilities, 0)
        print(
            "{name:28} macro-F1 {macro_f1:.3f} ({macro_f1_low:.3f}-{macro_f1_high:.3f}), ".format(name=name, **metrics)
            + f"{np.sum(predicted < 0)} of {len(zones)} unknown"
            + (f", calibration error {metrics['calibration_error']:.3f}" if name in fused else "")
        )


if __name__ == "__main__":
    main()
