"""A whole `citytide run` of TP2E at the size of the paper's Beijing, and at a tenth of it, on planted cities.

Usage: python benchmarks/tp2e_speed.py [FOLDER] [--regions N ...]
"""

import argparse
import multiprocessing
import shutil
from math import ceil, sqrt
from pathlib import Path

import tp2e_city
import yaml
from measure import BIN, measure

SQUARE_M, DAYS = 250, 28


def make(folder, side):
    city = tp2e_city.plant(side, 0, SQUARE_M, days=DAYS)
    (folder / "CITY.yaml").write_text(yaml.safe_dump(tp2e_city.write(city, folder, SQUARE_M)))
    print(f"{side**2:,} regions, {len(city.pois):,} POIs, {len(city.trips):,} trips", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("out/tp2e-speed"))
    parser.add_argument("--regions", type=int, nargs="+", default=[2000, 20_000])
    arguments = parser.parse_args()
    for regions in arguments.regions:
        folder = arguments.folder.absolute() / str(regions)
        if not (folder / "CITY.yaml").exists():
            folder.mkdir(parents=True, exist_ok=True)
            maker = multiprocessing.Process(target=make, args=(folder, ceil(sqrt(regions))))  # to free its memory
            maker.start()
            maker.join()
        shutil.rmtree(folder / "out", ignore_errors=True)
        result = measure(BIN / "citytide", "run", folder / "CITY.yaml", "tp2e")
        print(f"{result.output}{regions:,} regions: {result}\n", flush=True)


if __name__ == "__main__":
    main()
