"""`regions`: every listed polygon, or the squares and hexagons in use."""

from collections.abc import Iterable

import pyarrow as pa
from geopandas import GeoDataFrame

from citytide.conf.settings import Config
from citytide.jobs.context import Built, Job
from citytide.jobs.shared.locating import make_locator, require_few_regions
from citytide.storage.store import Draft
from citytide.udfs.geo.locators import Polygons


def build(job: Job, draft: Draft) -> tuple[Built]:
    config = job.config
    in_use: set[str] = set()
    if config.is_tiled:
        for table in config.tables_naming_regions:
            in_use.update(job.store.committed(table).facts["regions"])
    return (Built(draft.write_geo(region_polygons(config, in_use))),)


def region_polygons(config: Config, in_use: Iterable[str]) -> GeoDataFrame:
    locator = make_locator(config, None)
    ids = locator.ids if isinstance(locator, Polygons) else pa.array(sorted(in_use), pa.string())
    require_few_regions(len(ids))
    return GeoDataFrame(
        {"region": ids.to_pandas()}, geometry=locator.geometries(ids) if len(ids) else [], crs="EPSG:4326"
    )
