"""Shares of use: what a model learns them from, and how mixed they are."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import entr

from citytide.training.fusion.pretrained import is_mixed

_PURITY = 0.9  # of a region that has a label and no shares
_MIXED_REGIONS = (
    0.05  # of those with shares; with fewer, the plan was drawn on the regions, and only repeats their labels
)
_MOST_USES = 40


@dataclass(frozen=True)
class Mixes:
    """The shares that a model may see."""

    uses: list[str]
    rows: np.ndarray
    shares: np.ndarray  # row × use
    are_given: bool

    def __getitem__(self, which: np.ndarray | slice) -> Mixes:
        return Mixes(self.uses, self.rows[which], self.shares[which], self.are_given)

    @classmethod
    def of(cls, classes: list[str], rows: np.ndarray, y: np.ndarray, given: pd.DataFrame | None = None) -> Mixes:
        """From labels, and `given` shares by row and use. A class named `mixed` is no use, but all of them alike."""
        if given is not None and not (given.max(axis=1) < _PURITY).mean() >= _MIXED_REGIONS:
            given = None
        names = {*classes} if given is None else {*given.sum().nlargest(_MOST_USES).index}
        pure = sorted(name for name in names if not is_mixed(name))
        uses = pure if len(pure) > 1 else sorted(names)

        def spread(own: pd.DataFrame) -> pd.DataFrame:
            known = own.reindex(columns=uses, fill_value=0.0)
            return known.add((1 - known.sum(axis=1)).clip(0) / len(uses), axis=0)

        purity = 1 - (1 - _PURITY) * len(uses) / max(len(uses) - 1, 1)
        shares = spread(pd.DataFrame(purity * np.eye(len(classes))[y], rows, classes))
        if given is not None:
            shares = pd.concat([spread(given), shares.drop(given.index, errors="ignore")]).sort_index()
        return cls(uses, shares.index.to_numpy(), shares.to_numpy(), given is not None)


def mix_of(shares: np.ndarray) -> np.ndarray:
    """Entropy, from 0 for one use to 1 for all alike."""
    return entr(shares).sum(axis=1) / np.log(max(shares.shape[1], 2))
