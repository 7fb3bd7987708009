"""`od`: the directed graph of trips between nodes for each day type. `node_support`: the people behind each node."""

import logging
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyspark import RDD

from citytide.conf.tables.aggregates import DAY_TYPES, SupportMetadata
from citytide.jobs.context import Built, Job
from citytide.jobs.shared.headcounts import period_of, write_headcounts
from citytide.jobs.shared.nodes import catchments
from citytide.jobs.shared.packed_trips import has_people, packed_trips, trip_input
from citytide.jobs.spark.shuffle import group_by_key
from citytide.storage.store import Draft
from citytide.udfs.aggregates.edges import SUMS, by_user_and_time, edges_of, is_edge, merged, unpacked
from citytide.udfs.aggregates.headcounts import Headcounts
from citytide.udfs.aggregates.uses import trip_uses
from citytide.udfs.columns import filled, nullable

log = logging.getLogger(__name__)


def build(job: Job, draft: Draft, support_draft: Draft) -> tuple[Built, Built]:
    nodes, people, rows = job.store.read("nodes"), has_people(job), job.store.committed("trips").rows
    metadata = SupportMetadata(min_count=job.config.privacy.min_count, has_ids=people, trips_have_ids=people)
    if not (rows and len(nodes)):
        return Built({}), Built({}, metadata)
    names, period = nodes["region"].combine_chunks().cast(pa.string()), period_of(job, trip_input(job))

    def edges(trips: np.ndarray) -> np.ndarray:
        return edges_of(trips, trip_uses(trips, period)["weight"].sum(axis=1), len(names))

    def write(bucket: int, arrays: Iterable[np.ndarray]) -> Iterator[tuple[dict[str, int], float]]:
        for packed in arrays:
            table = _table(merged(packed), names)
            yield draft.write(table, f"part-{bucket:05}"), float(filled(table["count"], 0).sum())

    def ends(trips: np.ndarray) -> np.ndarray:
        uses = trip_uses(trips, period)
        uses["place"] = uses["place"] * len(DAY_TYPES) + trips["day_type"][:, None]
        return uses[is_edge(trips)].ravel()

    def support(place: np.ndarray, counts: Headcounts) -> pa.Table:
        node, day_type = np.divmod(place, len(DAY_TYPES))
        ids = {"day_type": pa.array(DAY_TYPES).take(day_type), "region": names.take(node)}
        return pa.table(ids | {"people": counts.people, "is_backed": counts.is_backed, "is_varied": counts.is_varied})

    trips: RDD = packed_trips(job, nodes, catchments(job, names)).map(by_user_and_time if people else np.asarray)
    parts = group_by_key(job, trips.map(edges), lambda own: own[:, 0], rows).mapPartitionsWithIndex(write).collect()
    log.info(f"  {sum(count for _, count in parts):,.0f} trips have both ends in a node")
    counted = write_headcounts(job, support_draft, [trips.map(ends)], 2 * rows, len(DAY_TYPES), support, by_hour=False)
    return Built({name: size for files, _ in parts for name, size in files.items()}), Built(counted, metadata)


def _table(rows: np.ndarray, names: pa.Array) -> pa.Table:
    edge, sums = unpacked(rows)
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
            **columns,
        }
    )
