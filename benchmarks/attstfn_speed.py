"""A whole `citytide run` of AttSTFN on a million simulated transfer rows over Chengdu's real hexagons.

The files are written as DiDi GAIA distributes them, and read with conf/attstfn.yaml. The first run has the default
settings and builds the tables; the second trains the paper's row form, without baselines, on the same tables.

Usage: python benchmarks/attstfn_speed.py [FOLDER]
"""

import argparse
import os
import resource
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from measure import BIN, measure, public_data
from scipy.spatial import KDTree

ROWS, NEIGHBOURS, DISTRICTS = 1_040_000, 19, 400
PEAK_HOURS = {"residential": 8, "commercial": 20, "public": 12, "education": 16}


def simulate(folder):
    """Districts of one use each. Empty taxis go to near hexagons, and rather to those whose use is at its peak."""
    random, hexagons = np.random.default_rng(0), pd.read_csv(public_data("chengdu") / "hexagon_grid_table.csv")
    hexagons.to_csv(folder / "hexagon_grid_table.csv", header=False, index=False)
    hexagons = hexagons[hexagons["lon1"] > 1].drop_duplicates("hex")  # one row is a square at 0,0
    ids, centre = hexagons["hex"].to_numpy(), hexagons.iloc[:, 1:].to_numpy().reshape(-1, 6, 2).mean(axis=1)
    district = KDTree(random.choice(centre, DISTRICTS, replace=False)).query(centre)[1]
    use = random.integers(len(PEAK_HOURS), size=DISTRICTS)[district]
    pd.DataFrame({"hex": ids, "use": np.array([*PEAK_HOURS])[use]}).to_csv(folder / "labels.csv", index=False)

    near = KDTree(centre).query(centre, NEIGHBOURS)[1]
    pull = np.cos(2 * np.pi * (np.arange(24)[:, None] - np.array([*PEAK_HOURS.values()])[use]) / 24)
    weight = np.exp(pull[:, near] - np.arange(NEIGHBOURS) / 6 + random.normal(size=(24, *near.shape)))
    hour, origin, rank = np.unravel_index(np.sort(np.argpartition(-weight.ravel(), ROWS)[:ROWS]), weight.shape)
    rows = pd.DataFrame({"hour": hour, "origin": ids[origin], "destination": ids[near[origin, rank]]})
    kept, start = weight[hour, origin, rank], hour * len(ids) + origin
    rows["rate"] = kept / np.bincount(start, kept)[start]
    rows.to_csv(folder / "idle_transition_probability", header=False, index=False, float_format="%.6f")
    example = (Path(__file__).parents[1] / "conf" / "attstfn.yaml").read_text()
    (folder / "CITY.yaml").write_text(example + "simulated: true\n")


def cpu_seconds():
    """Of the processes that were waited for, which leaves out Spark's JVM and workers."""
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("out/attstfn-speed"))
    folder = parser.parse_args().folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(folder / "out", ignore_errors=True)
    simulate(folder)
    for name, settings in (("default", []), ("rows", ["--set=attstfn.forms=[rows]", "--set=attstfn.baselines=[]"])):
        before = cpu_seconds()
        result = measure(BIN / "citytide", "run", folder / "CITY.yaml", "attstfn", *settings)
        print(f"{result.output}{name}: {result}, {cpu_seconds() - before:.0f} s of CPU, load {os.getloadavg()[1]:.1f}")
        print(measure(BIN / "citytide", "compare", folder / "CITY.yaml").output, flush=True)


if __name__ == "__main__":
    main()
