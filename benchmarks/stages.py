"""`make bench`: every stage and method through each interface, at two sizes ten times apart, beside its peer.

python benchmarks/stages.py FOLDER [--users SMALL]

A stage's seconds are those that a whole run prints for it. spark-submit builds tables only.
"""

import argparse
import re
import shutil
import sys
from pathlib import Path

import pandas as pd
from measure import BIN, SPARK_ENVIRONMENT, interfaces, measure, simulated

HERE = Path(__file__).parent
_TABLE = re.compile(r"^(\w+)(?: and \w+)?: building\n(?:.*\n)*?.* rows in ([\d.]+) s$", re.MULTILINE)
_METHOD = re.compile(r"^  (\w+): trained in ([\d.]+) s", re.MULTILINE)


def time_city(folder, users):
    city = simulated(folder, users, 7, position="tower", taxis=users // 100)
    output, columns = city / "timed", {}
    for name, command in interfaces(city / "CITY.yaml", [], [f"output={output}"]).items():
        shutil.rmtree(output, ignore_errors=True)
        result = measure(*command, env=SPARK_ENVIRONMENT)
        stages = dict(_TABLE.findall(result.output) + _METHOD.findall(result.output))
        columns[name] = stages | {"whole run": result.seconds}
    table = pd.DataFrame(columns).astype(float)
    table["own"] = table["command"]
    for script, source in (("peer_tables.py", city), ("peer_methods.py", city / "CITY.yaml")):
        printed = measure(sys.executable, HERE / script, source, output, env=SPARK_ENVIRONMENT).output
        for stage, *times in (line.split() for line in re.findall(r"peer (\w+ [\d. ]+)$", printed, re.MULTILINE)):
            table.loc[stage, ["peer", "own"][: len(times)]] = list(map(float, times))
    return table.assign(ratio=table["peer"] / table.pop("own"))


def time_small_things(folder):
    city = simulated(folder, 3600, 7)
    shutil.rmtree(city / "out", ignore_errors=True)
    shutil.rmtree(folder / "demo", ignore_errors=True)
    print(f"--help: {measure(BIN / 'citytide', '--help').seconds:.2f} s")
    print(f"A million records to stays: {measure(BIN / 'citytide', 'run', city / 'CITY.yaml', 'stays')}")
    print(f"The demo: {measure(BIN / 'citytide', 'demo', folder / 'demo')}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--users", type=int, default=10_000)
    arguments = parser.parse_args()
    time_small_things(arguments.folder)
    for users in (arguments.users, 10 * arguments.users):
        print(
            f"\n{users:,} users for a week\n{time_city(arguments.folder, users).round(2).to_string(na_rep='')}",
            flush=True,
        )


if __name__ == "__main__":
    main()
