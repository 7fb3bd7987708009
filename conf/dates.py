"""The dates that `--from` and `--to` name, and the country that a time zone does."""

from datetime import date

from citytide.conf.errors import CitytideError

_EPOCH = date(1970, 1, 1)
_OLD_NAMES = {  # of time zones, which list no country
    **dict.fromkeys(("PRC", "Asia/Chongqing", "Asia/Chungking", "Asia/Harbin", "Asia/Kashgar"), "CN"),
    **dict.fromkeys(("US/Eastern", "US/Central", "US/Mountain", "US/Pacific"), "US"),
    **{"Japan": "JP", "ROK": "KR", "Asia/Calcutta": "IN", "Asia/Saigon": "VN", "Europe/Kiev": "UA"},
}


def day_range(first: date | str | None, last: date | str | None) -> range | None:
    """Days counted from 1970, both ends included. An end that is not given is open."""
    if not (first or last):
        return None
    days = range(_day(first or _EPOCH), _day(last or date.max) + 1)
    if not days:
        raise CitytideError(f"--from {first} is later than --to {last}. Swap them.")
    return days


def country_of(timezone: str) -> str:
    import pytz

    return next(
        (code for code, zones in pytz.country_timezones.items() if timezone in zones), _OLD_NAMES.get(timezone, "")
    )


def _day(given: date | str) -> int:
    try:
        return (date.fromisoformat(given) if isinstance(given, str) else given).toordinal() - _EPOCH.toordinal()
    except ValueError:
        raise CitytideError(f"'{given}' is not a date. Write it as 2019-03-04.") from None
