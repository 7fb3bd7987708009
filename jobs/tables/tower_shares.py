"""`tower_shares` and `served_regions`: how the people counted in a region are spread over what its towers serve."""

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
from geopandas import GeoDataFrame
from pyspark.sql import functions as F
from scipy.spatial import KDTree

from citytide.conf.tables.records import Located
from citytide.jobs.context import Built, Job
from citytide.jobs.shared.locating import make_locator, region_polygons, regions_in
from citytide.jobs.shared.overlays import shapes_frame
from citytide.jobs.shared.towers import latest_footprints
from citytide.jobs.spark.session import with_sedona
from citytide.storage.store import Draft
from citytide.udfs.geo.locators import Locator
from citytide.udfs.geo.shapes import measured

_POINTS_ACROSS = 4  # of a square or hexagon, in the search for those that a footprint reaches
_SLIVER = 1e-3  # of a footprint
_MAX_APART_M = 3000


def build(job: Job, shares_draft: Draft, served_draft: Draft) -> tuple[Built, Built]:
    config, regions = job.config, measured(job.store.read_geo("regions"))
    counted = job.store.metadata(config.curves_table, Located)
    sources = regions[regions["region"].isin(counted.regions)]
    if sources.empty or getattr(counted, "given_by", "tower") != "tower":
        as_counted = pa.table(
            {"source": sources["region"], "region": sources["region"], "share": np.ones(len(sources))}
        )
        written = shares_draft.write(as_counted, "part-0") if len(sources) else {}
        return Built(written), Built(served_draft.write_geo(sources[["region", "geometry"]][:0]))
    locator, footprints = make_locator(config, counted.centre), latest_footprints(config)
    centres, scale = footprints.centres, footprints.scale

    # A region's people are those of the footprints whose centres it holds, in equal parts. Without one, it lies
    # between towers that a phone bounced between, and takes the nearest.
    holders = locator.locate(*centres.T.copy()).cast(pa.string()).to_pandas()
    inside = pd.DataFrame({"source": holders, "tower": holders.index})[holders.isin(sources["region"])]
    others = sources[~sources["region"].isin(holders)]
    apart, nearest = KDTree(centres * scale).query(others[["lon", "lat"]].to_numpy() * scale)
    between = pd.DataFrame({"source": others["region"], "tower": np.where(apart <= _MAX_APART_M, nearest, -1)})
    towers = pd.concat([inside, between])

    used = np.setdiff1d(towers["tower"], -1)
    served = GeoDataFrame({"tower": used.astype(str)}, geometry=footprints.polygons[used])
    if config.is_tiled:
        step = 1000 * sources["km2"].median() ** 0.5 / _POINTS_ACROSS / scale
        regions = pd.concat(
            [regions, region_polygons(config, _reached(job, served, locator, step) - {*regions["region"]})]
        )
    pieces = _overlay(job, served, regions)
    pieces = pieces[pieces["area"] > _SLIVER * pieces.groupby("tower")["area"].transform("max")]
    pieces = pieces.assign(share=pieces["area"] / pieces.groupby("tower")["area"].transform("sum"))
    rows = towers.assign(part=1 / towers.groupby("source")["tower"].transform("size")).merge(pieces, "left", "tower")
    rows = rows.assign(region=rows["region"].fillna(rows["source"]), share=rows["share"].fillna(1) * rows["part"])
    shares = rows.groupby(["source", "region"], as_index=False)["share"].sum()

    added = regions[regions["km2"].isna() & regions["region"].isin(shares["region"])][["region", "geometry"]]
    return Built(shares_draft.write(pa.table(shares), "part-0")), Built(served_draft.write_geo(added))


def _reached(job: Job, footprints: GeoDataFrame, locator: Locator, step: np.ndarray) -> set[str]:
    """Squares and hexagons are only listed once they are in use, so points in each footprint find the others."""

    def under(polygons: np.ndarray) -> list[str]:
        points = [
            np.mgrid[w : e + step[0] : step[0], s : n + step[1] : step[1]].reshape(2, -1)
            for w, s, e, n in shapely.bounds(polygons)
        ]
        return regions_in(locator.locate(*np.hstack([np.empty((2, 0)), *points])))

    parts = np.array_split(footprints.geometry.to_numpy(), max(len(footprints) // 2000, job.context.defaultParallelism))
    return set(job.context.parallelize(parts, len(parts)).flatMap(under).collect())


def _overlay(job: Job, footprints: GeoDataFrame, regions: GeoDataFrame) -> pd.DataFrame:
    """The `area` that each `tower` serves of each `region`."""
    spark = with_sedona(job.spark)
    served = shapes_frame(spark, footprints, "tower").select("tower", F.expr("ST_GeomFromEWKB(geometry) AS footprint"))
    areas = shapes_frame(spark, regions, "region").select("region", F.expr("ST_GeomFromEWKB(geometry) AS shape"))
    pieces = served.join(F.broadcast(areas), F.expr("ST_Intersects(footprint, shape)"), "inner")
    pieces = pieces.select(
        F.col("tower").cast("long"), "region", F.expr("ST_Area(ST_Intersection(footprint, shape)) AS area")
    )
    return pieces.toArrow().to_pandas().sort_values(["tower", "region"], ignore_index=True)
