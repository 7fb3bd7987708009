"""The one step that every count of people passes through before it is published."""

import numpy as np
from numpy.typing import ArrayLike


def withhold(counts: ArrayLike, min_count: int) -> np.ndarray:
    """NaN under `min_count`, and otherwise the nearest multiple of it.

    Hiding small counts alone would leave 50 − 45 = 5. Between multiples, no sum or difference is a small count.
    """
    values = np.asarray(counts, float)
    return np.where(values >= min_count, np.floor(values / min_count + 0.5) * min_count, np.nan)
