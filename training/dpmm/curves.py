"""From flows, or from the people present, to each site's net-flow curve."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from citytide.conf.tables.aggregates import Days
from citytide.storage.features.hourly_sums import hourly_sums
from citytide.storage.store import Store
from citytide.training.dpmm.naming import can_name

_LEAST_RANGE = 0.1  # about 2% of a day's trip ends in one hour: a city of flat curves is not stretched past this
_TURNOVER = 1 / 24  # of those present, leave in an hour and are replaced: a trip each way a day


@dataclass(frozen=True)
class Curves:
    """Trip ends summed over `days[h]` days, sites × `hours`. An hour of the day that was never covered is left out."""

    arrivals: np.ndarray
    departures: np.ndarray
    hours: np.ndarray
    days: np.ndarray
    given_unit: np.ndarray | None = None  # a registered model's, in place of these sites' own
    weekdays: Days = "working"

    @classmethod
    def from_sums(cls, sums: Mapping[str, np.ndarray], days: np.ndarray, weekdays: Days = "working") -> Curves:
        """From sites × 24 hours by channel. Ours: the change in the people present is their net flow.

        Counts of people don't show those who replace each other, without whom any wobble would pass for a full tide.
        """
        if "present" not in sums:
            hours = np.flatnonzero(days)
            return cls(sums["arrivals"][:, hours], sums["departures"][:, hours], hours, days[hours], weekdays=weekdays)
        mean, counted = sums["present"] / days.clip(1), np.flatnonzero(sums["present"].any(axis=0))
        hours = counted[np.isin((counted + 1) % 24, counted)]
        change = (np.roll(mean, -1, axis=1) - mean)[:, hours]
        ends = ((own.clip(0) + _TURNOVER * mean[:, hours]) * days[hours] for own in (change, -change))
        return cls(next(ends), next(ends), hours, days[hours], weekdays=weekdays)

    def of(self, sites: np.ndarray) -> Curves:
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


def read_curves(store: Store, regions: pd.Series, weekdays: Sequence[int] | None, table: str = "flows") -> Curves:
    """By default of working days, or of all days where those have no morning."""
    used: Days = tuple(weekdays) if weekdays else "working"
    curves = Curves.from_sums(*hourly_sums(store, table, regions, used), used)
    return read_curves(store, regions, range(7), table) if weekdays is None and not can_name(curves.hours) else curves
