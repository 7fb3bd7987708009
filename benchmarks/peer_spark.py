"""Plain Spark: `repartition` by user, `sortWithinPartitions`, and citytide's own kernels through `mapInArrow`.

python benchmarks/peer_spark.py RECORDS_FOLDER OUTPUT_FOLDER
"""

import os
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
from pyspark import TaskContext
from pyspark.sql import SparkSession

from citytide.conf.settings import Config
from citytide.jobs.incremental.stored_stays import stays_table
from citytide.jobs.inputs.input_rdd import task_count
from citytide.jobs.shared.local_days import LocalDays
from citytide.jobs.shared.locating import make_locator
from citytide.jobs.simulation.frame import TIMEZONE
from citytide.jobs.tables.stays.anchors import AnchorFinder
from citytide.udfs.columns import filled, run_bounds, seconds
from citytide.udfs.mobility.stays import rules_from
from citytide.udfs.mobility.windows import find_stays
from citytide.udfs.records.blocks import pack
from citytide.udfs.records.cleaning import new_cleaning_counts
from citytide.udfs.records.pseudonyms import pseudonyms
from citytide.udfs.time.timeline import ALWAYS


def task(batches):
    rows, config = pa.Table.from_batches(batches), Config(timezone=TIMEZONE)
    user, time = pseudonyms(rows["user"].combine_chunks(), b"0" * 16), seconds(rows["time"])
    records, lon, lat = np.empty((len(rows), 5), np.uint32), filled(rows["lon"], 0), filled(rows["lat"], 0)
    pack(records, np.zeros(len(rows), np.uint8), user, time, lon, lat, np.empty(0, np.int64))
    days, locator = LocalDays(config, (int(time.min()), int(time.max()))), make_locator(config, (lon[0], lat[0]))
    timeline = days.timeline
    stays = find_stays(
        records, run_bounds(user), ALWAYS[0], 1, rules_from(config.stays), timeline, new_cleaning_counts(timeline)
    )
    tables = {"stays": stays_table(stays, locator), "anchors": AnchorFinder(days, locator).table(stays)}
    for name, table in tables.items():
        pq.write_table(table, output / f"{name}-{TaskContext.get().partitionId()}.parquet")
    yield pa.record_batch({"stays": [len(stays)]})


if __name__ == "__main__":
    folder, output = map(Path, sys.argv[1:3])
    output.mkdir(parents=True, exist_ok=True)
    spark = SparkSession.builder.config(map={"spark.driver.memory": "4g", "spark.ui.enabled": "false"}).getOrCreate()
    partitions = task_count(pyarrow.dataset.dataset(folder).count_rows(), os.cpu_count())
    by_user = spark.read.parquet(str(folder)).repartition(partitions, "user").sortWithinPartitions("user", "time")
    print(f"{sum(row.stays for row in by_user.mapInArrow(task, 'stays long').collect()):,} stays")
