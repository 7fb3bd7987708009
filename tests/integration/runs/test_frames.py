"""DataFrames and catalog tables give the tables that files give."""

import numpy as np
import pandas as pd
import pytest
from cities import configure, dwell, records

import citytide
from citytide.jobs import frames

TRACES = {
    user: [
        record
        for day in range(0, 72, 24)
        for record in (*dwell(day, day + 8, 0), *dwell(day + 9, day + 17, east), *dwell(day + 18, day + 23.5, 0))
    ]
    for user, east in enumerate((3000, 3000, 7000))
}


@pytest.fixture(scope="module")
def config(spark, tmp_path_factory):
    config = configure(tmp_path_factory.mktemp("frames"), signalling=records(TRACES))
    citytide.run(config, "region_weeks", "flows", "regions")
    return config


def assert_same(found, config, table, key):
    expected = citytide.read(config["output"], table)
    assert len(expected) > 2
    pd.testing.assert_frame_equal(
        *(rows.sort_values(key, ignore_index=True) for rows in (found, expected)), check_dtype=False
    )


def test_the_dataframe_functions_equal_the_committed_tables(spark, config):
    stays = frames.stays(spark.read.parquet(str(config["inputs"]["signalling"])), config).cache()
    anchors, trips = frames.anchors(stays, config).cache(), frames.trips(stays, config).cache()
    assert_same(stays.toArrow().to_pandas(), config, "stays", ["user", "start"])
    assert_same(anchors.toArrow().to_pandas(), config, "anchors", ["user"])
    assert_same(trips.toArrow().to_pandas(), config, "trips", ["user", "start"])
    assert_same(frames.flows(trips, config).toArrow().to_pandas(), config, "flows", ["region", "date", "hour"])
    weeks = frames.region_weeks(stays, anchors, config).toArrow().sort_by("region")
    np.testing.assert_array_equal(
        weeks["x"].to_pylist(), np.stack(citytide.read(config["output"], "region_weeks")["x"])
    )
    regions = frames.regions(stays, config).toArrow()
    assert regions["geometry"].to_pylist() == citytide.read(config["output"], "regions").geometry.to_wkb().tolist()


def test_a_catalog_table_is_an_input(spark, config, tmp_path, monkeypatch):
    monkeypatch.setenv("CITYTIDE_KEY", (config["output"] / "private" / ".key").read_text())
    spark.read.parquet(str(config["inputs"]["signalling"])).withColumnRenamed("user", "IMSI").createTempView("calls")
    output = citytide.run(configure(tmp_path, signalling={"table": "calls"}), "stays")
    assert_same(citytide.read(output, "stays"), config, "stays", ["user", "start"])


def test_spark_opens_the_tables_as_they_lie(spark, config):
    stays = spark.read.parquet(str(config["output"] / "private" / "stays"))
    assert (stays.count(), dict(stays.dtypes)["start"], dict(stays.dtypes)["day"]) == (21, "timestamp", "date")
