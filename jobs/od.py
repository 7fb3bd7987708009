"""`od`: the directed graph of trips between nodes for each day type, with distance, travel time and dwell."""

import logging
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from citytide.conf.tables import DAY_TYPES, PERIODS
from citytide.jobs.context import Built, Job
from citytide.jobs.feed import task_count
from citytide.jobs.flows import trip_facts
from citytide.jobs.local_days import LocalDays
from citytide.jobs.nodes import catchments
from citytide.jobs.parts import read_by_part
from citytide.jobs.shuffle import exchange
from citytide.storage.store import Draft
from citytide.udfs.columns import NO_TIME, filled, nullable, positions_in, run_bounds, seconds
from citytide.udfs.distance import metres
from citytide.udfs.edges import NOBODY, SUMS, TRIP, edges_of, merged, unpacked
from citytide.udfs.tally import is_placed
from citytide.udfs.timeline import SLOTS

log = logging.getLogger(__name__)
_WITHIN_SQUARE = 0.52  # the mean distance between two points of a unit square


def build(job: Job, draft: Draft) -> tuple[Built]:
    config, source, rows = job.config, job.config.trip_sources[0], job.store.committed("trips").rows
    nodes = job.store.read("nodes")
    if not (rows and len(nodes)):
        return (Built({}),)
    names, pack = nodes["region"].combine_chunks().cast(pa.string()), _packer(job, nodes)
    has_people = source == "signalling" or trip_facts(job)["users"]  # a taxi is not its passenger
    words = 1 + int(max(config.privacy.min_count, config.scoring.min_people)) // 32 if has_people else 0
    buckets = task_count(4 * rows, job.context.defaultParallelism)

    def split(packed: np.ndarray, key: np.ndarray) -> Iterator[tuple[int, Any]]:
        """The rows are wider than those that `blocks_of` moves."""
        bucket = (key % buckets).astype(np.uint32)
        order = np.argsort(bucket, kind="stable")
        for first, last in pairwise(run_bounds(bucket[order])):
            yield int(bucket[order[first]]), (None, packed[order[first:last]])

    def joined(blocks: Iterable[tuple[None, np.ndarray]]) -> list[np.ndarray]:
        held = [block for _, block in blocks]
        return [np.concatenate(held)] if held else []

    def write(bucket: int, blocks: Iterable[tuple[None, np.ndarray]]) -> Iterator[tuple[dict[str, int], float]]:
        for packed in joined(blocks):
            table = _table(merged(packed), names)
            yield draft.write(table, f"part-{bucket:05}"), float(filled(table["count"], 0).sum())

    trips = read_by_part(job, "trips", prefix=source).map(lambda part: pack(part[1]))
    if has_people:  # dwell needs a user's trips together
        by_user = trips.flatMap(lambda own: split(own, np.where(own["user"] == NOBODY, own["edge"], own["user"])))
        trips = exchange(by_user, buckets).mapPartitions(joined)
    edges = trips.map(lambda own: edges_of(own, words)).flatMap(lambda own: split(own, own[:, 0]))
    parts = exchange(edges, buckets).mapPartitionsWithIndex(write).collect()
    log.info(f"  {sum(count for _, count in parts):,.0f} trips have both ends in a node")
    return (Built({name: size for files, _ in parts for name, size in files.items()}, {"words": words}),)


def _packer(job: Job, nodes: pa.Table) -> Callable[[pa.Table], np.ndarray]:
    names = nodes["region"].combine_chunks().cast(pa.string())
    groups, facts = catchments(job, names), trip_facts(job)
    days = LocalDays.from_facts(job.config, facts) if "span" in facts else None
    timeline, resting = (days.timeline, ~days.working) if days else (None, np.empty(0, bool))
    middle_lon, middle_lat, km2 = (np.append(filled(nodes[name], 0), np.nan) for name in ("lon", "lat", "km2"))

    def pack(rows: pa.Table) -> np.ndarray:
        trips = np.empty(len(rows), TRIP)
        trips["user"], trips["count"] = filled(rows["user"], NOBODY), filled(rows["count"], 1)
        trips["start"], trips["end"] = seconds(rows["start"]), seconds(rows["end"])
        ends, places = [], []
        for end in ("origin", "destination"):
            lon, lat = filled(rows[f"{end}_lon"], np.nan), filled(rows[f"{end}_lat"], np.nan)
            node, placed = groups.number(lon, lat) if groups else positions_in(rows[end], names), is_placed(lon, lat)
            lon, lat = np.where(placed, lon, middle_lon[node]), np.where(placed, lat, middle_lat[node])
            trips[f"{end}_lon"], trips[f"{end}_lat"] = lon, lat
            ends.append(node.astype(np.int64))
            places += [lon, lat]
        origin, destination = ends
        trips["km"] = np.where(
            ~placed & (origin == destination), _WITHIN_SQUARE * np.sqrt(km2[origin]), metres(*places) / 1000
        )
        day_type, trips["period"] = np.full(len(rows), DAY_TYPES.index("all")), -1
        if timeline:
            time = np.where(trips["start"] == NO_TIME, trips["end"], trips["start"])
            day, slot = np.divmod(timeline.slots_of(np.maximum(time, timeline.origin)), SLOTS)
            day_type, trips["period"] = resting[day].astype(np.int64), slot * len(PERIODS) // SLOTS
        edge = (day_type * len(names) + origin) * len(names) + destination
        trips["edge"] = np.where((origin >= 0) & (destination >= 0), edge, -1)
        return trips

    return pack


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
