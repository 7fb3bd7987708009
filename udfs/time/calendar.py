"""The one calendar: which dates are weekends, holidays and working days."""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from typing import Any

from citytide.conf.dates import country_of
from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config

SATURDAY_AND_SUNDAY = (5, 6)


@dataclass(frozen=True)
class Calendar:
    country: str  # such as CN or US-CA; empty for none
    has_holidays: bool = True
    own_weekend: tuple[int, ...] | None = None

    @classmethod
    def of(cls, config: Config) -> Calendar:
        import holidays

        if isinstance(config.holidays, str):
            return cls(config.holidays, own_weekend=config.weekend)
        country = country_of(config.timezone)
        return cls(country if hasattr(holidays, country) else "", config.holidays is None, config.weekend)

    def is_weekend(self, day: date) -> bool:
        return day.weekday() in self.own_weekend if self.own_weekend else _holidays(self.country).is_weekend(day)

    def is_holiday(self, day: date) -> bool:
        return self.has_holidays and day in _holidays(self.country)

    def is_working(self, day: date) -> bool:
        if self.is_holiday(day):
            return False
        return not self.is_weekend(day) or (self.has_holidays and day in _holidays(self.country).weekend_workdays)

    def is_ordinary(self, day: date) -> bool:
        """Neither a holiday, nor a working day that was moved onto the weekend."""
        return not self.is_holiday(day) and self.is_working(day) != self.is_weekend(day)

    def weekend(self, monday: date) -> tuple[int, ...]:
        """The weekdays of that week's weekend; 0 is Monday."""
        return tuple(weekday for weekday in range(7) if self.is_weekend(monday + timedelta(weekday)))


def working_days_first(weekend: tuple[int, ...]) -> list[int]:
    """The weekdays that stand for five working days and two of the weekend, so that any week has one shape.

    A shorter run repeats its last day, and a longer one loses its end.
    """
    begins = next(day for day in range(7) if day not in weekend and (day - 1) % 7 in weekend)
    days = [(begins + later) % 7 for later in range(7)]
    working, resting = [day for day in days if day not in weekend], [day for day in days if day in weekend]
    return (working + working[-1:] * 4)[:5] + (resting + resting[-1:])[:2]


@cache
def _holidays(code: str) -> Any:
    import holidays

    country, _, subdivision = code.upper().partition("-")
    try:
        return holidays.country_holidays(country, subdiv=subdivision or None) if code else holidays.HolidayBase()
    except NotImplementedError:
        raise CitytideError(f"holidays: no calendar '{code}'. Give a code such as CN or US-CA, or false.") from None
