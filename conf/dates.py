"""The dates that `--from` and `--to` name, and the country that a time zone does."""

import re
from datetime import date
from functools import cache

from citytide.conf.errors import CitytideError

_EPOCH = date(1970, 1, 1)
# The time zone database links these old names to a zone of another country with the same clocks.
_LINKED_ABROAD = {"Iceland": "IS", "Africa/Asmera": "ER", "Africa/Timbuktu": "ML", "America/Virgin": "VI"}


def day_range(first: date | str | None, last: date | str | None) -> range | None:
    """Days counted from 1970, both ends included. An end that is not given is open."""
    if not (first or last):
        return None
    days = range(_day(first or _EPOCH), _day(last or date.max) + 1)
    if not days:
        raise CitytideError(f"--from {first} is later than --to {last}. Swap them.")
    return days


@cache
def country_of(timezone: str) -> str:
    """Also of an old name, such as PRC or US/Pacific. Empty for one such as UTC."""
    import pytz

    countries = {zone: code for code, zones in pytz.country_timezones.items() for zone in zones} | _LINKED_ABROAD
    if "/" not in timezone and timezone.endswith(("ET", "ST")):  # CET and EST span many countries
        return ""
    with pytz.open_resource("tzdata.zi") as rules:
        link = re.search(rf"^L (\S+) {re.escape(timezone)}$", rules.read().decode(), re.MULTILINE)
    return countries.get(timezone) or countries.get(link[1] if link else "", "")


def _day(given: date | str) -> int:
    try:
        return (date.fromisoformat(given) if isinstance(given, str) else given).toordinal() - _EPOCH.toordinal()
    except ValueError:
        raise CitytideError(f"'{given}' is not a date. Write it as 2019-03-04.") from None
