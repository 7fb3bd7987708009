"""Whole processes timed from outside, with every child counted."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import yaml

from citytide.jobs.spark.session import FETCHED_JAR

BIN = Path(sys.executable).parent
SPARK_ENVIRONMENT = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "SPARK_LOCAL_IP": "127.0.0.1"}
DATA = Path(os.environ.get("CITYTIDE_DATA", Path(__file__).parents[2] / "shared" / "data"))


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_gb: float  # resident memory, summed over the process tree: shared pages count once per process
    output: str

    def __str__(self):
        return f"{self.seconds:6.1f} s {self.peak_gb:5.1f} GB"


def measure(*command, env=None):
    """The clock stops when the command and every child that holds its output, such as a JVM, have ended."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([*map(str, command)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=env, text=True)
    while True:
        try:
            output, _ = process.communicate(timeout=0.25)
            break
        except subprocess.TimeoutExpired:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
    seconds = time.perf_counter() - started
    if process.returncode:
        raise SystemExit(f"{command} failed:\n{output}")
    return Measurement(seconds, peak / 1e9, output)


def interfaces(city, targets, settings):
    """The same run as a command of each kind."""
    root, run = Path(__file__).parents[1], ["run", city, *targets, *(f"--set={setting}" for setting in settings)]
    return {
        "command": [BIN / "citytide", *run],
        "python": [
            sys.executable,
            "-c",
            f"import citytide; citytide.run({str(city)!r}, *{targets}, overrides={settings})",
        ],
        "spark-submit": [
            BIN / "spark-submit",
            f"--jars={FETCHED_JAR}",
            "--properties-file",
            root / "conf/local.properties",
            root / "jobs/submit.py",
            *run,
        ],
    }


def public_data(name):
    if not (DATA / name).exists():
        print(f"Skipped: no {DATA / name}. Set CITYTIDE_DATA.")
        raise SystemExit(0)
    return (DATA / name).resolve()


def written_city(name, data, folder):
    """The configuration NAME.yaml of this folder, with its paths made to start at `data`, as `folder`/CITY.yaml."""
    city = yaml.safe_load(Path(__file__).with_name(f"{name}.yaml").read_bytes()) | {"output": "."}
    for source in (city["regions"], *city["inputs"].values()):
        source["path"] = str(data / source["path"])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "CITY.yaml").write_text(yaml.safe_dump(city))
    return folder / "CITY.yaml"


def simulated(folder, users, days, **options):
    """A simulated city with the clockwork feed, and without taxis or truth, written once."""
    city = folder.absolute() / f"{users}x{days}"
    if not (city / "CITY.yaml").exists():
        options = {"feed": "clockwork", "position": "lonlat", "truth": "false", "taxis": 0} | options
        settings = (f"--set={name}={value}" for name, value in options.items())
        measure(BIN / "citytide", "simulate", city, "--users", users, "--days", days, "--seed", 7, *settings)
    return city
