"""`labels` and `label_shares`: the use that a plan gives each region, and its mix, from polygons, points or ids."""

import logging

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
from geopandas import GeoDataFrame
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from citytide.conf.errors import CitytideError
from citytide.conf.tables import SCHEMAS
from citytide.conf.tables.places import UnusedMetadata
from citytide.jobs.context import Built, Job
from citytide.jobs.shared.locating import MAX_REGIONS, make_locator, mapped_locator, region_polygons, regions_in
from citytide.jobs.shared.overlays import shapes_frame
from citytide.jobs.spark.session import with_sedona
from citytide.storage.features.tower_allocation import mapped_regions
from citytide.storage.reading import Source, open_input
from citytide.storage.spreadsheets import unguarded
from citytide.storage.store import Draft

log = logging.getLogger(__name__)
_LEAST_POINTS = 5  # that tell a region's mix
_SLIVER = 1e-3


def build(job: Job, *drafts: Draft) -> tuple[Built, ...]:
    config, regions = job.config, mapped_regions(job.store, job.lineage["tables"])
    source = open_input(config, "labels")
    has_shapes, unused, is_whole = bool({"geometry", "lon"} & source.roles), regions[:0], True
    if "region" in source.roles and (config.regions.path or not has_shapes):
        found = _by_id(job, source)
        unused = region_polygons(config, {*found["region"]} - {*regions["region"]}) if config.is_tiled else unused
    elif regions.empty:
        return Built({}), Built({}), Built(drafts[-1].write_geo(unused.assign(label="")), UnusedMetadata())
    else:
        plan = _classes(job, source.geo())
        plan = _weighed(plan, plan.geometry.to_wkb()) if "share" in source.roles else plan.assign(vote=1.0, part=1.0)
        if config.is_tiled:
            under = _regions_under(job, regions, plan)
            unused, is_whole = region_polygons(config, {*(under or ())} - {*regions["region"]}), under is not None
        frames = (
            shapes_frame(job.spark, pd.concat([regions, unused]), "region"),
            shapes_frame(job.spark, plan, "label", "fold", numbers=("vote", "part")),
        )
        found = _overlay(*frames).toArrow().to_pandas()
    found = found.sort_values(["region", "label"])
    labels, mapped = found[found["is_label"]], found[found["region"].isin(regions["region"])]
    unused, labels = unused.merge(labels[["region", "label"]], on="region"), mapped[mapped["is_label"]]
    shares = mapped[mapped["part"] > _SLIVER][["region", "label", "part"]].rename(columns={"part": "share"})
    if labels.empty and not regions.empty:
        raise CitytideError(
            f"{source.path} labels no region. Its ids must be those of the regions (such as "
            f"'{regions['region'].iloc[0]}'), or its shapes must cover more than half of one: check its `crs`."
        )
    log.info(f"  {len(labels):,} of {len(regions):,} regions have a label")
    written = (
        own.write(pa.Table.from_pandas(rows, SCHEMAS[own.table], preserve_index=False), "part-0")
        for own, rows in zip(drafts, (labels, shares), strict=False)
    )
    return *map(Built, written), Built(
        drafts[-1].write_geo(unused[["region", "label", "geometry"]]), UnusedMetadata(is_whole=is_whole)
    )


def _regions_under(job: Job, regions: GeoDataFrame, plan: GeoDataFrame) -> list[str] | None:
    """The squares or hexagons that the plan reaches among those in use, or None if that is too wide to search."""
    boxes, bounds = np.array([regions.total_bounds, plan.total_bounds]), regions.bounds.to_numpy()
    low, high, side = (
        boxes[:, :2].max(axis=0),
        boxes[:, 2:].min(axis=0),
        np.median(bounds[:, 2:] - bounds[:, :2], axis=0),
    )
    if not np.prod((high - low).clip(0) / side) < MAX_REGIONS / 2:
        return None
    high = np.maximum(low, high)
    points = np.mgrid[low[0] : high[0] : side[0] / 2, low[1] : high[1] : side[1] / 2].reshape(2, -1).T
    points = points[np.unique(plan.sindex.query(shapely.points(points), "intersects")[0])]
    points = np.vstack([points, shapely.get_coordinates(shapely.point_on_surface(plan.geometry.to_numpy()))])
    return regions_in(mapped_locator(job, regions).locate(*points.T.copy()))


def join_labels(regions: DataFrame, plan: DataFrame) -> DataFrame:
    """A region takes the label that covers more than half of it, or that more than half of its points carry.

    `regions` has region and geometry, `plan` has label, fold and geometry, both as WKB in WGS84.
    """
    found = _overlay(regions, plan.withColumns(dict.fromkeys(("vote", "part"), F.lit(1.0))))
    return found.where("is_label").select("region", "label", "share", "fold")


def _overlay(regions: DataFrame, plan: DataFrame) -> DataFrame:
    """By region and label: the `share` of the region that votes for it, and its `part` of what the plan covers."""
    with_sedona(regions.sparkSession)
    areas = regions.select("region", F.expr("ST_GeomFromEWKB(geometry)").alias("area"))
    parcels = plan.select("label", "fold", "vote", "part", F.expr("ST_GeomFromEWKB(geometry)").alias("parcel"))
    pieces = parcels.join(F.broadcast(areas), F.expr("ST_Intersects(area, parcel)"), "inner").select(
        *("region", "label", "fold", "vote", "part"),
        F.expr("ST_Area(area)").alias("whole"),
        F.expr("ST_Dimension(parcel) = 0").alias("is_point"),
        F.expr("IF(ST_Covers(parcel, area), area, ST_Buffer(ST_Intersection(area, parcel), 0))").alias("piece"),
    )
    # A union, not a sum: plans often hold the same parcel twice.
    alike = pieces.groupBy("region", "label", "vote", "part").agg(
        F.expr("ST_Area(ST_UnaryUnion(ST_Collect(collect_list(piece)))) / max(whole)").alias("covered"),
        F.count_if("is_point").alias("points"),
        F.expr("max_by(fold, struct(ST_Area(piece), fold))").alias("fold"),
    )
    by_label = alike.groupBy("region", "label").agg(
        *(F.expr(f"sum({size} * {by}) AS {size}_{by}") for size in ("covered", "points") for by in ("vote", "part")),
        F.expr("max_by(fold, struct(covered, fold)) AS fold"),
    )
    region = "OVER (PARTITION BY region)"
    shares = by_label.selectExpr(
        *("region", "label", "fold"),
        f"coalesce(try_divide(points_vote, sum(points_vote) {region}), least(covered_vote, 1)) AS share",
        f"""CASE WHEN sum(points_part) {region} >= {_LEAST_POINTS} OR max(points_part % 1) {region} > 0
        THEN points_part / sum(points_part) {region}
        WHEN sum(covered_part) {region} > 0.500001 THEN covered_part / sum(covered_part) {region} ELSE 0 END AS part""",
    )
    is_best = f"struct(share, label) = max(struct(share, label)) {region}"
    return shares.withColumn("is_label", F.expr(f"share > 0.500001 AND {is_best}"))


def _classes(job: Job, plan: pd.DataFrame) -> pd.DataFrame:
    """Apply `label_map`. Rows with no label, or `unknown` as in our own results, label nothing."""
    given = unguarded(plan["label"])
    label = given.replace(job.config.label_map)
    plan = plan.assign(given=given, label=label, fold=plan.get("fold"), share=plan.get("share", np.nan))
    return plan[label.notna() & (label != "unknown") & (plan["share"] != 0)]


def _weighed(plan: pd.DataFrame, place: pd.Series) -> pd.DataFrame:
    """A row for each label of each place, with its `part` of the place's shares, and a `vote` for the place's label.

    That is the label without a share, or else the one with the largest.
    """
    plan = plan.assign(place=pd.factorize(place)[0]).drop_duplicates(["place", "given", "share"])
    plan = plan.assign(
        is_bare=plan["share"].isna(), part=plan["share"] / plan.groupby("place")["share"].transform("sum")
    )
    own = plan.groupby(["place", "label"])
    plan = plan.assign(part=own["part"].transform("sum"), is_bare=own["is_bare"].transform("max"))
    plan = plan.drop_duplicates(["place", "label"]).sort_values(["is_bare", "part", "label"], ascending=False)
    has_shares = plan.groupby("place")["part"].transform("sum") > 0
    return plan.assign(
        vote=1.0 * (plan["is_bare"] | ~plan["place"].duplicated()),
        part=plan["part"].where(has_shares, 1.0),
        has_shares=has_shares,
    )


def _by_id(job: Job, source: Source) -> pd.DataFrame:
    table = source.table()
    resolved = make_locator(job.config, None).resolve(table["region"].combine_chunks().cast(pa.string()))
    plan = _classes(job, table.to_pandas().assign(region=resolved.to_pandas()))
    plan = plan[plan["region"].notna()]
    plan = _weighed(plan, plan["region"])
    labels = plan[plan["vote"] > 0]
    if len(twice := labels.loc[labels["region"].duplicated(), "region"]):
        raise CitytideError(
            f"{source.path} gives region '{twice.iloc[0]}' two labels. Keep one row for each region, "
            "or give each row's `share`."
        )
    return plan.assign(
        is_label=plan["vote"] > 0,
        share=plan["part"].where(plan["part"] > 0, 1.0),
        part=plan["part"] * plan["has_shares"],
        fold=plan.groupby("region")["fold"].transform("first"),
    )
