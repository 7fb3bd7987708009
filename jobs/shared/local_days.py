"""The local days that an input spans: which are working days, and which slots the data truly covers."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import cache, cached_property
from typing import Any

import numpy as np

from citytide.conf.dates import country_of
from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.conf.tables.records import Timed
from citytide.udfs.mobility.anchors import make_periods
from citytide.udfs.records.coverage import running_slots
from citytide.udfs.time.timeline import SLOTS, Timeline, make_timeline


@cache
def _holidays(setting: str | bool | None, timezone: str) -> Any:
    import holidays

    if setting is None:
        country = country_of(timezone)
        return holidays.country_holidays(country) if hasattr(holidays, country) else holidays.HolidayBase()
    if not isinstance(setting, str):
        return holidays.HolidayBase()
    try:
        country, _, subdivision = setting.upper().partition("-")
        return holidays.country_holidays(country, subdiv=subdivision or None)
    except NotImplementedError:
        raise CitytideError(f"holidays: no calendar '{setting}'. Give a code such as CN or US-CA, or false.") from None


@dataclass(frozen=True)
class LocalDays:
    config: Config
    span: tuple[int, int]  # the first and last instant
    outages: tuple[int, ...] = ()  # hours, as day × 24 + hour on the timeline

    @classmethod
    def of(cls, config: Config, timed: Timed) -> "LocalDays":
        assert timed.span
        return cls(config, timed.span, timed.outages)

    @property
    def _calendar(self) -> Any:
        return _holidays(self.config.holidays, self.config.timezone)

    @cached_property
    def timeline(self) -> Timeline:
        return make_timeline(*self.span, self.config.timezone, self.config.anchors, self._calendar.is_working_day)

    def _each_day(self, test: Callable[[date], bool]) -> np.ndarray:
        return np.array([test(self.timeline.date(day)) for day in range(self.timeline.days)])

    @property
    def working(self) -> np.ndarray:
        return self._each_day(self._calendar.is_working_day)

    @property
    def observed(self) -> np.ndarray:
        """Day × slot: within the span, and no outage."""
        observed = running_slots(self.timeline, self.span)
        observed.reshape(-1, 2)[list(self.outages)] = False
        return observed

    @property
    def covered(self) -> np.ndarray:
        """Day × slot: observed, on a day that is neither a holiday nor a working day moved onto the weekend."""
        calendar = self._calendar
        ordinary = self._each_day(
            lambda day: day not in calendar and calendar.is_working_day(day) != (day.weekday() in calendar.weekend)
        )
        return self.observed & ordinary[:, None]

    @property
    def covered_hours(self) -> list[tuple[str, str]]:
        """For a manifest: each date with any covered hour, and its 24 hours as 0s and 1s."""
        hours = self.covered.reshape(-1, 24, 2).max(axis=2).astype(int).tolist()
        return [(str(self.timeline.date(day)), "".join(map(str, own))) for day, own in enumerate(hours) if any(own)]

    @property
    def periods(self) -> np.ndarray:
        first, last = self.timeline.slots_of(np.array(self.span)) // SLOTS
        return make_periods(first, last, self.observed.mean(axis=1) >= 0.5, self.config.anchors.period_days)

    def period_partition(self, first_day: int) -> str:
        """How the files of a period's anchors begin."""
        return f"{self.timeline.date(first_day)}-"
