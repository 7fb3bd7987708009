"""`pois`: how many POIs of each category a region holds, from points, shapes or counts by region id."""

import logging

import numpy as np
import pyarrow as pa

from citytide.conf.errors import CitytideError
from citytide.jobs.context import Built, Job
from citytide.jobs.inputs.pois import map_pois, summed_counts
from citytide.jobs.shared.locating import mapped_locator
from citytide.storage.features.tower_allocation import mapped_regions
from citytide.storage.store import Draft
from citytide.udfs.columns import filled, in_one_piece, positions_in

log = logging.getLogger(__name__)
_NEARBY_DEGREES = 0.1


def build(job: Job, draft: Draft) -> tuple[Built]:
    regions = mapped_regions(job.store, job.lineage["tables"])
    if regions.empty:
        return (Built({}),)
    locator, names = mapped_locator(job, regions), in_one_piece(regions["region"], pa.string())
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
    return (Built(draft.write(counts, "part-0")),)
