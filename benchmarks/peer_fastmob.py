"""fastmob in its fastest set-up (Polars, ids as categorical codes): records to stays, homes and workplaces.

python benchmarks/peer_fastmob.py RECORDS_FOLDER OUTPUT_FOLDER
"""

import sys
from pathlib import Path

import polars as pl
from fastmob.measures.individual.home_location import home_location
from fastmob.measures.individual.work_location import work_location
from fastmob.preprocessing import stay_locations

COLUMNS = {"datetime_col": "time", "lat_col": "lat", "lng_col": "lon", "uid_col": "user"}


def read(folder):
    """Times stay as they are stored: converting their zone would only slow the peer down."""
    if any(folder.glob("*.csv")):
        time = pl.col("time").str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="ms")
        records = pl.scan_csv(folder / "*.csv")
    else:
        time = pl.col("time").to_physical().cast(pl.Datetime("us"))
        records = pl.scan_parquet(folder / "*.parquet")
    schema = records.collect_schema()
    if "tower" in schema:
        towers = pl.scan_csv(folder.parent / "towers.csv", schema_overrides={"tower": schema["tower"]})
        records = records.join(towers, "tower", maintain_order="left").drop("tower")
    user = pl.col("user") if schema["user"].is_integer() else pl.col("user").cast(pl.Categorical).to_physical()
    return records.with_columns(time, user).collect(engine="streaming")


if __name__ == "__main__":
    folder, output = map(Path, sys.argv[1:3])
    output.mkdir(parents=True, exist_ok=True)
    stays = stay_locations(read(folder), minutes_for_a_stop=30, spatial_radius_km=0.5, **COLUMNS)
    stays.write_parquet(output / "stays.parquet")
    home_location(stays, **COLUMNS).write_parquet(output / "homes.parquet")
    work_location(stays, **COLUMNS).write_parquet(output / "workplaces.parquet")
    print(f"{len(stays):,} stays")
