"""Run by .ci/installed, where citytide is absent: Petastorm as it is published reads what plain Arrow does."""

import sys

import numpy as np
import pyarrow.parquet as pq
from petastorm import make_batch_reader, make_reader

folder = sys.argv[1]
rows = pq.read_table(folder).to_pandas()
expected = dict(zip(zip(rows["region"], rows["week"].astype(str), strict=True), map(np.sum, rows["x"]), strict=True))
assert len(expected) > 1000 and sum(expected.values()) > 0

with make_batch_reader(f"file://{folder}") as batches:
    by_batch = [row for batch in batches for row in zip(batch.region, batch.week, batch.x, strict=True)]
with make_reader(f"file://{folder}") as reader:
    by_row = [(row.region, row.week, row.x) for row in reader]
for found in (by_batch, by_row):
    assert len(found) == len(rows)
    assert {(str(region), str(week)[:10]): x.sum() for region, week, x in found} == expected
print(f"Unpatched Petastorm read all {len(rows):,} rows, in batches and one by one")
