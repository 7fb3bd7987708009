"""Between Arrow and numpy by their buffers. The usual calls import pandas, which every Spark worker would pay for."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def to_numpy(array: pa.Array, missing: float = 0) -> np.ndarray:
    """The values of a numeric or boolean array, with `missing` for nulls. Without nulls, numbers are not copied."""
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8()), missing).view(np.bool_)
    kind = "f" if pa.types.is_floating(array.type) else "u" if pa.types.is_unsigned_integer(array.type) else "i"
    width = array.type.byte_width
    values = np.frombuffer(array.buffers()[1] or b"", f"{kind}{width}", len(array), array.offset * width)
    return np.where(to_numpy(array.is_valid()), values, missing) if array.null_count else values


def from_numpy(values: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    mask = None if valid is None or valid.all() else _bits(valid)
    data = _bits(values) if values.dtype == np.bool_ else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [mask, data])


def _bits(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def strings(values: Sequence[str | bytes]) -> pa.Array:
    encoded = [value.encode(errors="replace") if isinstance(value, str) else value for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def repeated(value: str | None, rows: int) -> pa.Array:
    if value is None:
        return pa.nulls(rows, pa.string())
    return pa.DictionaryArray.from_arrays(from_numpy(np.zeros(rows, np.int32)), strings([value]), safe=False)


def string_buffers(array: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of a string array's values, and the bytes from the first of them to the last."""
    _, offsets, data = array.buffers()
    offsets = np.frombuffer(offsets, np.int32, len(array) + 1, array.offset * 4)
    return offsets, np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]


def matching(array: pa.Array, pattern: str) -> np.ndarray:
    return to_numpy(pc.match_substring_regex(array, pattern))


def only(array: pa.Array, keep: np.ndarray) -> pa.Array:
    """`array` with nulls where `keep` is false."""
    return array if keep.all() else pc.if_else(from_numpy(keep), array, pa.nulls(len(array), array.type))


def decoded(array: pa.Array) -> pa.Array:
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
