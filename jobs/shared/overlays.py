"""Shapes on their way to Sedona."""

import pyarrow as pa
from geopandas import GeoDataFrame
from pyspark.sql import DataFrame, SparkSession


def shapes_frame(spark: SparkSession, shapes: GeoDataFrame, *names: str) -> DataFrame:
    """These columns as text, and `geometry` as WKB."""
    columns = {name: pa.array(shapes[name], pa.string()) for name in names}
    return spark.createDataFrame(pa.table(columns | {"geometry": pa.array(shapes.geometry.to_wkb(), pa.binary())}))
