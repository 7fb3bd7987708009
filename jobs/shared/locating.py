"""The locator that a city's `regions`, `boundary` and `exclude` describe."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config, Regions
from citytide.conf.tables.records import Located
from citytide.jobs.context import Job
from citytide.jobs.inputs.input_stats import InputStats
from citytide.jobs.shared.towers import latest_entries, read_towers
from citytide.storage.reading import open_input
from citytide.udfs.columns import in_one_piece
from citytide.udfs.geo.locators import Hexagons, Locator, Polygons, Squares, StudyArea

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

Centre = tuple[float, float] | None
MAX_REGIONS = 1_000_000
_SAME_CITY_DEGREES = 2


def make_locator(config: Config, centre: Centre) -> Locator:
    regions = config.regions
    area = StudyArea(_outline(config, "boundary"), _outline(config, "exclude"))
    if regions.grid_m:
        return Squares(regions.grid_m, centre, area)
    if regions.h3:
        return Hexagons(regions.h3, centre, area)
    locator = _tower_areas(config, area) if regions.towers else _own_polygons(config, area)
    if not len(locator.ids):
        raise CitytideError("No region lies inside `boundary` and outside `exclude`. Check those files' `crs`.")
    return locator


def mapped_locator(job: Job, regions: GeoDataFrame) -> Locator:
    """A tiling's formula needs the centre that the trips or stays were located from."""
    config = job.config
    located = (
        job.store.metadata(table, Located) for table in config.tables_reading_inputs if job.store.manifest(table)
    )
    centre = next(filter(None, (own.centre for own in located)), None)
    if centre or not config.is_tiled:
        return make_locator(config, centre)
    return Polygons(in_one_piece(regions["region"], pa.string()), np.asarray(regions.geometry.array), StudyArea())


def places_lineage(job: Job) -> Any:
    """All that the locator is made from, but the city's centre."""
    names = ("regions", "boundary", "exclude", *["towers"] * job.config.regions.towers)
    # The default reach adds nothing, so the days that release 0.2.0 made without one need no raw files.
    unsaid = {"path", *["reach_m"] * (job.config.regions.reach_m == Regions.model_fields["reach_m"].default)}
    return job.config.regions.model_dump(exclude=unsaid), [job.lineage["inputs"].get(name) for name in names]


def city_centre(job: Job, table: str, found: Centre) -> Centre:
    """Where the data lies. An earlier run's answer stands, so that a city on a UTM zone's edge keeps its ids."""
    known = job.store.metadata(table, Located).centre if job.store.manifest(table) else None
    if found and known and np.abs(np.subtract(found, known)).max() <= _SAME_CITY_DEGREES:
        return known
    return found


def check_overlap(path: str, located: int, total: int, stats: InputStats) -> None:
    """Stop where an input misses the regions altogether, as it does with swapped axes or the wrong CRS."""
    if total and located <= total // 100:
        where = " It lies around {:.0f}°E, {:.0f}°N.".format(*centre) if (centre := stats.counts.centre) else ""
        raise CitytideError(
            f"{path} does not overlap the regions: {located:,} of {total:,} places fall in one.{where} Check that "
            "lon and lat are not swapped, the `crs` of each input, and `boundary`."
        )


def require_few_regions(count: int) -> None:
    if count > MAX_REGIONS:
        raise CitytideError(
            f"{count:,} regions is past the limit of {MAX_REGIONS:,}. Use larger ones, or a `boundary`."
        )


def _outline(config: Config, name: str) -> Any:
    return open_input(config, name).geo().union_all() if config.input(name) else None


def _own_polygons(config: Config, area: StudyArea) -> Polygons:
    frame = open_input(config, "regions").geo()
    require_few_regions(frame["region"].nunique())
    frame = frame[frame.geometry.notna() & ~frame.geometry.is_empty]
    if frame["region"].duplicated().any():  # the parts of one region, each in its own row
        frame = frame.dissolve("region", as_index=False)
    return Polygons(
        in_one_piece(frame["region"], pa.string()),
        np.asarray(frame.geometry.array),
        area,
        reach_m=config.regions.reach_m,
    )


def _tower_areas(config: Config, area: StudyArea) -> Polygons:
    from citytide.udfs.geo.tower_areas import tower_areas

    if config.inputs.towers is None:
        raise CitytideError("regions: {towers: true} needs a `towers` input.")
    towers = read_towers(config)
    latest = latest_entries(towers)
    return tower_areas(towers.names.take(towers.place[latest]), towers.lon[latest], towers.lat[latest], area)


def regions_in(*columns: pa.Array | pa.ChunkedArray) -> list[str]:
    """The distinct region ids in these columns."""
    return [name for column in columns for name in column.unique().cast(pa.string()).drop_null().to_pylist()]


def region_polygons(config: Config, in_use: Iterable[str]) -> GeoDataFrame:
    from geopandas import GeoDataFrame

    locator = make_locator(config, None)
    ids = locator.ids if isinstance(locator, Polygons) else pa.array(sorted(in_use), pa.string())
    require_few_regions(len(ids))
    return GeoDataFrame(
        {"region": ids.to_pandas()}, geometry=locator.geometries(ids) if len(ids) else [], crs="EPSG:4326"
    )
