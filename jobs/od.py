"""`od`: the directed graph of trips between nodes for each day type, with distance, travel time and dwell."""

import logging
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from citytide.conf.tables import DAY_TYPES
from citytide.jobs.context import Built, Job
from citytide.jobs.nodes import catchments
from citytide.jobs.packed_trips import has_people, packed_trips, regrouped
from citytide.storage.store import Draft
from citytide.udfs.columns import filled, nullable
from citytide.udfs.edges import SUMS, edges_of, merged, unpacked

log = logging.getLogger(__name__)


def build(job: Job, draft: Draft) -> tuple[Built]:
    config, nodes = job.config, job.store.read("nodes")
    if not (job.store.committed("trips").rows and len(nodes)):
        return (Built({}),)
    names = nodes["region"].combine_chunks().cast(pa.string())
    words = 1 + int(max(config.privacy.min_count, config.scoring.min_people)) // 32 if has_people(job) else 0

    def write(bucket: int, arrays: Iterable[np.ndarray]) -> Iterator[tuple[dict[str, int], float]]:
        for packed in arrays:
            table = _table(merged(packed), names)
            yield draft.write(table, f"part-{bucket:05}"), float(filled(table["count"], 0).sum())

    edges = packed_trips(job, nodes, catchments(job, names)).map(lambda own: edges_of(own, len(names), words))
    parts = regrouped(job, edges, lambda own: own[:, 0]).mapPartitionsWithIndex(write).collect()
    log.info(f"  {sum(count for _, count in parts):,.0f} trips have both ends in a node")
    return (Built({name: size for files, _ in parts for name, size in files.items()}, {"words": words}),)


def _table(rows: np.ndarray, names: pa.Array) -> pa.Table:
    edge, sums, bits = unpacked(rows)
    day_type, origin, destination = np.unravel_index(edge, (len(DAY_TYPES), len(names), len(names)))
    columns = dict(zip(SUMS, sums.T, strict=True))
    with np.errstate(invalid="ignore"):
        for mean, over in (("km", "count"), ("minutes", "timed"), ("dwell_minutes", "dwelt")):
            columns[mean] = nullable(columns[mean] / columns[over])
    return pa.table(
        {
            "day_type": pa.DictionaryArray.from_arrays(day_type.astype(np.int32), DAY_TYPES),
            "origin": pa.DictionaryArray.from_arrays(origin.astype(np.int32), names),
            "destination": pa.DictionaryArray.from_arrays(destination.astype(np.int32), names),
            "people_bits": pa.ListArray.from_arrays(
                np.arange(len(edge) + 1, dtype=np.int32) * bits.shape[1], bits.ravel()
            ),
            **columns,
        }
    )
