"""How 0–1 curves become counts. The paper doesn't say, and it decides the number of clusters, so all this is ours.

A multinomial of X counts has a Pearson variance of 1/X in every direction. Each site therefore gets the X at which the
mixture expects as much scatter as sites of its volume really show round their clusters.
"""

import numpy as np
import pandas as pd
from scipy.optimize import nnls

_MOST_PER_HOUR = 200  # however exact the counts, differences of a few hundredths of the scale make no cluster
_FEWEST_SITES = 20  # among fewer, the scatter within types can't be told from the differences between them
_ELONGATION = 2  # halving a bell-shaped cluster raises the posterior from π ln 2 = 2.18 times the expected variance


def as_counts(scaled: np.ndarray, totals: np.ndarray) -> np.ndarray:
    return np.rint(scaled * (totals / scaled.sum(axis=1))[:, None]).astype(np.int64)


def fit_totals(scaled: np.ndarray, noise: np.ndarray, sample: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    """X for every site, from the scatter of the sites in `sample` round the centres of their clusters."""
    hours = scaled.shape[1]
    least = 1 / (_MOST_PER_HOUR * hours)
    shapes = scaled[sample] / scaled[sample].sum(axis=1, keepdims=True)
    members = np.bincount(cluster)[cluster]
    shared = members > 1
    if len(sample) < _FEWEST_SITES or not shared.any():
        return 1 / (least + 4 * noise / hours)  # Poisson noise alone, as a Pearson variance round a curve of 0.5
    centres = pd.DataFrame(shapes).groupby(cluster).transform("mean").to_numpy()
    residuals = ((shapes - centres) / np.sqrt(centres))[shared] * np.sqrt(1 + 1 / (members[shared, None] - 1))

    # Variance = what sites of one type differ by + a multiple of the counting noise. Fitting the multiple makes the
    # unit of the flows irrelevant: averages and counts scaled up to the population give the same clusters.
    scatter = (residuals**2).sum(axis=1) / (hours - 1)
    terms = np.column_stack([np.ones(len(noise)), noise / np.median(noise)])
    variance = terms.sum(axis=1)
    for _ in range(4):
        expected = variance[sample][shared]
        variance = np.maximum(terms @ nnls(terms[sample][shared] / expected[:, None], scatter / expected)[0], least)

    # Real clusters are long in some direction, and enough sites would have them cut into ever more slices.
    standard = residuals / np.sqrt(variance[sample][shared, None])
    longest = np.linalg.norm(standard, 2) ** 2 / len(standard)
    by_chance = (1 + np.sqrt(hours / len(standard))) ** 2
    return 1 / (variance * max(1, longest / by_chance / _ELONGATION))
