"""One day of a whole city to tensors, beside a tenth of it. Simulated records, one every half hour.

Usage: python benchmarks/whole_day.py FOLDER [--users N]
"""

import argparse
import shutil
from pathlib import Path

import pyarrow.dataset
from measure import BIN, measure, simulated


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--users", type=int, default=23_100_000
    )  # 20.7 million are in town, and leave 960 million records
    arguments, each = parser.parse_args(), []
    for users in (arguments.users // 10, arguments.users):
        city = simulated(arguments.folder, users, 1, position="tower", off_at_night=0)
        shutil.rmtree(city / "out", ignore_errors=True)
        records = pyarrow.dataset.dataset(city / "signalling").count_rows()
        result = measure(BIN / "citytide", "run", city / "CITY.yaml", "region_weeks")
        stored = sum(path.stat().st_size for path in (city / "out").glob("*/.versions/**/*.parquet"))
        each.append(result.seconds / records * 1e9)
        print(
            f"{result.output}{records:,} records: {result}, {each[-1]:.0f} ns each, {stored / 1e9:.2f} GB of tables\n",
            flush=True,
        )
    print(f"A record of the whole city takes {each[1] / each[0]:.2f} times as long")


if __name__ == "__main__":
    main()
