"""San Francisco's raw taxi files and zone polygons to a labelled map, scored on the five given spatial folds.

Usage: python benchmarks/san_francisco.py [OUTPUT] [--set KEY=VALUE ...]
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import yaml
from measure import public_data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, default=Path("out/san-francisco"))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    data = public_data("san-francisco")

    city = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes()) | {"output": "."}
    for source in (city["regions"], *city["inputs"].values()):
        source["path"] = str(data.resolve() / source["path"])
    path = arguments.output / "CITY.yaml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(city))

    citytide = Path(sys.executable).with_name("citytide")
    start = time.perf_counter()
    subprocess.run([citytide, "run", path, *(f"--set={setting}" for setting in arguments.set)], check=True)
    print(f"citytide run took {time.perf_counter() - start:.0f} s\n", flush=True)
    subprocess.run([citytide, "compare", path], check=True)


if __name__ == "__main__":
    main()
