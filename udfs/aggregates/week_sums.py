"""Each region's weeks added up, which gives its usual week."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

_WHOLE_DAY = 0.9  # of its slots: a day's radii mean little if much of the day is missing


@dataclass(frozen=True)
class TensorShape:
    channels: tuple[str, ...]
    slots: int

    def __str__(self) -> str:
        return f"{self.slots} slots a day in {len(self.channels)} channels ({', '.join(self.channels)})"

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.channels), 7, self.slots

    @property
    def histograms(self) -> np.ndarray:
        """Which channels hold a histogram for each day, not a count for each slot."""
        return np.array([name.endswith("_radius") for name in self.channels])

    def valid(self, covered: np.ndarray) -> np.ndarray:
        """Rows × 2 × 7 × slots: where the counts can be trusted, and where the histograms can."""
        slots = covered.reshape(-1, 7, self.slots) > 0.5
        days = np.broadcast_to(slots.mean(axis=2, keepdims=True) >= _WHOLE_DAY, slots.shape)
        return np.stack([slots, days], axis=1)

    def by_channel(self, valid: np.ndarray) -> np.ndarray:
        return valid[:, self.histograms.astype(int)]


class WeekSums:
    def __init__(self, layout: TensorShape, regions: int, counts_people: bool = False) -> None:
        self.layout, self._counts_people = layout, counts_people
        self.sums = np.zeros((regions, *layout.shape), np.float32)  # of what the data covers
        self.support = np.zeros(regions)  # the people of the busiest week, or else all trip ends

    def add(self, region: np.ndarray, x: np.ndarray, valid: np.ndarray, support: np.ndarray | float = 0) -> None:
        add_rows(self.sums, region, x.reshape(-1, *self.layout.shape) * self.layout.by_channel(valid))
        # The same people come back each week, so their numbers don't add up as events do.
        (np.maximum if self._counts_people else np.add).at(self.support, region, support)


def add_rows(totals: np.ndarray, index: np.ndarray, values: np.ndarray) -> None:
    """`np.add.at` for wide rows, where a sparse product is many times faster."""
    targets, position = np.unique(index, return_inverse=True)
    gather = csr_array((np.ones(len(index), np.float32), (position, np.arange(len(index)))))
    totals[targets] += (gather @ values.reshape(len(index), -1)).reshape(-1, *totals.shape[1:])
