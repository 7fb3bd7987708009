"""`pois`: how many POIs of each category a region holds, from points, shapes or counts by region id."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from geopandas import GeoDataFrame

from citytide.conf.errors import CitytideError
from citytide.jobs.context import Built, Job
from citytide.jobs.inputs.input_rdd import open_rdd
from citytide.jobs.shared.locating import make_locator
from citytide.storage.features.tower_allocation import mapped_regions
from citytide.storage.reading import Batch
from citytide.storage.store import Draft
from citytide.udfs.aggregates.categories import themes
from citytide.udfs.columns import filled, positions_in
from citytide.udfs.geo.locators import Locator, Polygons, StudyArea
from citytide.udfs.records.record_counts import is_placed

log = logging.getLogger(__name__)
_NEARBY_DEGREES = 0.1


def build(job: Job, draft: Draft) -> tuple[Built]:
    regions = mapped_regions(job.store, job.lineage["tables"])
    if regions.empty:
        return (Built({}),)
    locator, names = _locator(job, regions), pa.array(regions["region"], pa.string())
    west, south, east, north = regions.total_bounds + _NEARBY_DEGREES * np.array([-1, -1, 1, 1])

    def count(pois: pa.RecordBatch) -> tuple[pa.Table, int]:
        if "lon" in pois.schema.names:
            lon, lat = filled(pois["lon"], np.nan), filled(pois["lat"], np.nan)
            region, near = locator.locate(lon, lat), (lon > west) & (lon < east) & (lat > south) & (lat < north)
        else:
            region = locator.resolve(pois["region"])
            near = region.is_valid().to_numpy(zero_copy_only=False)
        located = pa.table({"region": region.cast(pa.string()), "category": pois["category"], "count": pois["count"]})
        return summed_counts(located.filter(positions_in(region, names) >= 0)), int(near.sum())

    parts, left_out = map_pois(job, count)
    if not sum(near for _, near in parts):
        where = given.path or given.table if (given := job.config.inputs.pois) else "pois"
        raise CitytideError(
            f"{where} has no POI with a category near the regions. Check its `crs`, that "
            f"lon and lat are not swapped, and that any ids are those of the regions (such as '{names[0]}')."
        )
    for cause, rows in left_out.items():
        log.info(f"  {rows:,} POIs left out: {cause}")
    counts = summed_counts(pa.concat_tables(part for part, _ in parts))
    counts = counts.sort_by([("region", "ascending"), ("category", "ascending")])
    return (Built(draft.write(counts, "part-0"), {"left_out": dict(left_out)}),)


def map_pois(job: Job, function: Callable[[pa.RecordBatch], Any]) -> tuple[list[Any], Counter[str]]:
    """`function` of each batch of sound POIs, and the rows left out by cause.

    A batch has category (cut or mapped), count, and lon and lat, or else region. A shape stands for a point inside it.
    """
    raw, settings = open_rdd(job, "pois"), job.config.categories
    placed, counted = "lon" in raw.roles, "count" in raw.roles

    def task(_: int, batches: Iterator[Batch]) -> Iterator[tuple[Any, int, Counter[str]]]:
        for batch in batches:
            rows = batch.rows
            category = themes(rows["category"], settings.level, settings.separator, settings.map)
            count = filled(rows["count"], np.nan) if counted else np.ones(len(rows))
            if placed:
                where = {axis: filled(rows[axis], np.nan) for axis in ("lon", "lat")}
                readable = is_placed(where["lon"], where["lat"])
            else:
                where = {"region": rows["region"].cast(pa.string())}
                readable = rows["region"].is_valid().to_numpy(zero_copy_only=False)
            readable = readable & np.isfinite(count) & (count >= 0)
            named = category.is_valid().to_numpy(zero_copy_only=False)
            sound = pa.record_batch({"category": category, "count": count, **where}).filter(
                readable & named & (count > 0)
            )
            causes = {"unreadable": int((~readable).sum()) + batch.malformed, "no category": (readable & ~named).sum()}
            yield function(sound), len(rows) + batch.malformed, Counter({k: int(n) for k, n in causes.items()})

    parts = raw.map(task).collect()
    total, left_out = sum(part[1] for part in parts), sum((part[2] for part in parts), Counter[str]())
    if left_out["unreadable"] > job.config.quality.max_unreadable_share * total:
        raise CitytideError(
            f"{raw.path}: {left_out['unreadable']:,} of {total:,} POIs have no readable place or count. "
            f"{raw.first_fault(0) or 'Some lie at 0, 0'}. Correct them, or raise `quality.max_unreadable_share`."
        )
    return [part[0] for part in parts], left_out


def summed_counts(pois: pa.Table) -> pa.Table:
    sums = pois.group_by(["region", "category"], use_threads=False).aggregate([("count", "sum")])
    return sums.rename_columns({"count_sum": "count"})


def _locator(job: Job, regions: GeoDataFrame) -> Locator:
    """A tiling's formula needs the centre that the trips or stays were located from."""
    config = job.config
    centres = (job.store.manifest(table) for table in config.tables_reading_inputs)
    centre = next((manifest.facts["centre"] for manifest in centres if manifest and manifest.facts.get("centre")), None)
    if centre or not config.is_tiled:
        return make_locator(config, centre)
    return Polygons(pa.array(regions["region"], pa.string()), np.asarray(regions.geometry.array), StudyArea())
