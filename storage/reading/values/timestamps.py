"""Epoch seconds from timestamps, numbers and text. What cannot be read becomes null."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from citytide.conf.errors import CitytideError
from citytide.storage.reading.values.arrays import decoded, from_numpy, matching, only, strings, to_numpy
from citytide.storage.reading.values.scalars import as_text, is_number, numbers, per_value, trimmed
from citytide.udfs.time import civil
from citytide.udfs.time.civil import DAY, NO_TIME

_UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]

# Patterns are matched in lower case. Their groups are named as Clock._from_fields reads them.
_MONTH_NAME = rf"(?P<name>{'|'.join(_MONTHS)})[a-z]*\.?"
_ZONE = r"(?P<zone>z|utc|gmt)?(?:(?P<sign>[+-])(?P<zh>\d\d?):?(?P<zm>\d\d)?)?"
CLOCK = (
    r"(?P<half>上午|下午)?\s*(?P<hour>\d\d?)[:.时](?P<minute>\d\d?)分?(?:[:.]?(?P<second>\d\d?)秒?(?:[.,:]\d+)?)?"
    rf"\s*(?P<ampm>[ap]\.?m\.?)?\s*{_ZONE}"
)
_THEN_CLOCK = rf"(?:(?:[t_/:-]|,?\s*){CLOCK})?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
_SPELLINGS = [
    rf"(?P<year>\d{{4}})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?{_THEN_CLOCK}",
    rf"(?P<year>\d{{4}})(?P<month>\d\d)(?P<day>\d\d)[t _-](?P<hour>\d\d):?(?P<minute>\d\d):?(?P<second>\d\d)?"
    rf"(?:\.\d+)?\s*{_ZONE}",
    rf"{_WEEKDAY}(?P<day>\d\d?)[- ]?{_MONTH_NAME}[- ]?(?P<year>\d{{4}}|\d\d){_THEN_CLOCK}",
    rf"{_WEEKDAY}{_MONTH_NAME} (?P<day>\d\d?),? (?P<year>\d{{4}}){_THEN_CLOCK}",
    rf"{_WEEKDAY}{_MONTH_NAME} +(?P<day>\d\d?) {CLOCK} ?(?P<year>\d{{4}})",
]
_DAY_FIRST = rf"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.](?P<year>\d{{4}}|\d\d){_THEN_CLOCK}"
_MONTH_FIRST = rf"(?P<month>\d\d?)[-/.](?P<day>\d\d?)[-/.](?P<year>\d{{4}}|\d\d){_THEN_CLOCK}"
_DOTTED = rf"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{{4}}){_THEN_CLOCK}"  # nobody puts the month first here
_ORDERS = {"day_first": _DAY_FIRST, "month_first": _MONTH_FIRST}
_TWO_DIGITS = {"%m": "month", "%d": "day", "%H": "hour", "%I": "hour", "%M": "minute", "%S": "second"}
_DIRECTIVES = {
    **{code: rf"(?P<{name}>\d\d?)" for code, name in _TWO_DIGITS.items()},
    **dict.fromkeys(("%b", "%B"), _MONTH_NAME),
    **dict.fromkeys(("%a", "%A"), "[a-z]+"),
    **dict.fromkeys(("%z", "%Z"), _ZONE),
    "%Y": r"(?P<year>\d{4})",
    "%y": r"(?P<year>\d\d)",
    "%f": r"\d+",
    "%p": "(?P<ampm>[ap]m)",
}


@dataclass(frozen=True)
class TimestampParser:
    zone: str
    format: str | None = None  # as the setting `time_format`; None reads every spelling that has one meaning

    def __call__(self, column: pa.Array, time_of_day: pa.Array | None = None) -> pa.Array:
        """Instants from one column, or from a column of dates and one of times of day."""
        if time_of_day is None:
            return per_value(lambda values: _nullable(self._instants(values)), column)
        if self.format and "%H" in self.format.replace("%I", "%H"):
            return self(pc.binary_join_element_wise(trimmed(column), trimmed(time_of_day), strings([" "])[0]))
        column = decoded(column)
        if getattr(column.type, "tz", None):
            column = pc.local_timestamp(column.cast(pa.timestamp(column.type.unit, self.zone)))
        days = to_numpy(replace(self, zone="UTC")(column), NO_TIME)
        days = np.where(days == NO_TIME, NO_TIME, days - days % DAY)
        seconds = to_numpy(per_value(seconds_of_day, time_of_day), NO_TIME)
        return _nullable(civil.wall_to_instant(civil.add(days, seconds), self.zone))

    def _instants(self, array: pa.Array) -> np.ndarray:
        if pa.types.is_date(array.type):
            array = array.cast(pa.timestamp("s"))
        if pa.types.is_timestamp(array.type):
            seconds = to_numpy(array.view(pa.int64()))
            if array.type.unit != "s":
                seconds = seconds // _UNITS[array.type.unit]
            if array.null_count:
                seconds = np.where(to_numpy(array.is_valid()), seconds, NO_TIME)
            return seconds if array.type.tz else civil.wall_to_instant(seconds, self.zone)
        if self.format and "%" in self.format:
            return self._distinct_texts(as_text(_whole(array) if is_number(array) else array))
        if is_number(array) or self.format in ("epoch_s", "epoch_ms", "excel"):
            return self._from_numbers(array)
        array = as_text(array)
        for plain in (pa.timestamp("s"), pa.int64(), pa.timestamp("us", "UTC"), pa.timestamp("us")):
            try:
                array[:16].cast(plain)  # a cast that fails is slow, so try a few values first
                return self._instants(array.cast(plain))
            except pa.ArrowInvalid:
                continue
        return self._distinct_texts(array)

    def _from_numbers(self, array: pa.Array) -> np.ndarray:
        if self.format == "excel":
            return civil.wall_to_instant(civil.excel_wall(to_numpy(numbers(array), np.nan)), self.zone)
        values = to_numpy(_whole(array), NO_TIME)
        if self.format in ("epoch_s", "epoch_ms"):
            seconds = values // _UNITS[self.format.removeprefix("epoch_")]
            return civil.wall_to_instant(seconds, "UTC")  # which also refuses absurd years
        return civil.from_numbers(values, self.zone)

    def _distinct_texts(self, array: pa.Array) -> np.ndarray:
        """Records share their times, so each spelling is matched once."""
        return to_numpy(per_value(self._from_texts, array.dictionary_encode()), NO_TIME)

    def _from_texts(self, array: pa.Array) -> pa.Array:
        array = _normal(array)
        instants = np.full(len(array), NO_TIME)
        if self.format and "%" in self.format:
            patterns = [pattern_of(self.format)]
        else:
            patterns = [*_SPELLINGS, _ORDERS.get(self.format or "", _DOTTED)]
            numeric = matching(array, r"^\d[\d.,]*(e\+?\d+)?$") & ~matching(array, r"^\d(.\d{0,7})?e")  # not rounded
            instants[numeric] = self._from_numbers(array.filter(from_numpy(numeric)))
        for pattern in patterns:
            chosen = matching(array, f"^{pattern}$") & (instants == NO_TIME)
            if chosen.any():
                instants[chosen] = self._from_fields(_Fields(array.filter(from_numpy(chosen)), pattern))
        return _nullable(instants)

    def _from_fields(self, fields: _Fields) -> np.ndarray:
        year, month = fields.number("year"), fields.number("month")
        if "name" in fields.columns:
            month = to_numpy(pc.index_in(fields.columns["name"], value_set=strings(_MONTHS))).astype(np.int64) + 1
        year = np.where(fields.has("year", r"^\d\d$"), year + np.where(year < 69, 2000, 1900), year)
        wall = civil.add(civil.date_seconds(year, month, fields.number("day")), fields.timestamps())
        offset = (fields.number("zh") * 3600 + fields.number("zm") * 60) * np.where(fields.has("sign", "-"), -1, 1)
        zoned = fields.has("zone", ".") | fields.has("sign", ".")
        return np.where(zoned, civil.add(wall, -offset), civil.wall_to_instant(wall, self.zone))


class _Fields:
    """The named groups of a pattern that every value matches."""

    def __init__(self, array: pa.Array, pattern: str) -> None:
        groups = pc.extract_regex(array, f"^{pattern}$")
        self.rows = len(array)
        self.columns = {field.name: groups.field(field.name) for field in groups.type}

    def has(self, name: str, pattern: str) -> np.ndarray:
        return matching(self.columns[name], pattern) if name in self.columns else np.zeros(self.rows, bool)

    def number(self, name: str) -> np.ndarray:
        if name not in self.columns:
            return np.zeros(self.rows, np.int64)
        return to_numpy(pc.ascii_lpad(self.columns[name], 1, "0").cast(pa.int64()))

    def timestamps(self) -> np.ndarray:
        hour = self.number("hour")
        morning = self.has("ampm", "a") | self.has("half", "上")
        afternoon = self.has("ampm", "p") | self.has("half", "下")
        hour = hour - 12 * (morning & (hour == 12)) + 12 * (afternoon & (hour < 12))
        return civil.clock_seconds(hour, self.number("minute"), self.number("second"))


def seconds_of_day(array: pa.Array) -> pa.Array:
    """From 7:30, 07:30:00, 73000 or a time type."""
    if pa.types.is_timestamp(array.type):
        array = array.cast(pa.time64("ns"))
    if pa.types.is_time(array.type) or pa.types.is_duration(array.type):
        ticks = to_numpy(array.view(pa.int32() if array.type.byte_width == 4 else pa.int64()), -1).astype(np.int64)
        return from_numpy(ticks // _UNITS[array.type.unit], ticks >= 0)
    if is_number(array):
        return _nullable(civil.compact_clock(to_numpy(_whole(array), -1)))
    return per_value(_clock_texts, as_text(array).dictionary_encode())


def _clock_texts(array: pa.Array) -> pa.Array:
    array = _normal(array)
    digits = matching(array, r"^\d{1,6}(\.0+)?$")
    seconds = civil.compact_clock(to_numpy(_whole(only(array, digits)), -1))
    chosen = matching(array, f"^{CLOCK}$") & ~digits & ~matching(array, r"[z+-]|utc|gmt|^\d+\.\d+$")
    seconds[chosen] = _Fields(array.filter(from_numpy(chosen)), CLOCK).timestamps()
    return _nullable(seconds)


def pattern_of(time_format: str) -> str:
    """The regular expression for a strptime format. Arrow's own strptime would turn 30 February into March."""
    tokens = re.findall(r"%.|.", time_format.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S").replace("%-", "%"))
    used = [token for token in tokens if len(token) == 2]
    pattern = "".join(_DIRECTIVES.get(token, r"\s+" if token == " " else re.escape(token.lower())) for token in tokens)
    groups = re.findall(r"\?P<(\w+)>", pattern)
    if set(used) - set(_DIRECTIVES) or len(set(groups)) < len(groups) or not {"year", "day"} <= set(groups):
        raise CitytideError(
            f"time_format '{time_format}' must give a whole date, using each of {' '.join(_DIRECTIVES)} at most once."
        )
    return pattern


def _normal(array: pa.Array) -> pa.Array:
    return pc.utf8_lower(trimmed(pc.utf8_normalize(array, "NFKC")))


def _whole(array: pa.Array) -> pa.Array:
    if pa.types.is_integer(array.type):
        return array.cast(pa.int64(), safe=False)
    values = to_numpy(numbers(array), np.nan)
    valid = np.abs(values) < 2.0**62
    return from_numpy(np.floor(np.where(valid, values, 0)).astype(np.int64), valid)


def _nullable(seconds: np.ndarray) -> pa.Array:
    return from_numpy(seconds, seconds != NO_TIME)
