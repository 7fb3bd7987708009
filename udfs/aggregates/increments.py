"""Packed additions to a table of regions × cells, the form in which counts cross the second shuffle."""

import numpy as np

from citytide.udfs.jit import kernel

INCREMENT = np.dtype([("region", "u4"), ("cell", "u4"), ("amount", "f8")])


def increments(region: np.ndarray, cell: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """Rows for those entries whose region is known (not negative)."""
    known = region >= 0
    rows = np.empty(np.count_nonzero(known), INCREMENT)
    rows["region"], rows["cell"], rows["amount"] = region[known], cell[known], amount[known]
    return rows


@kernel
def add_increments(sums: np.ndarray, rows: np.ndarray, first_region: int) -> None:
    for i in range(len(rows)):
        sums[rows[i].region - first_region, rows[i].cell] += rows[i].amount
