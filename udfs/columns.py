"""Between Arrow columns and the plain arrays that kernels take."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from citytide.udfs.time.civil import NO_TIME


def filled(column: pa.Array | pa.ChunkedArray, missing: float) -> np.ndarray:
    """A read-only view of a numeric column, with `missing` for its nulls."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    values = (column.fill_null(missing) if column.null_count else column).to_numpy()
    values.flags.writeable = False
    return values


def seconds(instants: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Epoch seconds of a timestamp column, NO_TIME for nulls."""
    return filled(instants.cast(pa.timestamp("s", "UTC"), safe=False).cast(pa.int64()), NO_TIME)


def instants(epoch_seconds: np.ndarray) -> pa.Array:
    missing = epoch_seconds == NO_TIME
    return pa.array(epoch_seconds * 1000, pa.timestamp("ms", "UTC"), mask=missing if missing.any() else None)


def nullable(values: np.ndarray) -> pa.Array:
    return pa.array(values, mask=np.isnan(values))


def as_lists(rows: np.ndarray, kind: type = np.float32) -> pa.Array:
    """A list for each row."""
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1]
    return pa.ListArray.from_arrays(offsets, rows.astype(kind, copy=False).ravel())


def in_one_piece(values: Any, kind: pa.DataType | None = None) -> pa.Array:
    """A pandas column of text may lie in several."""
    column = pa.array(values, kind)
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def positions_in(column: pa.Array | pa.ChunkedArray, names: pa.Array) -> np.ndarray:
    """Each value's index in `names`, or -1."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        return filled(pc.index_in(column.dictionary, names).take(column.indices), -1)
    return filled(pc.index_in(column, names), -1)


def run_bounds(values: np.ndarray) -> np.ndarray:
    """Where each run of equal values starts, and the array's length last."""
    if not len(values):
        return np.zeros(1, np.int64)
    return np.concatenate(([0], np.flatnonzero(values[1:] != values[:-1]) + 1, [len(values)]))
