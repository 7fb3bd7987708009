"""Stays, homes, workplaces and UFAI's map against a simulated city's truth, at default settings.

python benchmarks/stay_accuracy.py [--users N] [--days N] [--seeds N ...] [--peer]
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from fastmob.preprocessing import stay_locations
from peer_fastmob import COLUMNS
from sklearn.metrics import f1_score

import citytide
from citytide.jobs.simulation import simulate
from citytide.jobs.spark.session import spark_session
from citytide.udfs.geo.distance import metres

NEAR_M = (700, 500)  # masts stand up to 750 m apart, so the second mostly measures where they are


def apart(frame, a, b):
    return metres(*(frame[column].to_numpy(float) for column in (f"{a}lon", f"{a}lat", f"{b}lon", f"{b}lat")))


def away_scores(found, truth):
    """Precision, recall and F1 of the stays away from home.

    A found and a true stay match one to one, longest overlap first, if they overlap in time and lie near enough.
    Every true stay away from home counts, even with the phone off. A found stay is left out as one at home only if
    the true stay that it overlaps most is at home and it lies near enough of that.
    """
    times = dict.fromkeys(("start", "end"), "datetime64[ms, UTC]")
    found = found[["user", "start", "end", "lon", "lat"]].astype(times).assign(found=np.arange(len(found)))
    truth = truth.astype(times).add_prefix("true_").assign(true=np.arange(len(truth)))
    keys = found[["user", "found"]].merge(truth[["true_user", "true"]], left_on="user", right_on="true_user")
    i, j = keys["found"].to_numpy(), keys["true"].to_numpy()
    meet = (found["start"].values[i] < truth["true_end"].values[j]) & (
        truth["true_start"].values[j] < found["end"].values[i]
    )
    pairs = found.iloc[i[meet]].reset_index(drop=True).join(truth.iloc[j[meet]].reset_index(drop=True))
    pairs["overlap"] = np.minimum(pairs["end"], pairs["true_end"]) - np.maximum(pairs["start"], pairs["true_start"])
    pairs = pairs.sort_values("overlap", ascending=False)
    pairs["apart"] = apart(pairs, "", "true_")
    main = pairs.drop_duplicates("found")
    scores = {}
    for near_m in NEAR_M:
        at_home = main.loc[(main["true_purpose"] == "home") & (main["apart"] <= near_m), "found"]
        matches = pairs[(pairs["apart"] <= near_m) & (pairs["true_purpose"] != "home") & ~pairs["found"].isin(at_home)]
        hits = len(matches.drop_duplicates("found").drop_duplicates("true"))
        precision, recall = hits / (len(found) - len(at_home)), hits / (truth["true_purpose"] != "home").sum()
        scores[near_m] = precision, recall, 2 * precision * recall / (precision + recall)
    return scores


def anchors_right(anchors, people, kind):
    """The share of people whose anchor is within 500 m of the true one, or rightly absent."""
    both = people.add_prefix("true_").merge(anchors, left_on="true_user", right_on="user", how="left")
    absent = both[f"true_{kind}_lon"].isna() & both[f"{kind}_lon"].isna()
    return (absent | (apart(both, f"{kind}_", f"true_{kind}_") <= 500)).mean()


def fastmob_stays(city, output, radius_km, minutes):
    records = pd.read_parquet(city / "signalling").merge(pd.read_csv(city / "towers.csv"), on="tower")
    records = records.assign(
        user=citytide.pseudonyms(output, records["user"]), time=records["time"].dt.tz_convert(None)
    )
    found = stay_locations(records, minutes_for_a_stop=minutes, spatial_radius_km=radius_km, **COLUMNS)
    return found.assign(start=found["time"].dt.tz_localize("UTC"), end=found["leaving_datetime"].dt.tz_localize("UTC"))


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
    parser.add_argument("--users", type=int, default=20_000)
    parser.add_argument("--days", type=int, default=14)
    parser.add_argument("--seeds", type=int, nargs="+", default=[12, 13, 14])
    parser.add_argument("--peer", action="store_true", help="also score fastmob")
    arguments = parser.parse_args()
    logging.getLogger("citytide").setLevel(logging.WARNING)
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as folder:
            city = Path(folder)
            config = simulate(spark_session(sedona=True), city, arguments.users, arguments.days, seed, taxis=0)
            output = citytide.run(config, "ufai")
            truth, people = (pd.read_parquet(city / "truth" / name) for name in ("stays", "people"))
            for rows in (truth, people):
                rows["user"] = citytide.pseudonyms(output, rows["user"])
            found = {"citytide": citytide.read(output, "stays")}
            for radius_km, minutes in ((0.5, 30), (1.0, 45)) if arguments.peer else ():
                found[f"fastmob at {radius_km} km, {minutes} min"] = fastmob_stays(city, output, radius_km, minutes)
            print(f"simulated city, seed {seed}")
            for name, stays in found.items():
                for near_m, scores in away_scores(stays, truth).items():
                    print("  {}, within {} m: precision {:.3f}, recall {:.3f}, F1 {:.3f}".format(name, near_m, *scores))
            anchors, residents = citytide.read(output, "anchors"), people[people["kind"] != "visitor"]
            print(
                ", ".join(f"  {kind} right: {anchors_right(anchors, residents, kind):.3f}" for kind in ("home", "work"))
            )
            ufai_scores(output)


if __name__ == "__main__":
    main()
