"""Decodes the plainest delimited records, which is what operators export, several times as fast as Arrow's reader.

It gives up at anything else (a quote, a blank, an empty value, an exponent), and Arrow then reads that block.
"""

from typing import Any

import numpy as np
from numba import uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from citytide.udfs.jit import inlined, kernel
from citytide.udfs.memory import load_word, store_word

SKIP, TEXT, REAL, WHOLE, TIME = range(5)
PADDING = 32  # zero bytes that must follow the last line, so that a word can be loaded anywhere in it

_trailing_zeros: Any = trailing_zeros
_ONES, _HIGH_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
_TENS = 10.0 ** np.arange(16)
_DAYS_BEFORE = np.array([0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365])
_LF, _CR, _ZERO, _MINUS, _POINT, _COLON, _SPACE, _T = b"\n\r0-.: T"
_NULL_STARTS = tuple(b"Nn\\#")


@kernel
def decode_lines(data: np.ndarray, separator: int, kinds: np.ndarray, values: np.ndarray, text: np.ndarray) -> int:
    """Fill `values[column, 1:]` with a number per line: a float's bits, or where its text ends in `text[column]`.

    Returns the number of lines, or -1 if one is not plain.
    """
    reals, at, date_word, date_rest, midnight = values.view(np.float64), 0, uint64(0), uint64(0), 0
    row = 0
    while at < len(data) - PADDING:
        row += 1
        for column in range(len(kinds)):
            kind = kinds[column]
            if kind <= TEXT:
                start, filled = at, values[column, row - 1]
                at = _copy_text(data, at, separator, text, column * text.shape[1] + filled)
                values[column, row] = filled + at - start if kind == TEXT else 0
                if at == start or (at - start <= 4 and data[start] in _NULL_STARTS):
                    return -1
            elif kind == TIME:
                word, rest = load_word(data, at), load_word(data, at + 2)
                if word != date_word or rest != date_rest:
                    date_word, date_rest, midnight = word, rest, _midnight(data, at)
                hour, minute, second = _pair(data, at + 11), _pair(data, at + 14), _pair(data, at + 17)
                spelt = data[at + 10] in (_SPACE, _T) and data[at + 13] == _COLON and data[at + 16] == _COLON
                if not spelt or data[at + 10] == separator or midnight <= 0 or hour > 23 or minute > 59 or second > 59:
                    return -1
                values[column, row] = midnight + hour * 3600 + minute * 60 + second
                at += 19
            else:
                negative = data[at] == _MINUS
                start = at + negative
                number, at = _digits(data, start, 0)
                digits, decimals = at - start, 0
                if kind == REAL and data[at] == _POINT:
                    number, end = _digits(data, at + 1, number)
                    decimals, at = end - at - 1, end
                # Up to 15 digits, both the number and the power of ten are exact, so one division rounds rightly.
                if digits == 0 or digits + decimals > (15 if kind == REAL else 18):
                    return -1
                if kind == REAL:
                    reals[column, row] = number / (-_TENS[decimals] if negative else _TENS[decimals])
                else:
                    values[column, row] = -number if negative else number
            last = column == len(kinds) - 1
            at += last and data[at] == _CR
            if data[at] != (_LF if last else separator):
                return -1
            at += 1
    return row


@inlined
def _copy_text(data: np.ndarray, at: int, separator: int, text: np.ndarray, to: int) -> int:
    """Copy a word at a time, up to a separator, a blank, a quote, a control code or a byte beyond ASCII."""
    while True:
        word = load_word(data, at)
        store_word(text, to, word)
        other = word ^ (_ONES * uint64(separator))
        stops = (((other - _ONES) & ~other) | (word - _ONES * uint64(0x23)) | word) & _HIGH_BITS
        if stops:
            return at + int(np.int64(_trailing_zeros(stops))) // 8
        at, to = at + 8, to + 8


@inlined
def _digits(data: np.ndarray, at: int, number: int) -> tuple[int, int]:
    digit = uint64(data[uint64(at)]) - uint64(_ZERO)
    while digit < uint64(10):
        number, at = number * 10 + int(np.int64(digit)), at + 1
        digit = uint64(data[uint64(at)]) - uint64(_ZERO)
    return number, at


@inlined
def _pair(data: np.ndarray, at: int) -> int:
    """Two digits, or 9999."""
    tens, ones = uint64(data[uint64(at)]) - uint64(_ZERO), uint64(data[uint64(at + 1)]) - uint64(_ZERO)
    return int(np.int64(tens * uint64(10) + ones)) if max(tens, ones) < uint64(10) else 9999


@inlined
def _midnight(data: np.ndarray, at: int) -> int:
    """Wall seconds of a date such as 2019-03-04, from 1970 to 2099; otherwise 0."""
    century, years, month, day = _pair(data, at), _pair(data, at + 2), _pair(data, at + 5), _pair(data, at + 8)
    year = century * 100 + years
    if data[at + 4] != _MINUS or data[at + 7] != _MINUS or not (1970 <= year < 2100 and 1 <= month <= 12):
        return 0
    leap = year % 4 == 0
    if not 1 <= day <= _DAYS_BEFORE[month] - _DAYS_BEFORE[month - 1] + (leap and month == 2):
        return 0
    return 86_400 * (
        (year - 1970) * 365 + (year - 1969) // 4 + _DAYS_BEFORE[month - 1] + (leap and month > 2) + day - 1
    )
