"""San Francisco's raw taxi files and zone polygons to a labelled map, scored on the five given spatial folds.

Usage: python benchmarks/san_francisco.py [OUTPUT] [--set KEY=VALUE ...]
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

from measure import public_data, written_city


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, default=Path("out/san-francisco"))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    path = written_city("san_francisco", public_data("san-francisco"), arguments.output)

    citytide = Path(sys.executable).with_name("citytide")
    start = time.perf_counter()
    subprocess.run([citytide, "run", path, *(f"--set={setting}" for setting in arguments.set)], check=True)
    print(f"citytide run took {time.perf_counter() - start:.0f} s\n", flush=True)
    subprocess.run([citytide, "compare", path], check=True)


if __name__ == "__main__":
    main()
