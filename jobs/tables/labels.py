"""`labels`: the use that a plan gives each region, joined from polygons, points or ids."""

import logging

import pandas as pd
import pyarrow as pa
from geopandas import GeoDataFrame
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from citytide.conf.errors import CitytideError
from citytide.jobs.context import Built, Job
from citytide.jobs.shared.locating import make_locator
from citytide.jobs.shared.overlays import shapes_frame
from citytide.jobs.spark.session import with_sedona
from citytide.storage.features.tower_allocation import mapped_regions
from citytide.storage.reading import Source, open_input
from citytide.storage.spreadsheets import unguarded
from citytide.storage.store import Draft

log = logging.getLogger(__name__)


def build(job: Job, draft: Draft) -> tuple[Built]:
    config, regions = job.config, mapped_regions(job.store, job.lineage["tables"])
    source = open_input(config, "labels")
    has_shapes = bool({"geometry", "lon"} & source.roles)
    if "region" in source.roles and (config.regions.path or not has_shapes):
        labels = _by_id(job, source, regions)
    elif regions.empty:
        return (Built({}),)
    else:
        plan = _classes(job, source.geo())
        labels = join_labels(
            shapes_frame(job.spark, regions, "region"), shapes_frame(job.spark, plan, "label", "fold")
        ).toArrow()
    if not len(labels) and not regions.empty:
        raise CitytideError(
            f"{source.path} labels no region. Its ids must be those of the regions (such as "
            f"'{regions['region'].iloc[0]}'), or its shapes must cover more than half of one: check its `crs`."
        )
    log.info(f"  {len(labels):,} of {len(regions):,} regions have a label")
    return (Built(draft.write(labels.sort_by("region"), "part-0")),)


def join_labels(regions: DataFrame, plan: DataFrame) -> DataFrame:
    """A region takes the label that covers more than half of it, or that more than half of its points carry.

    `regions` has region and geometry, `plan` has label, fold and geometry, both as WKB in WGS84.
    """
    with_sedona(regions.sparkSession)
    areas = regions.select("region", F.expr("ST_GeomFromWKB(geometry)").alias("area"))
    parcels = plan.select("label", "fold", F.expr("ST_GeomFromWKB(geometry)").alias("parcel"))
    pieces = parcels.join(F.broadcast(areas), F.expr("ST_Intersects(area, parcel)"), "inner").select(
        "region",
        "label",
        "fold",
        F.expr("ST_Area(area)").alias("whole"),
        F.expr("ST_Dimension(parcel) = 0").alias("is_point"),
        F.expr("IF(ST_Covers(parcel, area), area, ST_Buffer(ST_Intersection(area, parcel), 0))").alias("piece"),
    )
    # A union, not a sum: plans often hold the same parcel twice.
    by_label = pieces.groupBy("region", "label").agg(
        F.expr("ST_Area(ST_Union_Agg(piece)) / max(whole)").alias("covered"),
        F.count_if("is_point").alias("points"),
        F.expr("max_by(fold, struct(ST_Area(piece), fold))").alias("fold"),
    )
    shares = by_label.withColumn(
        "share", F.expr("coalesce(try_divide(points, sum(points) OVER (PARTITION BY region)), least(covered, 1))")
    )
    best = (
        shares.where("share > 0.500001").groupBy("region").agg(F.max(F.struct("share", "label", "fold")).alias("best"))
    )
    return best.select("region", "best.label", "best.share", "best.fold")


def _classes(job: Job, plan: pd.DataFrame) -> pd.DataFrame:
    """Apply `label_map`. Rows with no label, or `unknown` as in our own results, label nothing."""
    given = unguarded(plan["label"])
    label = given.map(job.config.label_map).fillna(given)
    plan = plan.assign(label=label, fold=plan.get("fold"))
    return plan[label.notna() & (label != "unknown")]


def _by_id(job: Job, source: Source, regions: GeoDataFrame) -> pa.Table:
    table = source.table()
    resolved = make_locator(job.config, None).resolve(table["region"].combine_chunks().cast(pa.string()))
    plan = _classes(job, table.to_pandas().assign(region=resolved.to_pandas()))
    plan = plan[plan["region"].isin(regions["region"])].drop_duplicates(["region", "label"])
    if len(twice := plan.loc[plan["region"].duplicated(), "region"]):
        raise CitytideError(f"{source.path} gives region '{twice.iloc[0]}' two labels. Keep one row for each region.")
    columns = {name: pa.array(plan[name], pa.string()) for name in ("region", "label", "fold")}
    return pa.table(columns | {"share": pa.repeat(1.0, len(plan))})
