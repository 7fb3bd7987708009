"""From the `flows` table to each site's net-flow curve."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from citytide.storage.store import Store, read_parts
from citytide.training.dpmm.naming import can_name
from citytide.udfs.columns import filled, positions_in

_LEAST_RANGE = 0.1  # about 2% of a day's trip ends in one hour: a city of flat curves is not stretched past this


@dataclass(frozen=True)
class Curves:
    """Trip ends summed over `days[h]` days, sites × `hours`. An hour of the day that was never covered is left out."""

    arrivals: np.ndarray
    departures: np.ndarray
    hours: np.ndarray
    days: np.ndarray
    given_unit: np.ndarray | None = None  # a registered model's, in place of these sites' own

    def of(self, sites: np.ndarray) -> "Curves":
        return Curves(self.arrivals[sites], self.departures[sites], self.hours, self.days, self.given_unit)

    @cached_property
    def _per_event(self) -> np.ndarray:
        """What one trip end adds to its site's shares of an average day."""
        return 1 / self.days / ((self.arrivals + self.departures) / self.days).sum(axis=1, keepdims=True)

    @cached_property
    def profiles(self) -> np.ndarray:
        """Arrivals by hour, then departures, as shares of the site's trip ends in an average day."""
        return np.hstack([self.arrivals * self._per_event, self.departures * self._per_event])

    @cached_property
    def net(self) -> np.ndarray:
        """Arrivals less departures, in the same shares."""
        return (self.arrivals - self.departures) * self._per_event

    @cached_property
    def _spread(self) -> np.ndarray:
        """Rush hours are noisier than nights, where the mixture expects the same noise in every hour."""
        rhythm = ((self.arrivals + self.departures) * self._per_event).mean(axis=0)
        return np.sqrt((rhythm + rhythm.mean()) / 2)

    @cached_property
    def unit(self) -> np.ndarray:
        """By hour, the net share that scales to 0.75."""
        if self.given_unit is not None:
            return self.given_unit
        return self._spread * max(np.quantile(np.abs(self.net / self._spread).max(axis=1), 0.95), _LEAST_RANGE)

    @cached_property
    def scaled(self) -> np.ndarray:
        """Net flow from 0 to 1, with 0.5 for none.

        Ours: all sites share one scale. Scaling each by its own least and greatest value would stretch a balanced
        site's noise over the whole range.
        """
        return 0.5 + np.arctan(self.net / self.unit) / np.pi

    @cached_property
    def noise(self) -> np.ndarray:
        """Per site, the variance that Poisson counts would give its scaled curve, in its busier hours."""
        variance = (self.arrivals + self.departures) * (self._per_event / self.unit / np.pi) ** 2
        return (variance**2).sum(axis=1) / variance.sum(axis=1)


def read_curves(store: Store, regions: pd.Series, weekdays: Sequence[int] | None) -> Curves:
    """One pass over `flows`, a file at a time. Hours that the data doesn't cover are neither summed nor counted."""
    facts = store.committed("flows").facts
    key = "date" if "covered" in facts else "weekday"
    days, covered = _covered(facts, weekdays or range(5))
    if weekdays is None and not can_name(np.flatnonzero(covered.any(axis=0))):
        days, covered = _covered(facts, range(7))
    names, sums = pa.array(regions, pa.string()), np.zeros((2, len(regions) * 24))
    for path in store.paths("flows"):
        for rows in read_parts("flows", [path]).to_batches():
            day, region = positions_in(rows[key].cast(pa.int32()), days), positions_in(rows["region"], names)
            hour = filled(rows["hour"], 0)
            kept = (region >= 0) & covered[day, hour]
            for total, column in zip(sums, ("arrivals", "departures"), strict=True):
                np.add.at(total, region[kept] * 24 + hour[kept], filled(rows[column], 0)[kept])
    hours = np.flatnonzero(covered.any(axis=0))
    arrivals, departures = sums.reshape(2, -1, 24)[:, :, hours]
    return Curves(arrivals, departures, hours, covered.sum(axis=0)[hours])


def _covered(facts: dict[str, Any], weekdays: Sequence[int]) -> tuple[pa.Array, np.ndarray]:
    """The chosen days and their hours, with a last, empty row for any other day."""
    if "covered" in facts:
        dates = [(np.datetime64(date), flags) for date, flags in facts["covered"]]
        days = {int(date.astype(int)): flags for date, flags in dates if date.item().weekday() in weekdays}
    else:
        days = {day: "1" * 24 for day in facts["weekdays"] if day in weekdays}
    return pa.array(days, pa.int32()), np.array([list(flags) for flags in (*days.values(), "0" * 24)]) == "1"
