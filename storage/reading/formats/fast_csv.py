"""Large blocks of plain records as Arrow columns, through the compiled decoder."""

import numpy as np
import pyarrow as pa

from citytide.storage.reading.values.arrays import from_numpy
from citytide.udfs.records.fast_csv import PADDING, REAL, SKIP, TEXT, TIME, WHOLE, decode_lines

_KINDS = {pa.string(): TEXT, pa.float64(): REAL, pa.int64(): WHOLE, pa.int8(): WHOLE, pa.timestamp("s"): TIME}
_MOST_COLUMNS = 24  # each takes a buffer as large as the block


def parse_plain(
    block: bytes | bytearray, separator: str, names: tuple[str, ...], types: dict[str, pa.DataType]
) -> pa.RecordBatch | None:
    """The columns in `types`, or None if any line is not plain."""
    if len(names) > _MOST_COLUMNS or not block.endswith(b"\n") or separator in "-.:T":  # which values hold too
        return None
    kinds = np.array([_KINDS[types[name]] if name in types else SKIP for name in names])
    # A value takes at least two bytes. Pages of these buffers that stay untouched cost nothing.
    values = np.empty((len(names), len(block) // (2 * len(names)) + 2), np.int64)
    values[:, 0] = 0
    text = np.empty((len(names), len(block) + PADDING), np.uint8)
    padded = block if isinstance(block, bytearray) else bytearray(block)
    padded += bytes(PADDING)
    lines = decode_lines(np.frombuffer(padded, np.uint8), ord(separator), kinds, values, text)
    del padded[-PADDING:]
    if lines < 0:
        return None
    arrays = []
    for name, kind in types.items():
        own = values[names.index(name), : lines + 1]
        if kind == pa.string():
            buffers = [None, pa.py_buffer(own.astype(np.int32)), pa.py_buffer(text[names.index(name), : own[-1]])]
            arrays.append(pa.Array.from_buffers(kind, len(own) - 1, buffers))
        else:
            numbers = from_numpy(own[1:])
            arrays.append(numbers if kind == pa.int8() else numbers.view(kind))
    return pa.RecordBatch.from_arrays(arrays, names=list(types))
