"""Each table as a user would otherwise write it, in Spark SQL or GeoPandas, from the tables before it.

python benchmarks/peer_tables.py CITY_FOLDER OUTPUT prints the seconds of each, in one warm session. These do less than
citytide's jobs: no cleaning, outages, holidays, radii or learnt prior, and the whole data is one period.
"""

import os
import sys
import time
from pathlib import Path

import geopandas
import pandas as pd
from pyspark.sql import SparkSession

from citytide.jobs.simulation.frame import TIMEZONE

_KM = """111.2 * sqrt(pow((origin_lon - destination_lon) * cos(radians(origin_lat)), 2)
    + pow(origin_lat - destination_lat, 2))"""
_PHONES = "(SELECT * FROM trips WHERE source = 'signalling')"
_ENDS = f"""(SELECT user, origin region, start time, 0 arrives, origin_lon lon, origin_lat lat FROM {_PHONES}
    UNION ALL SELECT user, destination, end, 1, destination_lon, destination_lat FROM {_PHONES})"""
_MEASURED = f"""(SELECT *, {_KM} km, weekday(start) > 4 weekend, hour(start) DIV 3 period,
    unix_seconds(lead(start) OVER (PARTITION BY user ORDER BY start)) - unix_seconds(end) dwell FROM {_PHONES})"""

QUERIES = {
    "trips": [
        """SELECT user, end start, lead(start) OVER w end, region origin, lead(region) OVER w
        destination, lon origin_lon,
        lat origin_lat, lead(lon) OVER w destination_lon, lead(lat) OVER w destination_lat
        FROM stays WINDOW w AS (PARTITION BY user ORDER BY stays.start)""",
        """SELECT *, lead(time) OVER w end, lead(lon) OVER w destination_lon, lead(lat) OVER w destination_lat
        FROM (SELECT *, lag(occupied) OVER w before FROM taxis WINDOW w AS (PARTITION BY vehicle ORDER BY time))
        WHERE occupied != before WINDOW w AS (PARTITION BY vehicle ORDER BY time)""",
    ],
    "flows": [
        f"SELECT region, date(time) date, hour(time) hour, sum(arrives) a, sum(1 - arrives) d FROM {_ENDS} GROUP BY ALL"
    ],
    "support": [f"SELECT region, count(DISTINCT user) people, count(*) events FROM {_ENDS} GROUP BY ALL"],
    "transfers": [
        """SELECT hour(end) hour, destination origin, next, count(*) n FROM (SELECT *,
        lead(origin) OVER (PARTITION BY user ORDER BY start) next FROM trips WHERE source = 'taxis') GROUP BY ALL"""
    ],
    "visits": [
        f"""SELECT /*+ BROADCAST(near) */ region, weekday(time) * 24 + hour(time) hour, category, sum(share) visits
        FROM {_ENDS} JOIN (SELECT x, y, category, count(*) / sum(count(*)) OVER (PARTITION BY x, y) share FROM
        (SELECT floor(lon * 500) + dx x, floor(lat * 500) + dy y, split(category, ';')[0] category FROM pois
        LATERAL VIEW explode(array(-1, 0, 1)) AS dx LATERAL VIEW explode(array(-1, 0, 1)) AS dy) GROUP BY
        x, y, category) near
        ON floor(lon * 500) = x AND floor(lat * 500) = y GROUP BY ALL"""
    ],
    "od": [
        f"""SELECT weekend, origin, destination, count(*) n, count(DISTINCT user) people, avg(km) km, avg(dwell) dwell,
        avg(unix_seconds(end) - unix_seconds(start)) seconds, {
            ", ".join(f"count_if(period = {n}) p{n}" for n in range(8))
        }
        FROM {_MEASURED} GROUP BY ALL"""
    ],
    "profiles": [
        f"""SELECT origin, destination, weekend, period, floor(log2(km)) km, floor(log2(dwell)) dwell, count(*) n
        FROM {_MEASURED} GROUP BY GROUPING SETS ((origin, weekend, period, floor(log2(km))),
        (destination, weekend, period, floor(log2(km))), (destination, floor(log2(dwell))), (origin,
        destination, weekend, period))""",
        f"""WITH seen AS (SELECT DISTINCT user, destination FROM {_PHONES})
        SELECT a.destination here, b.destination there, count(*) n FROM seen a JOIN seen b USING (user) GROUP BY ALL""",
    ],
    "region_weeks": [
        """SELECT region, slot, count(*) present, count_if(region = home_region) residents,
        count_if(region = work_region) workers,
        count_if(local AND long) long_local, count_if(local AND NOT long) brief_local, count_if(long AND
        NOT local) long_visiting
        FROM (SELECT DISTINCT user, region, long, slot FROM (SELECT *, sum(unix_seconds(end) - unix_seconds(start))
        OVER (PARTITION BY user, region, weekofyear(start)) >= 7200 long FROM stays)
        LATERAL VIEW explode(sequence(unix_seconds(start) DIV 1800, unix_seconds(end) DIV 1800)) AS slot)
        JOIN anchors USING (user) GROUP BY ALL"""
    ],
}


def labels(city, regions):
    regions = regions.to_crs(32650)
    pieces = regions.assign(whole=regions.area).overlay(geopandas.read_file(city / "labels.geojson").to_crs(32650))
    shares = (pieces.area / pieces["whole"]).groupby([pieces["region"], pieces["label"]]).sum()
    return shares[shares > 0.5].reset_index(name="share")


def pois(city, regions):
    rows = pd.read_csv(city / "pois.csv")
    points = geopandas.GeoDataFrame(rows, geometry=geopandas.points_from_xy(rows["lon"], rows["lat"]), crs=4326)
    return points.sjoin(regions).value_counts(["region", "category"]).reset_index()


def main():
    city, output = map(Path, sys.argv[1:3])
    settings = {"driver.memory": "4g", "sql.session.timeZone": TIMEZONE, "sql.shuffle.partitions": 4 * os.cpu_count()}
    spark = SparkSession.builder.config(map={f"spark.{name}": value for name, value in settings.items()}).getOrCreate()
    for name in ("stays", "anchors", "trips"):
        spark.read.parquet(str(output / "private" / name)).createTempView(name)
    spark.read.parquet(str(city / "taxis")).createTempView("taxis")
    spark.read.csv(str(city / "pois.csv"), header=True, inferSchema=True).createTempView("pois")
    spark.sql("SELECT region, count(*) FROM stays GROUP BY ALL").write.parquet(str(output / "peer" / "warming"))
    for table, queries in QUERIES.items():
        started = time.perf_counter()
        for number, query in enumerate(queries):
            spark.sql(query).write.parquet(str(output / "peer" / f"{table}-{number}"))
        print(f"peer {table} {time.perf_counter() - started:.2f}", flush=True)
    for job in (labels, pois):
        started = time.perf_counter()
        job(city, geopandas.read_parquet(output / "features" / "regions")).to_parquet(output / "peer" / job.__name__)
        print(f"peer {job.__name__} {time.perf_counter() - started:.2f}", flush=True)


if __name__ == "__main__":
    main()
