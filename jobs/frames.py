"""The jobs as plain functions from Spark DataFrames to a Spark DataFrame, for notebooks with their own session.

Each calls the function that its table's `build` does.

`config` is a YAML file, a mapping or a loaded configuration. Columns are found as for the input of the same name.
Results are lazy and nothing is committed: cache one that you use twice. People and dates that were forgotten in the
configuration's `output` are left out.
"""

from dataclasses import replace
from functools import reduce
from operator import or_

import pyarrow as pa
from pyspark import RDD
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from citytide.conf.errors import CitytideError
from citytide.conf.load import ConfigLike, load_config
from citytide.conf.settings import Config
from citytide.conf.tables import SCHEMAS
from citytide.jobs.context import Job
from citytide.jobs.incremental.file_index import runs_of
from citytide.jobs.incremental.stored_stays import stays_array, stays_table
from citytide.jobs.inputs.by_user import ByUser, shuffle_by_user
from citytide.jobs.inputs.input_rdd import FrameInput, task_count
from citytide.jobs.shared.gaps import no_gaps
from citytide.jobs.shared.local_days import LocalDays
from citytide.jobs.shared.locating import city_centre, make_locator, region_polygons
from citytide.jobs.shared.paces import paces_of
from citytide.jobs.spark.bridge import to_frame, to_tables
from citytide.jobs.tables.flows import flows_of_trips
from citytide.jobs.tables.labels import join_labels as labels
from citytide.jobs.tables.region_weeks import Setting, crowd_weeks
from citytide.jobs.tables.stays import stays_of
from citytide.jobs.tables.stays.anchors import AnchorFinder
from citytide.jobs.tables.stays.rotation import rotation_of
from citytide.jobs.tables.trips import fares_of
from citytide.udfs.geo.locators import Locator
from citytide.udfs.mobility.trip_rows import trips_between
from citytide.udfs.records.record_counts import QUARTER_S
from citytide.udfs.time.timeline import ALWAYS, Spans, midnight

__all__ = ["anchors", "fares", "flows", "labels", "region_weeks", "regions", "stays", "trips"]


def stays(signalling: DataFrame, config: ConfigLike) -> DataFrame:
    by_user, locator = _shuffled(signalling, "signalling", "stays", config)
    found = stays_of(by_user, by_user.days).map(lambda own: stays_table(own.stays, locator))
    return _remembered(to_frame(signalling.sparkSession, found, SCHEMAS["stays"]), config)


def fares(taxis: DataFrame, config: ConfigLike) -> DataFrame:
    """Taxi fares, as rows of `trips`."""
    by_user, locator = _shuffled(taxis, "taxis", "trips", config)
    found = fares_of(by_user, by_user.days, locator).map(lambda own: own[1])
    return _remembered(to_frame(taxis.sparkSession, found, SCHEMAS["trips"]), config)


def anchors(stays: DataFrame, config: ConfigLike) -> DataFrame:
    settings, stays = load_config(config), _remembered(stays, config)
    by_user, days = _by_user(stays).map(stays_array), _days(stays, settings)
    finder = AnchorFinder(replace(days, rotation=rotation_of(by_user, days)), _locator(stays, settings))
    return to_frame(stays.sparkSession, by_user.map(finder.table), SCHEMAS["anchors"])


def trips(stays: DataFrame, config: ConfigLike) -> DataFrame:
    settings, stays = load_config(config), _remembered(stays, config)
    by_user, timeline = _by_user(stays), _days(stays, settings).timeline
    paces = paces_of(by_user.map(stays_array), timeline)
    found = by_user.map(lambda rows: trips_between(stays_array(rows), rows["region"], paces, timeline, settings))
    return to_frame(stays.sparkSession, found, SCHEMAS["trips"])


def flows(trips: DataFrame, config: ConfigLike) -> DataFrame:
    trips = _remembered(trips, config)
    timeline = _days(trips, load_config(config)).timeline
    hourly = flows_of_trips(to_tables(trips), _region_ids(trips, "origin", "destination"), timeline)
    return to_frame(trips.sparkSession, hourly.values(), SCHEMAS["flows"])


def region_weeks(stays: DataFrame, anchors: DataFrame, config: ConfigLike) -> DataFrame:
    def split(rows: pa.Table) -> tuple[pa.Table, pa.Table]:
        return rows.filter(rows["period"].is_null()), rows.filter(rows["period"].is_valid())

    stays, anchors = _remembered(stays, config), _remembered(anchors, config)
    both = stays.unionByName(anchors, allowMissingColumns=True)
    ids = _region_ids(both, "region", "home_region", "work_region")
    days, users = _days(stays, load_config(config)), _by_user(both).map(split)
    own = users.keys().map(stays_array)
    days = replace(days, rotation=rotation_of(own, days))
    setting = Setting(days, ids, _locator(stays, days.config), paces_of(own, days.timeline), no_gaps(days))
    weeks = crowd_weeks(users, setting, range(days.timeline.days // 7))
    return to_frame(stays.sparkSession, weeks.values(), SCHEMAS["region_weeks"])


def regions(stays_or_trips: DataFrame, config: ConfigLike) -> DataFrame:
    """`region` and `geometry` (WKB)."""
    columns = {"region", "origin", "destination"} & set(stays_or_trips.columns)
    polygons = region_polygons(
        load_config(config), _region_ids(_remembered(stays_or_trips, config), *columns).to_pylist()
    )
    return stays_or_trips.sparkSession.createDataFrame(pa.table(polygons.to_wkb(), SCHEMAS["regions"]))


def _shuffled(records: DataFrame, name: str, table: str, config: ConfigLike) -> tuple[ByUser, Locator]:
    job = Job.of(load_config(config))
    by_user = shuffle_by_user(job, FrameInput(job, name, records), _kept_spans(job))
    return by_user, make_locator(job.config, city_centre(job, table, by_user.stats.counts.centre))


def _locator(stays: DataFrame, config: Config) -> Locator:
    squares = stays.groupBy((F.floor("lon") + 0.5).alias("lon"), (F.floor("lat") + 0.5).alias("lat")).count()
    fullest = squares.orderBy(F.desc("count"), "lon", "lat").take(1)
    centre = city_centre(Job.of(config), "stays", (float(fullest[0][0]), float(fullest[0][1])) if fullest else None)
    return make_locator(config, centre)


def _kept_spans(job: Job) -> Spans:
    """The times outside the forgotten dates, if there are any."""
    runs = runs_of(job.forgotten.days)
    edges = [
        ALWAYS[0],
        *(midnight(day, job.config.timezone) for run in runs for day in (run.start, run.stop)),
        ALWAYS[1],
    ]
    return list(zip(edges[::2], edges[1::2], strict=True)) if runs else None


def _remembered(frame: DataFrame, config: ConfigLike) -> DataFrame:
    job = Job.of(load_config(config))
    if job.forgotten.people and "user" in frame.columns:
        people = frame.sparkSession.createDataFrame(pa.table({"user": pa.array(job.forgotten.people, pa.int64())}))
        frame = frame.join(F.broadcast(people), "user", "left_anti").select(frame.columns)
    if (spans := _kept_spans(job)) and "start" in frame.columns:
        start = F.unix_seconds(F.coalesce("start", "end"))
        frame = frame.where(reduce(or_, (start.between(first, end - 1) for first, end in spans), start.isNull()))
    return frame


def _by_user(frame: DataFrame) -> RDD:
    partitions = task_count(4 * frame.count(), frame.sparkSession.sparkContext.defaultParallelism)
    order = [("user", "ascending"), ("start", "ascending")]
    return to_tables(frame.repartition(partitions, "user")).map(lambda rows: rows.sort_by(order))


def _days(frame: DataFrame, config: Config) -> LocalDays:
    first, last = frame.select(
        F.unix_seconds(F.least(F.min("start"), F.min("end"))), F.unix_seconds(F.greatest(F.max("start"), F.max("end")))
    ).collect()[0]
    if first is None:
        raise CitytideError("The DataFrame has no rows with a `start` or `end`.")
    return LocalDays(
        config, (first // QUARTER_S * QUARTER_S, max(first, last - 1) // QUARTER_S * QUARTER_S + QUARTER_S - 1)
    )


def _region_ids(frame: DataFrame, *columns: str) -> pa.Array:
    distinct = frame.select(F.explode(F.array(*columns)).alias("id")).dropna().distinct().orderBy("id")
    return distinct.toArrow()["id"].combine_chunks().cast(pa.string())
