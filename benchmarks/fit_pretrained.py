"""Fit the model that ships with citytide to the five real sets, and write training/fusion/pretrained.json.

Usage: python benchmarks/fit_pretrained.py [FOLDER]
"""

import argparse

import pandas as pd
from real_sets import real_sets

from citytide.training.fusion.pretrained import SHIPPED, Pretrained

REMARKS = {
    "about": "The log-odds of a region's share of work is `score`; each class's are its intercept + its slope × that.",
    "fitted_by": "python benchmarks/fit_pretrained.py",
    "data": [
        "San Francisco: Cabspotting (Exploratorium; Piorkowski, Sarafijanovic-Djukic and Grossglauser 2009); "
        "SFCTA, zones and TNCs Today; SF Planning, Land Use Allocation 2017",
        "Seoul: Seoul Open Data Plaza and KT, living population; Commercial District Analysis Service",
        "Singapore: LTA DataMall (Singapore Open Data Licence); URA Master Plan, as summed by the authors of RegionDCL",
        "New York: MTA; NYC Planning's PLUTO, as prepared by the authors of GMEL",
    ],
}
REGIONS_A_CITY = 400  # that each counts for, however many regions and sets it has


def fitted(scenes, without=None):
    """From each set's scene, by set."""
    parts = [
        scene.groups["tides"]
        .set_axis(scene.evidence.regions["region"])
        .loc[own.scored.index]
        .assign(work=1 - own.scored["share_residential"], city=own.city)
        for own, scene in scenes.items()
        if own.city != without
    ]
    rows = pd.concat(parts)
    weight = REGIONS_A_CITY / rows.groupby("city")["work"].transform("size")
    return Pretrained.fit(rows, rows["work"].to_numpy(), weight.to_numpy())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default="out/evaluate")
    SHIPPED.write_text(fitted({own: own.scene() for own in real_sets(parser.parse_args().folder)}).text(**REMARKS))
    print(SHIPPED.read_text())
