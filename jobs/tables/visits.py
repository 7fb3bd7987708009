"""`visits`: trip ends shared among nearby POIs, per region, weekday, hour and category, as a Petastorm dataset."""

import logging
from collections.abc import Iterable, Iterator
from math import ceil
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import RDD

from citytide.conf.errors import CitytideError
from citytide.conf.tables.aggregates import VisitsMetadata
from citytide.conf.tables.records import Located
from citytide.jobs.context import Built, Job
from citytide.jobs.inputs.input_rdd import task_count
from citytide.jobs.inputs.pois import map_pois
from citytide.jobs.shared.gaps import read_gaps
from citytide.jobs.shared.local_days import LocalDays
from citytide.jobs.shared.packed_trips import trip_input
from citytide.jobs.spark.shuffle import blocks_of, exchange
from citytide.jobs.spark.table_rdd import table_rdd
from citytide.storage.store import Draft
from citytide.udfs.aggregates.poi_visits import END, WEEK_HOURS, Lattice, PoiIndex, count_visits, learn_prior, region_of
from citytide.udfs.columns import NO_TIME, as_lists, filled, positions_in, seconds

log = logging.getLogger(__name__)
OTHER = "other"
_PRIOR_ENDS = 300_000
_SUMS_BYTES = 64 << 20
_ROW_GROUP = 512


def build(job: Job, draft: Draft) -> tuple[Built]:
    trips = job.store.committed("trips")
    if not (trips.rows and job.store.committed("pois").rows):
        return (Built({}, VisitsMetadata()),)
    if not trip_input(job).span:
        raise CitytideError("Visits need times. Give the `trips` input a `start` or `end` column.")
    regions = pa.array(job.store.metadata("trips", Located).regions, pa.string())
    categories, lattice, index = _index_pois(job, regions)
    cores, cells = job.context.defaultParallelism, WEEK_HOURS * len(categories)
    buckets = max(task_count(4 * trips.rows, cores), ceil(8 * cells * len(regions) / _SUMS_BYTES))
    one_in = ceil(2 * trips.rows / _PRIOR_ENDS)

    def split(part: tuple[np.ndarray, np.ndarray]) -> Iterator[tuple[int, Any]]:
        ends, time = part
        yield from blocks_of(ends, (region_of(ends["spot"]) % buckets).astype(np.uint32), buckets)
        # One more bucket takes a sample for the prior. It is drawn by a hash, so that the order of rows has no effect.
        mixed = (ends["spot"] * 2_654_435_761 + time).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        yield buckets, (None, ends[(mixed >> np.uint64(40)) % np.uint64(one_in) == 0])

    # Ends go to their region's task, which then searches each spot once and sums without a second shuffle.
    by_region = exchange(_trip_ends(job, regions, lattice).flatMap(split), buckets + 1)
    shared = job.context.broadcast(index)
    (prior,) = job.context.runJob(by_region, lambda blocks: [learn_prior(shared.value, _joined(blocks))], [buckets])

    def write(bucket: int, blocks: Iterable[tuple[None, np.ndarray]]) -> Iterator[tuple[dict[str, int], float, float]]:
        ends = _joined(blocks)
        visited, visits = count_visits(shared.value, ends, prior)
        x = as_lists(visits.reshape(len(visits), cells))
        rows = pa.table({"region": regions.take(visited), "x": x})
        files = draft.write(rows, f"part-{bucket:05}", _ROW_GROUP) if len(rows) else {}
        yield files, float(visits.sum(dtype=float)), float(ends["amount"].sum(dtype=float))

    parts = job.context.runJob(by_region.mapPartitionsWithIndex(write), list, range(buckets))
    shared.destroy()
    files = {name: rows for part in parts for name, rows in part[0].items()} or draft.write_empty()
    matched = sum(part[1] for part in parts) / (sum(part[2] for part in parts) or 1)
    log.info(f"  {matched:.0%} of trip ends have a POI in range or in their region")

    from citytide.storage.datasets.petastorm_adapter import add_metadata

    add_metadata(draft, files, {"x": cells})
    return (Built(files, VisitsMetadata(categories=categories, prior=prior.round(4).tolist(), matched=matched)),)


def _joined(blocks: Iterable[tuple[None, np.ndarray]]) -> np.ndarray:
    return np.concatenate([np.empty(0, END), *(block for _, block in blocks)])


def _index_pois(job: Job, regions: pa.Array) -> tuple[list[str], Lattice, PoiIndex]:
    """The categories, commonest first. Past `visits.max_categories` the rarest are pooled."""
    counts, settings = job.store.read("pois"), job.config.visits
    totals = counts.group_by("category").aggregate([("count", "sum")])
    names = totals.sort_by([("count_sum", "descending"), ("category", "ascending")])["category"].to_pylist()
    if len(names) > settings.max_categories:
        names = [*[name for name in names if name != OTHER][: settings.max_categories - 1], OTHER]
    categories, pooled = pa.array(names, pa.string()), names.index(OTHER) if OTHER in names else -1

    def numbered(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
        number = positions_in(column, categories)
        return np.where(number < 0, pooled, number)

    def points(pois: pa.RecordBatch) -> np.ndarray:
        if "lon" not in pois.schema.names:
            return np.empty((4, 0))
        number = numbered(pois["category"])
        return np.stack([*(filled(pois[name], 0) for name in ("lon", "lat", "count")), number])[:, number >= 0]

    lon, lat, weight, category = np.concatenate(map_pois(job, points)[0], axis=1)
    middle = np.median([lon, lat], axis=1).tolist() if len(lon) else [0.0, 0.0]
    lattice = Lattice(middle[0], middle[1], settings.radius_m)
    by_region, region = np.zeros((len(regions), len(names)), np.float32), positions_in(counts["region"], regions)
    used = region >= 0
    np.add.at(by_region, (region[used], numbered(counts["category"])[used]), filled(counts["count"], 0)[used])
    return names, lattice, PoiIndex.of(*lattice.steps(lon, lat), category, weight, by_region)


def _trip_ends(job: Job, regions: pa.Array, lattice: Lattice) -> RDD:
    """(ends, their instants) pairs, without outages, and without holidays unless the data holds no other day."""
    days = LocalDays.of(job.config, trip_input(job))
    timeline, ordinary = days.timeline, days.covered.any(axis=1)
    unusual = (days.observed.any(axis=1) & ~ordinary & ordinary.any()).repeat(24)
    unusual[list(days.outages)] = True
    gaps = read_gaps(job, regions, days, job.config.trip_sources[0])

    def ends(rows: pa.Table) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        start, end, count = seconds(rows["start"]), seconds(rows["end"]), filled(rows["count"], 1)
        for side, own, other in (("origin", start, end), ("destination", end, start)):
            time, region = np.where(own == NO_TIME, other, own), positions_in(rows[side], regions)
            hour = timeline.slots_of(np.maximum(time, timeline.origin)) // 2
            amount = count * gaps.weights(region, hour)
            kept = (time != NO_TIME) & (region >= 0) & ~unusual[hour] & (amount > 0)
            lon, lat = (filled(rows[f"{side}_{axis}"], np.nan)[kept] for axis in ("lon", "lat"))
            yield lattice.ends(region[kept], lon, lat, hour[kept] % WEEK_HOURS, amount[kept]), time[kept]

    return table_rdd(job, "trips", prefix=job.config.trip_sources[0]).flatMap(lambda part: ends(part[1]))
