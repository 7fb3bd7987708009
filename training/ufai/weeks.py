"""From exact counts per region and week to model inputs, and from weekly predictions to a region's label."""

import numpy as np

from citytide.udfs.aggregates.week_sums import TensorShape, WeekSums


class Weeks(WeekSums):
    """Turns rows into model inputs. It must first `observe` every row, to learn each region's usual week."""

    def __init__(self, layout: TensorShape, regions: int, counts_people: bool = False) -> None:
        super().__init__(layout, regions, counts_people)
        self.best_coverage = 0.0

    def observe(
        self, region: np.ndarray, x: np.ndarray, covered: np.ndarray, support: np.ndarray | float = 0
    ) -> np.ndarray:
        """Returns each row's coverage, for `usable`."""
        valid = self.layout.valid(covered)
        self.add(region, x, valid, support)
        coverage = self._coverage(x, valid)
        self.best_coverage = max(self.best_coverage, coverage.max(initial=0))
        return coverage

    def usable(self, coverage: np.ndarray) -> np.ndarray:
        """A usable week is at least half as well covered as the best."""
        return (coverage > 0) & (coverage >= self.best_coverage / 2)

    def inputs(self, region: np.ndarray, x: np.ndarray, covered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the usable rows, and their inputs.

        An input is the root of the counts over their mean: a shape without a size, in which counting noise is even.
        """
        valid = self.layout.valid(covered)
        rows = np.flatnonzero(self.usable(self._coverage(x, valid)))
        counts = self.filled(region[rows], x[rows], valid[rows])
        level = counts[:, ~self.layout.histograms].mean(axis=(1, 2, 3), keepdims=True)
        return rows, np.sqrt(counts / level)

    def filled(self, region: np.ndarray, x: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """Counts in which what the data doesn't cover is the region's usual value, so that no gap passes for quiet."""
        counts = x.reshape(-1, *self.layout.shape).astype(np.float32)
        gaps = ~valid.all(axis=(1, 2, 3))
        counts[gaps] = np.where(self.layout.by_channel(valid[gaps]), counts[gaps], self.usual(region[gaps]))
        return counts

    def _coverage(self, x: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """The share of each row's slots that is covered, or 0 if nobody came in them."""
        somebody = (x.reshape(-1, *self.layout.shape) > 0)[:, ~self.layout.histograms].any(axis=1) & valid[:, 0]
        return valid[:, 0].mean(axis=(1, 2)) * somebody.any(axis=(1, 2))


class Votes:
    """Equation 28: a region takes the class that most of its weeks have. Ours: mean probability breaks a tie."""

    def __init__(self, regions: int, classes: int) -> None:
        self._votes = np.zeros((regions, classes))
        self._sums = np.zeros((regions, classes))

    def add(self, region: np.ndarray, probabilities: np.ndarray) -> None:
        np.add.at(self._votes, (region, probabilities.argmax(axis=1)), 1)
        np.add.at(self._sums, region, probabilities)

    @property
    def probabilities(self) -> np.ndarray:
        return self._sums / np.maximum(self._votes.sum(axis=1, keepdims=True), 1)

    @property
    def winners(self) -> np.ndarray:
        """Each region's class, or -1 where no week voted."""
        return np.where(self._votes.any(axis=1), (self._votes + self.probabilities / 2).argmax(axis=1), -1)
