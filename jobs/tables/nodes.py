"""`nodes` and `squares`: small squares grouped by their nearest transit stops, or else the configured regions."""

import logging
from itertools import pairwise

import numpy as np
import pyarrow as pa
import shapely
from geopandas import GeoDataFrame

from citytide.conf.tables.places import NodesMetadata
from citytide.jobs.context import Built, Job
from citytide.jobs.inputs.input_rdd import open_rdd
from citytide.jobs.shared.locating import require_few_regions
from citytide.jobs.shared.nodes import node_squares
from citytide.jobs.spark.table_rdd import table_rdd
from citytide.storage.reading import open_input
from citytide.storage.store import Draft
from citytide.udfs.columns import filled, positions_in, run_bounds
from citytide.udfs.geo.catchments import group_squares
from citytide.udfs.geo.shapes import measured
from citytide.udfs.records.record_counts import is_placed

log = logging.getLogger(__name__)
_MARGIN_DEGREES = 0.02
_AT_STOPS = 0.95  # the share of trips that begin in a stop's own square, where they come from fare cards


def build(job: Job, nodes_draft: Draft, squares_draft: Draft) -> tuple[Built, Built]:
    regions = job.store.read_geo("regions")
    grouped = _grouped(job, regions) if job.config.inputs.stops and job.config.nodes.by_stops else None
    if not isinstance(grouped, pa.Table):
        if grouped:
            log.info(f"  The nodes are the regions, since {grouped}")
        return Built(nodes_draft.write_geo(measured(regions)), NodesMetadata(reason=grouped)), Built({})
    squares = grouped.sort_by([("region", "ascending"), ("square", "ascending")]).combine_chunks()
    names = squares["region"].unique()
    require_few_regions(len(names))
    bounds, grid = run_bounds(positions_in(squares["region"], names)), node_squares(job)
    tasks = min(len(names), job.context.defaultParallelism)
    cuts = np.linspace(0, len(names), tasks + 1).astype(int)
    runs = [bounds[first : last + 1] for first, last in pairwise(cuts)]
    work = [(squares["square"].take(np.arange(run[0], run[-1])).combine_chunks(), run[1:-1] - run[0]) for run in runs]

    def outline(run: tuple[pa.Array, np.ndarray]) -> list[shapely.Geometry]:
        return [shapely.union_all(own) for own in np.split(grid.geometries(run[0]), run[1])]

    outlines = job.context.parallelize(work, tasks).flatMap(outline).collect()
    nodes = GeoDataFrame({"region": names.to_pandas()}, geometry=outlines, crs="EPSG:4326")
    return (
        Built(nodes_draft.write_geo(measured(nodes)), NodesMetadata(by_stops=True)),
        Built(squares_draft.write(squares, "part-0")),
    )


def _grouped(job: Job, regions: GeoDataFrame) -> pa.Table | str:
    """The squares with their groups, or why there are none."""
    config, grid = job.config, node_squares(job)
    if regions.empty or not job.store.committed("trips").rows:
        return "there are no trips"
    if config.inputs.pois and "lon" not in open_rdd(job, "pois").roles:
        return "the POIs have no positions"
    stops = open_input(config, "stops").table()
    lon, lat = filled(stops["lon"], np.nan), filled(stops["lat"], np.nan)
    west, south, east, north = regions.total_bounds + _MARGIN_DEGREES * np.array([-1, -1, 1, 1])
    near = (lon > west) & (lon < east) & (lat > south) & (lat < north)
    served = grid.locate(lon[near], lat[near]).cast(pa.string()).drop_null()

    def count(part: tuple[str, pa.Table]) -> np.ndarray:
        lon, lat = filled(part[1]["origin_lon"], np.nan), filled(part[1]["origin_lat"], np.nan)
        placed = is_placed(lon, lat)
        return np.array([placed.sum(), (positions_in(grid.locate(lon[placed], lat[placed]), served) >= 0).sum()])

    counts = table_rdd(job, "trips", prefix=config.trip_sources[0]).map(count).collect()
    placed, at_stops = sum(counts, np.zeros(2))
    if not placed:
        return "the trips have no positions"
    if not len(served):
        return "no stop lies near them: check the `crs` of `stops`"
    # Trips that begin at the stops would leave every group between two stops empty.
    nearest = config.nodes.nearest_stops or (1 if at_stops >= _AT_STOPS * placed else 2)
    squares = group_squares(served, config.nodes.walk_m / config.nodes.square_m, nearest)
    return squares.filter(grid.resolve(squares["square"].combine_chunks()).is_valid())
