"""Ids, numbers and flags from columns of any type. What cannot be read becomes null."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from citytide.conf.roles import HOLIDAY, WEEKEND_DAY, WORKING_DAY
from citytide.storage.reading.values.arrays import (
    decoded,
    from_numpy,
    matching,
    only,
    string_buffers,
    strings,
    to_numpy,
)

Decimal = Literal[".", ",", "either"] | None
"""What marks the fraction in 1,234 and 1.234. With None the first is unreadable and the second a fraction."""

ROUNDED_ID = r"^\d([.,]\d+)?[eE]\+\d\d$"  # what a spreadsheet makes of a long number
UNCLEAR = {mark: rf"^[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$" for mark in ".,"}
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_FLAGS = {
    word: flag
    for flag, words in enumerate(
        ["0 false f no n vacant empty free 否 空车 空载 空", "1 true t yes y occupied hired 是 重车 载客 重"]
    )
    for word in words.split()
}
_WEEKDAYS = {
    word: day
    for day, (name, numeral) in enumerate(
        zip(
            ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"],
            "一二三四五六日",
            strict=True,
        )
    )
    for word in (name, name[:3], f"周{numeral}", f"星期{numeral}")
}
_DAY_TYPES = _WEEKDAYS | {
    word: code
    for code, words in (
        (WORKING_DAY, "weekday,weekdays,workday,workdays,working,working day,working days,mon-fri,工作日,平日"),
        (
            WEEKEND_DAY,
            "weekend,weekends,weekend day,weekends/holiday,weekend/holiday,sat-sun,周末,休息日,非工作日,双休日",
        ),
        (HOLIDAY, "holiday,holidays,public holiday,节假日"),
    )
    for word in words.split(",")
}


def per_value(convert: Callable[[pa.Array], pa.Array], array: pa.Array) -> pa.Array:
    """Convert a dictionary's values once each, and any other array as it is."""
    if pa.types.is_dictionary(array.type):
        return convert(array.dictionary).take(array.indices)
    return convert(array)


def is_number(array: pa.Array) -> bool:
    return pa.types.is_integer(array.type) or pa.types.is_floating(array.type)


def as_text(array: pa.Array) -> pa.Array:
    try:
        return decoded(array).cast(pa.string(), safe=False)
    except pa.ArrowNotImplementedError:  # lists and structs
        return pa.nulls(len(array), pa.string())


def trimmed(array: pa.Array) -> pa.Array:
    return pc.utf8_trim(as_text(array), " \t\r\n\xa0\u3000\u200b\ufeff")


def ids(array: pa.Array) -> pa.Array:
    """Ids in their cheapest form: int64, string or a dictionary of strings. The type may differ between batches."""
    if pa.types.is_dictionary(array.type):
        values = ids(array.dictionary)
        if values.null_count or values.type != pa.string():
            return values.take(array.indices)
        return pa.DictionaryArray.from_arrays(array.indices.cast(pa.int32()), values, safe=False)
    if pa.types.is_integer(array.type) and array.type != pa.uint64():
        return array.cast(pa.int64())
    if pa.types.is_floating(array.type):
        values = to_numpy(array, np.nan)
        exact = np.abs(values) <= 2.0 ** (np.finfo(values.dtype).nmant + 1)  # past this, digits were lost
        whole = from_numpy(np.where(exact, values, 0).astype(np.int64), exact)
        fractional = exact & (values != np.floor(values))
        return pc.if_else(from_numpy(fractional), as_text(array), as_text(whole)) if fractional.any() else whole
    if array.type in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(array.type):
        try:
            array = array.cast(pa.string())
        except pa.ArrowInvalid:  # a raw digest
            return array.cast(pa.binary()).view(pa.string())
    return _tidy_ids(as_text(array))


def _tidy_ids(array: pa.Array) -> pa.Array:
    if not len(array):
        return array
    offsets, data = string_buffers(array)
    signed = data.view(np.int8)  # so that bytes beyond ASCII count as low
    least = signed.min(initial=127)
    if least <= ord(",") or (least <= ord(".") and (signed == ord(".")).any()):
        array = pc.replace_substring_regex(trimmed(array), r"^(-?\d+)[.,]0+$", r"\1")
        array = only(array, ~matching(array, f"{ROUNDED_ID}|\ufffd"))
        offsets, _ = string_buffers(array)
    return only(array, offsets[1:] != offsets[:-1])


def names(*parts: pa.Array) -> pa.Array:
    """Ids as plain strings; several columns are joined by a hyphen."""
    texts = [per_value(lambda values: as_text(ids(values)), part) for part in parts]
    return texts[0] if len(texts) == 1 else pc.binary_join_element_wise(*texts, strings(["-"])[0])


def numbers(array: pa.Array, decimal: Decimal = "either") -> pa.Array:
    """Float64 from numbers or text, with decimal commas and thousands separators."""
    if pa.types.is_dictionary(array.type):
        return per_value(lambda values: numbers(values, decimal), array)
    if is_number(array) or pa.types.is_boolean(array.type):
        return array.cast(pa.float64(), safe=False)
    array = as_text(array)
    if decimal != ",":
        try:
            return array.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    array = trimmed(array)
    _, data = string_buffers(array)
    if ((data.view(np.int8) < ord("-")) & (data != ord("+"))).any() or decimal == ",":
        array = _plain_digits(array, decimal)
    return only(array, matching(array, _NUMBER)).cast(pa.float64())


def _plain_digits(array: pa.Array, decimal: Decimal) -> pa.Array:
    array = pc.replace_substring(pc.utf8_normalize(array, "NFKC"), "−", "-")
    array = pc.replace_substring_regex(array, r"^'|°$", "")
    if decimal is None:
        array = only(array, ~matching(array, UNCLEAR[","]))
    for group, fraction in ((",", r"\."), (r"\.", ","), ("[ '’]", "[.,]")):
        grouped = matching(array, rf"^[+-]?[1-9]\d{{0,2}}({group}\d{{3}})+({fraction}\d*)?$")
        mark = group[-1]
        if mark in UNCLEAR and decimal != {".": ",", ",": "."}[mark]:
            grouped = grouped & ~matching(array, UNCLEAR[mark])
        if grouped.any():
            array = pc.if_else(from_numpy(grouped), pc.replace_substring_regex(array, group, ""), array)
    return pc.replace_substring(array, ",", ".")


def amounts(array: pa.Array, decimal: Decimal) -> pa.Array:
    """Counts and rates: finite, and not negative."""
    values = to_numpy(numbers(array, decimal), np.nan)
    return from_numpy(values, (values >= 0) & (values < np.inf))


def flags(array: pa.Array) -> pa.Array:
    return array if pa.types.is_boolean(array.type) else _codes(array, 2, _FLAGS).cast(pa.bool_())


def weekdays(array: pa.Array) -> pa.Array:
    return _codes(array, 7, _WEEKDAYS)


def day_types(array: pa.Array) -> pa.Array:
    """A weekday by its name, or a kind of day. A number could mean either, and is unreadable."""
    return _codes(as_text(array), 0, _DAY_TYPES)


def hours(array: pa.Array) -> pa.Array:
    clocks = {f"{hour:{pad}}:00{seconds}": hour for hour in range(24) for pad in ("", "02") for seconds in ("", ":00")}
    return _codes(array, 24, clocks)


def _codes(array: pa.Array, count: int, words: dict[str, int]) -> pa.Array:
    """Int32 from 0 to `count` - 1, written as numbers or as words."""
    if is_number(array):
        values = to_numpy(numbers(array), np.nan)
        valid = (values >= 0) & (values < count) & (values == np.floor(values))
        return from_numpy(np.where(valid, values, 0).astype(np.int32), valid)

    def convert(distinct: pa.Array) -> pa.Array:
        positions = pc.index_in(pc.utf8_lower(trimmed(distinct)), value_set=strings(list(words)))
        named = from_numpy(np.array(list(words.values()), np.int32)).take(positions)
        return pc.coalesce(named, _codes(numbers(distinct), count, words))

    return per_value(convert, array if pa.types.is_dictionary(array.type) else as_text(array).dictionary_encode())
