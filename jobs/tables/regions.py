"""`regions`: every listed polygon, or the squares and hexagons in use."""

from citytide.conf.tables.records import Located
from citytide.jobs.context import Built, Job
from citytide.jobs.shared.locating import region_polygons
from citytide.storage.store import Draft


def build(job: Job, draft: Draft) -> tuple[Built]:
    config = job.config
    in_use: set[str] = set()
    if config.is_tiled:
        for table in config.tables_naming_regions:
            in_use.update(job.store.metadata(table, Located).regions)
    return (Built(draft.write_geo(region_polygons(config, in_use))),)
