"""The hours in which regions' towers were out, and what makes up for them."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Gaps:
    """Regions are numbers, days count from the timeline's Monday, and an hour is day × 24 + its hour."""

    keys: np.ndarray  # region × days + day, in order
    hours: np.ndarray  # key × 24: which are uncovered
    is_weekend: np.ndarray  # by day
    regions: np.ndarray  # that have a gap, in order
    scales: np.ndarray  # those × (working day, weekend) × 24

    @classmethod
    def of(
        cls, region: np.ndarray, day: np.ndarray, hours: np.ndarray, covered: np.ndarray, is_weekend: np.ndarray
    ) -> Gaps:
        """`covered` is day × 24, for the city as a whole."""
        order = np.lexsort((day, region))
        region, day, hours = region[order].astype(np.int64), day[order], hours[order]
        regions, row = np.unique(region, return_inverse=True)
        like_days = np.stack([covered[is_weekend == kind].sum(axis=0) for kind in (False, True)])
        lost = np.zeros((len(regions), 2, 24), np.float32)
        np.add.at(lost, (row, is_weekend[day].astype(int)), hours & covered[day])
        scales = (like_days.clip(1) / (like_days - lost).clip(1)).astype(np.float32)
        return cls(region * len(covered) + day, hours, is_weekend, regions, scales)

    def weights(self, region: np.ndarray, hour: np.ndarray) -> np.ndarray:
        """0 in a gap. The region's other like days count for more in that hour, so that sums keep their shape."""
        if not len(self.keys):
            return np.ones(len(region), np.float32)
        day, hour = np.divmod(hour, 24)
        row, is_hit = _found(self.regions, region)
        weights = np.where(is_hit, self.scales[row, self.is_weekend[day].astype(int), hour], np.float32(1))
        row, is_hit = _found(self.keys, region.astype(np.int64) * len(self.is_weekend) + day)
        return weights * ~(is_hit & self.hours[row, hour])

    def covered(self, regions: range, days: range) -> np.ndarray:
        """Region × day × 24."""
        region, day = np.divmod(self.keys, len(self.is_weekend))
        own = (region >= regions.start) & (region < regions.stop) & (day >= days.start) & (day < days.stop)
        covered = np.ones((len(regions), len(days), 24), bool)
        covered[region[own] - regions.start, day[own] - days.start] = ~self.hours[own]
        return covered


def _found(ordered: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    row = np.searchsorted(ordered, values).clip(max=len(ordered) - 1)
    return row, ordered[row] == values
