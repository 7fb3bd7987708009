"""The ids under which the operator delivers each SIM, which it may change every few days."""

import numpy as np
import pyarrow as pa

from citytide.jobs.simulation.options import Simulation
from citytide.udfs.simulation.places import DAY, HOUR
from citytide.udfs.simulation.streams import hex_ids

_GOLDEN = 0.618033988749895  # its multiples spread evenly


def change_time(options: Simulation, person: np.ndarray, generation: np.ndarray | int) -> np.ndarray:
    """The second at which the id of that generation begins."""
    stagger = person * _GOLDEN % 1 * options.id_staggered
    return np.floor(options.id_change_hour * HOUR + (generation + stagger) * options.id_days * DAY)


def generation_at(options: Simulation, person: np.ndarray, seconds: np.ndarray | float) -> np.ndarray:
    if not options.id_days:
        return np.zeros(len(person), np.int64)
    return ((seconds - change_time(options, person, 0)) // (options.id_days * DAY)).astype(np.int64)


def split_at_changes(
    options: Simulation, person: np.ndarray, start: np.ndarray, end: np.ndarray
) -> tuple[np.ndarray, pa.Array, np.ndarray, np.ndarray]:
    """Spells cut wherever the id changes: each piece's spell, id, start and end."""
    first, last = generation_at(options, person, start), generation_at(options, person, end - 1)
    row = np.arange(len(person)).repeat(last - first + 1)
    generation = first[row] + np.arange(len(row)) - np.searchsorted(row, row)
    start = np.where(generation > first[row], change_time(options, person[row], generation), start[row])
    end = np.where(generation < last[row], change_time(options, person[row], generation + 1), end[row])
    return row, as_text(hex_ids(options.seed, person[row], generation)), start, end


def as_text(ids: np.ndarray) -> pa.Array:
    offsets = np.arange(0, 32 * len(ids) + 1, 32, dtype=np.int32)
    return pa.StringArray.from_buffers(len(ids), pa.py_buffer(offsets), pa.py_buffer(ids))
