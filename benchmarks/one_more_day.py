"""Adding one day to eight weeks, beside making those weeks; and a run with nothing to do. Simulated records.

Usage: python benchmarks/one_more_day.py FOLDER [--users N] [--targets TABLE ...]
"""

import argparse
import shutil
from pathlib import Path

from measure import BIN, measure, simulated

DAYS = 57


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--users", type=int, default=200_000)
    parser.add_argument("--targets", nargs="+", default=["region_weeks"])
    arguments = parser.parse_args()
    city = simulated(arguments.folder, arguments.users, DAYS)
    files, arriving, output = sorted((city / "signalling").glob("*.parquet")), city / "arriving", city / "timed"
    for folder in (arriving, output):
        shutil.rmtree(folder, ignore_errors=True)
    arriving.mkdir()
    settings = f"--set=inputs.signalling.path={arriving}", f"--set=output={output}"
    run = BIN / "citytide", "run", city / "CITY.yaml", *arguments.targets, *settings
    last_day, seconds = files[-1].name[:10], {}
    for name, is_last in (("eight weeks", False), ("one more day", True), ("nothing to do", None)):
        for file in (file for file in files if file.name.startswith(last_day) is is_last):
            (arriving / file.name).hardlink_to(file)
        result = measure(*run)
        seconds[name] = result.seconds
        print(f"{result.output}{name}: {result}\n", flush=True)
    print(f"The day takes {seconds['one more day'] / seconds['eight weeks']:.2f} of the eight weeks' time")


if __name__ == "__main__":
    main()
