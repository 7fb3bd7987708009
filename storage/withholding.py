"""The one step that every count of people passes through before it is published."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from citytide.conf.settings import Config
from citytide.storage.store import Store


def withhold(counts: ArrayLike, min_count: int) -> np.ndarray:
    """NaN under `min_count`, and otherwise the nearest multiple of it.

    Hiding small counts alone would leave 50 − 45 = 5. Between multiples, no sum or difference is a small count.
    """
    values = np.asarray(counts, float)
    return np.where(values >= min_count, np.floor(values / min_count + 0.5) * min_count, np.nan)


def pooled(values: np.ndarray, events: np.ndarray, min_count: int) -> np.ndarray:
    """Rows of hourly `values`, averaged over runs of hours that each hold `min_count` `events`; NaN where none does.

    A quiet region's curve would otherwise show its trips one by one.
    """
    run, held = np.zeros(events.shape, int), events[:, 0].astype(float)
    for hour in range(1, events.shape[1]):
        is_full = held >= min_count
        run[:, hour], held = run[:, hour - 1] + is_full, np.where(is_full, 0, held) + events[:, hour]
    last = run[:, -1] - (held < min_count)  # what is left over joins the run before it
    run = (np.minimum(run, last[:, None]).clip(0) + events.shape[1] * np.arange(len(run))[:, None]).ravel()
    means = np.bincount(run, values.ravel())[run] / np.bincount(run)[run]
    return np.where(last[:, None] < 0, np.nan, means.reshape(values.shape))


def publishable(config: Config, store: Store, regions: pd.Series, group: np.ndarray) -> pd.Series:
    """By group, whether its regions together have enough behind them for a curve or a share to be published.

    People who use several regions must not count twice, so a group has as many as its fullest region.
    """
    support = store.read("support").to_pandas().set_index("region").reindex(regions).groupby(group)
    people = support["people"].max()
    return (people if people.notna().any() else support["events"].sum()) >= config.privacy.min_count


def public_regions(config: Config, store: Store, regions: pd.Series) -> np.ndarray:
    return publishable(config, store, regions, np.arange(len(regions))).to_numpy()
