"""From the `flows` table to each site's net-flow curve."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from citytide.conf.tables.aggregates import Days
from citytide.storage.features.hourly_flows import hourly_flows
from citytide.storage.store import Store
from citytide.training.dpmm.naming import can_name

_LEAST_RANGE = 0.1  # about 2% of a day's trip ends in one hour: a city of flat curves is not stretched past this


@dataclass(frozen=True)
class Curves:
    """Trip ends summed over `days[h]` days, sites × `hours`. An hour of the day that was never covered is left out."""

    arrivals: np.ndarray
    departures: np.ndarray
    hours: np.ndarray
    days: np.ndarray
    given_unit: np.ndarray | None = None  # a registered model's, in place of these sites' own
    weekdays: Days = "working"

    def of(self, sites: np.ndarray) -> "Curves":
        return replace(self, arrivals=self.arrivals[sites], departures=self.departures[sites])

    @property
    def events(self) -> np.ndarray:
        return (self.arrivals + self.departures).sum(axis=1)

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
    """By default of working days, or of all days where those have no morning."""
    used: Days = tuple(weekdays) if weekdays else "working"
    arrivals, departures, days = hourly_flows(store, regions, used)
    hours = np.flatnonzero(days)
    if weekdays is None and not can_name(hours):
        return read_curves(store, regions, range(7))
    return Curves(arrivals[:, hours], departures[:, hours], hours, days[hours], weekdays=used)
