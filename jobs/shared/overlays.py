"""Shapes on their way to Sedona."""

import pyarrow as pa
from geopandas import GeoDataFrame
from pyspark.sql import DataFrame, SparkSession


def shapes_frame(spark: SparkSession, shapes: GeoDataFrame, *names: str, numbers: tuple[str, ...] = ()) -> DataFrame:
    """These columns as text, the `numbers`, and `geometry` as WKB."""
    columns = {name: pa.array(shapes[name], pa.string()) for name in names}
    columns |= {name: pa.array(shapes[name], pa.float64()) for name in numbers}
    return spark.createDataFrame(pa.table(columns | {"geometry": pa.array(shapes.geometry.to_wkb(), pa.binary())}))
