"""The same simulated records in the other forms that operators deliver."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from measure import simulated

FORMS = ("plain", "integers", "varied", "towers", "gps", "sorted", "csv")
_HEX_ID = pl.col("user").str.slice(0, 12).str.to_integer(base=16)


def records_in(form, folder, users, days):
    """The city and the folder of its records, written once."""
    if form == "towers":
        city = simulated(folder / form, users, days, position="tower")
        return city, city / "signalling"
    city = (
        simulated(folder, users // 30, days, interval_minutes=1, ping_pong=0)
        if form == "gps"
        else simulated(folder, users, days)
    )
    if form == "plain":
        return city, city / "signalling"
    if not (city / form).exists():
        (unfinished := city / "unfinished").mkdir(exist_ok=True)
        files = sorted((city / "signalling").glob("*.parquet"))
        for number, path in enumerate(files):
            _write(form, _rows(form, path, number, files), unfinished / path.name)
        unfinished.rename(city / form)
    return city, city / form


def _rows(form, path, number, files):
    if form == "sorted":
        own = pl.col("user").str.slice(0, 2).str.to_integer(base=16) * len(files) // 256 == number
        return pl.scan_parquet(files).filter(own).sort("user", "time").collect()
    rows = pl.read_parquet(path)
    if form == "gps":  # a fix a minute, each with its own 10 m of noise
        noise = np.random.default_rng(number).normal(0, 1e-4, (2, len(rows)))
        return rows.with_columns((pl.col("lon") + noise[0]).round(6), (pl.col("lat") + noise[1]).round(6))
    changes = {
        "integers": (460_000_000_000_000 + _HEX_ID % 10**12).alias("user"),
        "varied": pl.col("user").str.slice(0, 12 + _HEX_ID % 21),
        "csv": pl.col("time").dt.convert_time_zone("Asia/Shanghai").dt.strftime("%Y-%m-%d %H:%M:%S"),
    }
    return rows.with_columns(changes[form])


def _write(form, rows, path):
    if form == "csv":
        rows.write_csv(path.with_suffix(".csv"))
    else:  # as the simulator writes it
        table = rows.to_arrow()
        pq.write_table(
            table.cast(pa.schema(f.with_type(pa.string()) if f.type == pa.large_string() else f for f in table.schema)),
            path,
        )
