"""The four networks' whole training, baselines included, on the GPU and on the CPU of one machine.

Usage: python benchmarks/devices.py CITY.yaml, on a city whose tables are built
"""

import os
import subprocess
import sys
import time
from importlib import import_module

from citytide.conf.load import load_config
from citytide.storage.store import Store
from citytide.training.loop import device


def main(path):
    config = load_config(path)
    for method in ("ufai", "tp2e", "embedding", "attstfn"):
        train, started = import_module(f"citytide.training.{method}.train").train, time.perf_counter()
        metrics = train(config, Store(config.output)).runs[0].metrics
        scores = {name: round(value, 3) for name, value in metrics.items() if name.endswith(("macro_f1", "nmi"))}
        print(f"{device()} {method}: {time.perf_counter() - started:.1f} s, {scores}", flush=True)
    if device().type != "cpu":
        subprocess.run([sys.executable, *sys.argv], env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, check=True)


if __name__ == "__main__":
    main(sys.argv[1])
