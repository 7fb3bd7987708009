"""`tower_shares` and `served_regions`: how the people counted in a region are spread over what its towers serve."""

import numpy as np
import pandas as pd
import pyarrow as pa

from citytide.conf.tables.records import Located
from citytide.jobs.context import Built, Job
from citytide.jobs.shared.locating import make_locator, region_polygons, tower_positions
from citytide.storage.store import Draft
from citytide.udfs.geo.shapes import measured
from citytide.udfs.geo.tower_service_areas import ServiceAreas

_POINTS_ACROSS = 6  # of a region
_STEP_M = 10, 100


def build(job: Job, shares_draft: Draft, served_draft: Draft) -> tuple[Built, Built]:
    config, stays, regions = job.config, job.store.metadata("stays", Located), measured(job.store.read_geo("regions"))
    sources = regions[regions["region"].isin(stays.regions)]
    if sources.empty:
        return Built({}), Built(served_draft.write_geo(sources[["region", "geometry"]]))
    locator, step_m = make_locator(config, stays.centre), 1000 * sources["km2"].median() ** 0.5 / _POINTS_ACROSS
    service = ServiceAreas(np.column_stack(tower_positions(config)[1:]), np.clip(step_m, *_STEP_M))

    # A region's people are those of its sites, in equal parts. Without one, it lies between sites that a phone
    # bounced between, and takes the nearest.
    holders = locator.locate(*service.lon_lat.T.copy()).cast(pa.string()).to_pandas()
    inside = pd.DataFrame({"source": holders, "site": holders.index})[holders.isin(sources["region"])]
    others = sources[~sources["region"].isin(holders)]
    between = pd.DataFrame({"source": others["region"], "site": service.nearest(others[["lon", "lat"]].to_numpy())})
    sites = pd.concat([inside, between])

    tiles = list(service.tiles(sites["site"].unique()))
    served = job.context.parallelize(tiles).map(lambda tile: service.points_served(tile, locator)).collect()
    points = pa.concat_tables(served).to_pandas().groupby(["site", "region"], as_index=False)["count_all"].sum()
    points["share"] = points["count_all"] / points.groupby("site")["count_all"].transform("sum")
    rows = sites.assign(part=1 / sites.groupby("source")["site"].transform("size")).merge(points, "left", "site")
    rows = rows.assign(region=rows["region"].fillna(rows["source"]), share=rows["share"].fillna(1) * rows["part"])
    shares = rows.groupby(["source", "region"], as_index=False)["share"].sum()

    added = region_polygons(config, set(shares["region"]) - set(regions["region"]))
    added = added[~added["region"].isin(regions["region"])]
    return Built(shares_draft.write(pa.table(shares), "part-0")), Built(served_draft.write_geo(added))
