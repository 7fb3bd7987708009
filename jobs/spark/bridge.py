"""Between Spark DataFrames and the RDDs of Arrow tables that the jobs work on."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyspark import RDD, TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema


def map_batches(frame: DataFrame, task: Callable[[int, Iterator[pa.RecordBatch]], Iterable[Any]]) -> RDD:
    """An RDD of whatever `task(partition, batches)` yields."""

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        context = TaskContext.get()
        for item in task(context.partitionId() if context else 0, iter(batches)):
            yield pa.record_batch({"item": [pickle.dumps(item, protocol=5)]})

    return frame.mapInArrow(run, "item binary").rdd.map(lambda row: pickle.loads(row[0]))


def to_tables(frame: DataFrame) -> RDD:
    """One Arrow table for each partition that has rows."""
    return map_batches(frame, lambda _, batches: [pa.Table.from_batches(rows)] if (rows := list(batches)) else [])


def to_frame(spark: SparkSession, tables: RDD, schema: pa.Schema) -> DataFrame:
    spark_schema = from_arrow_schema(schema)
    wanted = to_arrow_schema(spark_schema, timezone="UTC")

    def unpack(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for item in batch[0].to_pylist():
                yield from pickle.loads(item).select(wanted.names).cast(wanted).to_batches()

    packed = spark.createDataFrame(tables.map(lambda table: (pickle.dumps(table),)), "item binary")
    return packed.mapInArrow(unpack, spark_schema)
