"""Simulated records to stays and anchors, whole process against whole process, beside fastmob and plain Spark.

python benchmarks/stay_speed.py FOLDER [--users N] [--days N] [--form FORM] [--repeats N]

The default city has 150 million records and takes 5 GB of disk. It is kept in FOLDER for the next run.
"""

import argparse
import os
import shutil
import sys
from pathlib import Path
from statistics import median

import pyarrow.csv
import pyarrow.dataset
from measure import SPARK_ENVIRONMENT, interfaces, measure
from record_forms import FORMS, records_in

HERE = Path(__file__).parent
DECODE = """
import sys, pathlib, concurrent.futures as futures, os, pyarrow.parquet as pq
def decode(path): return sum(len(b) for b in pq.ParquetFile(path).iter_batches(1 << 16, use_threads=False))
sum(futures.ThreadPoolExecutor(os.cpu_count()).map(decode, pathlib.Path(sys.argv[1]).glob('*.parquet')))
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--users", type=int, default=540_000)
    parser.add_argument("--days", type=int, default=7)
    parser.add_argument("--form", choices=FORMS, default="plain")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="*", help="names of the routes to time")
    arguments = parser.parse_args()
    city, records = records_in(arguments.form, arguments.folder.absolute(), arguments.users, arguments.days)
    output = city / "timed"
    settings = [f"inputs.signalling={records}", f"output={output}"]
    routes = {"fastmob": [sys.executable, HERE / "peer_fastmob.py", records, output]}
    routes |= interfaces(city / "CITY.yaml", ["stays"], settings)
    if arguments.form == "plain":
        routes["plain-spark"] = [sys.executable, HERE / "peer_spark.py", records, output]
    if arguments.form != "csv":
        routes["decoding"] = [sys.executable, "-c", DECODE, records]
    routes = {name: command for name, command in routes.items() if name in (arguments.only or routes)}
    print(f"{pyarrow.dataset.dataset(city / 'signalling').count_rows():,} simulated records, {os.cpu_count()} cores")
    for path in records.iterdir():  # so that the first route doesn't pay for the disk alone
        path.read_bytes()
    seconds = {name: [] for name in routes}
    for _ in range(arguments.repeats):
        for name, command in routes.items():
            shutil.rmtree(output, ignore_errors=True)
            result = measure(*command, env=SPARK_ENVIRONMENT)
            seconds[name].append(result.seconds)
            print(f"{name:<13}{result}", flush=True)
    peers = [name for name in routes if name in ("fastmob", "plain-spark", "decoding")]
    for name in (name for name in routes if name not in peers):
        ratios = (f"{median(seconds[peer]) / median(seconds[name]):.2f} times as fast as {peer}" for peer in peers)
        print(f"{name}: median {median(seconds[name]):.1f} s, {', '.join(ratios)}")


if __name__ == "__main__":
    main()
