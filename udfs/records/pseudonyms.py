"""Keyed pseudonyms: SipHash-2-4 (Aumasson and Bernstein 2012) of an id's UTF-8 text."""

from typing import Any

import numpy as np
import pyarrow as pa
from numba import uint64

from citytide.udfs.columns import filled
from citytide.udfs.jit import inlined, kernel
from citytide.udfs.memory import load_word, store_word

_LANES = 256
_POWERS = 10 ** np.arange(1, 20, dtype=np.uint64)
_FOUR_DIGITS = np.array([b"%04d" % number for number in range(10_000)]).view(np.uint32)


def pseudonyms(ids: pa.Array, key: bytes) -> np.ndarray:
    """One int64 per id, arbitrary where the id is null. Integers hash as their decimal text, as in a CSV file."""
    if pa.types.is_dictionary(ids.type):
        if not len(ids.dictionary):
            return np.zeros(len(ids), np.int64)
        indices = ids.indices.fill_null(0) if ids.null_count else ids.indices
        return pseudonyms(ids.dictionary, key)[indices.to_numpy()]
    if not len(ids):
        return np.empty(0, np.int64)
    if ids.type == pa.int64():
        characters, bounds = _decimal(filled(ids, 0))
    else:
        text = ids.cast(pa.string())
        _, offsets, data = text.buffers()
        bounds = np.frombuffer(offsets, np.uint32, len(text) + 1, 4 * text.offset)
        characters = np.frombuffer(data or b"", np.uint8)
    bounds.flags.writeable = characters.flags.writeable = False  # one compiled signature, whoever made the buffers
    return _siphash(characters, bounds, *np.frombuffer(key, "<u8")).view(np.int64)


@kernel
def _decimal(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their text, and where each begins. Arrow's cast takes four times as long as the hash."""
    text, bounds = np.empty(20 * len(numbers) + 32, np.uint8), np.empty(len(numbers) + 1, np.uint32)
    start = bounds[-1] = len(text)
    for i in range(len(numbers) - 1, -1, -1):  # backwards, so that the next number overwrites leading zeros
        number, digits = uint64(abs(numbers[i])), 1
        for power in _POWERS:
            digits += number >= power
        for group in range(1, (digits + 7) // 8 + 1):
            eight, number = number % uint64(10**8), number // uint64(10**8)
            high, low = _FOUR_DIGITS[eight // uint64(10**4)], _FOUR_DIGITS[eight % uint64(10**4)]
            store_word(text, start - 8 * group, uint64(high) | uint64(low) << uint64(32))
        text[start - digits - 1] = ord("-")
        start -= digits + (numbers[i] < 0)
        bounds[i] = start
    return text, bounds


@inlined
def _rotate(word: Any, bits: int) -> Any:
    return (word << uint64(bits)) | (word >> uint64(64 - bits))


@inlined
def _round(a: int, b: int, c: int, d: int) -> tuple[int, int, int, int]:
    a, c = a + b, c + d
    b, d = _rotate(b, 13) ^ a, _rotate(d, 16) ^ c
    a, c = _rotate(a, 32) + d, c + b
    return a, _rotate(b, 17) ^ c, _rotate(c, 32), _rotate(d, 21) ^ a


@inlined
def _two_rounds(a: int, b: int, c: int, d: int) -> tuple[int, int, int, int]:
    a, b, c, d = _round(a, b, c, d)
    return _round(a, b, c, d)


@inlined
def _word(data: np.ndarray, at: Any, size: int) -> Any:
    word = uint64(0)
    for byte in range(size):
        word |= uint64(data[at + uint64(byte)]) << uint64(8 * byte)
    return word


@kernel
def _siphash(data: np.ndarray, bounds: np.ndarray, key0: int, key1: int) -> np.ndarray:
    """Ids advance through their words side by side, so that the rounds compile to vector instructions."""
    hashes = np.empty(len(bounds) - 1, np.uint64)
    v0, v1 = np.empty(_LANES, np.uint64), np.empty(_LANES, np.uint64)
    v2, v3 = np.empty(_LANES, np.uint64), np.empty(_LANES, np.uint64)
    words, sizes = np.zeros(_LANES, np.uint64), np.empty(_LANES, np.int64)
    for first in range(0, len(hashes), _LANES):
        starts, out = bounds[first : first + _LANES + 1], hashes[first : first + _LANES]
        lanes, shortest, longest = len(out), 1 << 32, 0
        for i in range(lanes):
            sizes[i] = np.int64(starts[i + 1]) - np.int64(starts[i])
            shortest, longest = min(shortest, sizes[i]), max(longest, sizes[i])
        for i in range(lanes):
            v0[i], v1[i] = key0 ^ uint64(0x736F6D6570736575), key1 ^ uint64(0x646F72616E646F6D)
            v2[i], v3[i] = key0 ^ uint64(0x6C7967656E657261), key1 ^ uint64(0x7465646279746573)
        for done in range(0, longest + 1, 8):
            if shortest >= done + 8:  # as for all but the last word of ids of one length
                for i in range(lanes):
                    words[i] = load_word(data, np.int64(starts[i]) + done)
            else:
                for i in range(lanes):
                    left, at = sizes[i] - done, uint64(starts[i]) + uint64(done)
                    last = uint64(sizes[i]) << uint64(56)
                    words[i] = load_word(data, at) if left >= 8 else _word(data, at, left) | last
            for i in range(lanes):
                a, b, c, d = _two_rounds(v0[i], v1[i], v2[i], v3[i] ^ words[i])
                moves = uint64(0) - uint64(sizes[i] >= done)  # a mask, since a branch would stop the vectoriser
                v0[i] ^= (v0[i] ^ a ^ words[i]) & moves
                v1[i] ^= (v1[i] ^ b) & moves
                v2[i] ^= (v2[i] ^ c) & moves
                v3[i] ^= (v3[i] ^ d) & moves
        for i in range(lanes):
            a, b, c, d = _two_rounds(v0[i], v1[i], v2[i] ^ uint64(0xFF), v3[i])
            a, b, c, d = _two_rounds(a, b, c, d)
            out[i] = a ^ b ^ c ^ d
    return hashes
