"""`fusion` beside a calibrated forest on the same folds, in a made-up city of hourly flows with labels.

Usage: python benchmarks/fusion_speed.py FOLDER [--regions N]
"""

import argparse
import logging
import time
from pathlib import Path

import numpy as np
import pandas as pd
from peer_methods import fusion
from scipy.ndimage import gaussian_filter
from scipy.special import softmax

import citytide
from citytide.planning.plan import needs
from citytide.storage.store import Store
from citytide.training.fusion.train import train

PEAKS = {"residential": (19, 8), "work": (9, 18), "shops": (13, 16)}  # the hours of arriving and of leaving


def write_city(folder, count):
    random, side, hour = np.random.default_rng(0), round(count**0.5), np.arange(168)
    fields = np.stack([gaussian_filter(random.normal(size=(side, side)), 2).ravel() for _ in PEAKS], axis=1)
    shares = softmax(12 * fields + random.normal(size=fields.shape), axis=1)
    ids = [f"50N_{1700 + n // side}_{17600 + n % side}" for n in range(side * side)]
    curves = np.exp(1.5 * np.cos((hour[:, None, None] - np.array([*PEAKS.values()])) * np.pi / 12))
    counts = random.poisson(np.einsum("ru,hud->drh", shares, curves) * random.lognormal(1, 0.7, (len(ids), 1)))
    flows = {
        "region": np.repeat(ids, 168),
        "weekday": np.tile(hour // 24, len(ids)),
        "hour": np.tile(hour % 24, len(ids)),
    }
    folder.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(flows | {"arrivals": counts[0].ravel(), "departures": counts[1].ravel()}).to_parquet(
        folder / "flows.parquet"
    )
    label = np.array([*PEAKS])[(np.log(shares) + random.normal(size=shares.shape)).argmax(axis=1)]
    pd.DataFrame({"region": ids, "label": label}).to_parquet(folder / "labels.parquet")
    inputs = {name: folder / f"{name}.parquet" for name in ("flows", "labels")}
    return citytide.load_config({"timezone": "Asia/Shanghai", "output": folder / "out", "inputs": inputs})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--regions", type=int, default=20_000)
    arguments = parser.parse_args()
    logging.getLogger("citytide").setLevel(logging.WARNING)
    config = write_city(arguments.folder.absolute(), arguments.regions)
    citytide.run(config, *needs(config, "fusion"))
    own, peer = fusion(config, Store(config.output))
    started = time.perf_counter()
    runs = train(config, Store(config.output)).runs
    print(f"fitting: {own:.1f} s; the calibrated forest {peer:.1f} s, {peer / own:.1f} times as long")
    print(f"all of fusion, with its baselines and other results: {time.perf_counter() - started:.1f} s")
    print(
        {
            run.name: {name: round(run.metrics[name], 3) for name in ("macro_f1", "calibration_error")}
            for run in runs[:2]
        }
    )
