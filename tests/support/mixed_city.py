"""A town of squares whose known shares of use make its presence and its flows."""

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.special import softmax

SIDE = 20
USES = ["residential", "work", "shops"]
_HOUR = np.arange(24)
_OFFICE, _SHOP = (np.exp(-(((_HOUR - noon) / width) ** 4)) for noon, width in ((13, 5), (16, 4)))
_PRESENT = np.array(
    [[1 - 0.6 * _OFFICE, 1 - 0.3 * _SHOP], [0.05 + 2 * _OFFICE, 0.05 + 0.2 * _OFFICE], [0.05 + _SHOP, 0.05 + 2 * _SHOP]]
)


def shares_of_use(seed, uses=2):
    random = np.random.default_rng(seed)
    fields = np.stack([gaussian_filter(random.normal(size=(SIDE, SIDE)), 1.5).ravel() for _ in range(uses)], axis=1)
    shares = softmax(9 * fields + np.eye(uses)[0] * 0.7, axis=1)
    return pd.DataFrame(shares, [f"50N_{1700 + n // SIDE}_{17600 + n % SIDE}" for n in range(SIDE**2)], USES[:uses])


def counts(shares, seed=0, people=2000):
    """By region, day type and hour: the `count` present, and the `arrivals` and `departures` that change it."""
    random = np.random.default_rng(seed)
    present = (
        np.einsum("ru,udh->rdh", shares, _PRESENT[: shares.shape[1]])
        * people
        * random.lognormal(0, 0.2, (len(shares), 1, 1))
    )
    change, index = np.roll(present, -1, axis=2) - present, [shares.index, ["weekday", "weekend"], _HOUR]
    turnover = 0.05 * present.mean(axis=2, keepdims=True) * np.exp(-(((_HOUR - 14) / 8) ** 4))
    rates = {"count": present, "arrivals": change.clip(0) + turnover, "departures": (-change).clip(0) + turnover}
    index = pd.MultiIndex.from_product(index, names=["region", "day_type", "hour"])
    return pd.DataFrame({name: random.poisson(own).ravel() for name, own in rates.items()}, index).reset_index()


def three_classes(shares):
    return (
        pd.cut(shares["work"], [0, 1 / 3, 2 / 3, 1], labels=["residential", "mixed", "work"])
        .astype(str)
        .rename("label")
    )
