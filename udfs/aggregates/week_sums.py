"""Each region's weeks added up, which gives its usual week."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from citytide.udfs.time.calendar import working_days_first

WORKING_DAYS, WEEKEND = slice(0, 5), slice(5, 7)
_SATURDAY_AND_SUNDAY = 0b1100000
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
        self.seen = np.zeros(
            (regions, 2, 7, layout.slots), np.float32
        )  # the weeks in those sums, as `valid` is laid out
        self.support = np.zeros(regions)  # the people of the busiest week, or else all trip ends

    def add(self, region: np.ndarray, x: np.ndarray, valid: np.ndarray, support: np.ndarray | float = 0) -> None:
        add_rows(self.sums, region, x.reshape(-1, *self.layout.shape) * self.layout.by_channel(valid))
        add_rows(self.seen, region, valid)
        # The same people come back each week, so their numbers don't add up as events do.
        (np.maximum if self._counts_people else np.add).at(self.support, region, support)

    def usual(self, region: np.ndarray) -> np.ndarray:
        """The mean of the same slot on the same weekday; failing that on like days, on any day, or of all slots."""
        sums, seen = self.sums[region], self.layout.by_channel(self.seen[region])

        def mean(days: slice, axis: tuple[int, ...], otherwise: np.ndarray | float) -> np.ndarray:
            total, count = (values[:, :, days].sum(axis=axis, keepdims=True) for values in (sums, seen))
            return np.where(count > 0, total / np.maximum(count, 1), otherwise)

        any_day = mean(slice(7), (2,), mean(slice(7), (2, 3), 0.0))
        return np.concatenate([mean(days, (), mean(days, (2,), any_day)) for days in (WORKING_DAYS, WEEKEND)], axis=2)


def with_weekend_last(values: np.ndarray, weekend: np.ndarray | None, slots: int) -> np.ndarray:
    """Rows of `region_weeks` as models take them, by each row's `weekend` bits: `WORKING_DAYS`, then the `WEEKEND`."""
    if weekend is None or (weekend == _SATURDAY_AND_SUNDAY).all():
        return values
    days = values.reshape(len(values), -1, 7, slots).copy()
    for bits in np.unique(weekend).tolist():
        order = working_days_first(tuple(day for day in range(7) if bits >> day & 1))
        days[weekend == bits] = days[weekend == bits][:, :, order]
    return days.reshape(values.shape)


def add_rows(totals: np.ndarray, index: np.ndarray, values: np.ndarray) -> None:
    """`np.add.at` for wide rows, where a sparse product is many times faster."""
    targets, position = np.unique(index, return_inverse=True)
    gather = csr_array((np.ones(len(index), np.float32), (position, np.arange(len(index)))))
    totals[targets] += (gather @ values.reshape(len(index), -1)).reshape(-1, *totals.shape[1:])
