"""The one step that every count of people passes through before it is published."""

import numpy as np
from numpy.typing import ArrayLike


def withhold(counts: ArrayLike, min_count: int) -> np.ndarray:
    """NaN under `min_count`, and otherwise the nearest multiple of it.

    Hiding small counts alone would leave 50 − 45 = 5. Between multiples, no sum or difference is a small count.
    """
    values = np.asarray(counts, float)
    return np.where(values >= min_count, np.floor(values / min_count + 0.5) * min_count, np.nan)


def backed_runs(until: np.ndarray, may_begin: np.ndarray | bool = True) -> np.ndarray:
    """Row × hour: the first hour of its run, where each run is as short as `Support.backed_until` allows.

    What is left over joins the run before it. A row with too few people in the whole day is -1.
    """
    rows, allowed = np.arange(len(until)), np.broadcast_to(may_begin, until.shape)
    runs = np.zeros(until.shape, int)
    for hour in range(1, 24):
        begins = allowed[:, hour] & (until[rows, runs[:, hour - 1]] <= hour) & (until[:, hour] <= 24)
        runs[:, hour] = np.where(begins, hour, runs[:, hour - 1])
    return np.where(until[:, :1] <= 24, runs, -1)


def backed_hours(until: np.ndarray) -> np.ndarray:
    """The same, but an hour that is backed stands alone, so no peak is smeared. What cannot be pooled is -1."""
    alone, rows = until <= np.arange(1, 25), np.arange(len(until))
    runs, first = np.full(until.shape, -1), np.zeros(len(until), int)
    for hour in range(24):
        first[alone[:, hour]] = hour
        ends = until[rows, first] <= hour + 1
        runs = np.where(
            ends[:, None] & (np.arange(24) >= first[:, None]) & (np.arange(24) <= hour), first[:, None], runs
        )
        first[ends] = hour + 1
    return runs


def pooled(values: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Hourly `values`, averaged within `runs` along the last axis; NaN where the run is -1, or the value NaN."""
    counted = (runs >= 0) & ~np.isnan(values)
    run = (runs + 24 * np.arange(np.prod(runs.shape[:-1], dtype=int)).reshape(*runs.shape[:-1], 1))[counted]
    means = np.full(values.shape, np.nan)
    means[counted] = np.bincount(run, values[counted])[run] / np.bincount(run)[run]
    return means
