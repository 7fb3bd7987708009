"""A city whose raw files come and go day by day, and records to fill it with."""

import shutil

import numpy as np
import pandas as pd
import yaml
from cities import ZONE, at, dwell, place, records

import citytide

TABLES = ("stays", "anchors", "trips", "regions", "region_weeks", "quality")
DAYS = 10


def erratic(seed=0, users=60):
    """Stays from minutes to days, at any hour, with ping-pong, drift, duplicates and silences."""
    random, traces = np.random.default_rng(seed), {"parked": dwell(1, 24 * DAYS - 1, 0)}
    for user in range(users):
        hour, trace = 24 * random.integers(3) * (user % 2) + random.random(), []
        while hour < 24 * DAYS:
            east, until = random.choice([0, 400, 900, 1700, 6000]), hour + random.choice([0.3, 1, 3, 11, 30, 90])
            while hour < min(until, 24 * DAYS):
                trace += [(hour, east + random.choice([0, 700, 9000], p=[0.8, 0.17, 0.03]), 0)] * random.choice(
                    [1, 1, 2]
                )
                hour += random.choice([0.1, 0.5, 1, 5, 11, 30], p=[0.3, 0.5, 0.15, 0.03, 0.015, 0.005])
        traces[f"u{user}"] = trace
    return records(traces)


class City:
    def __init__(self, folder, rows, name="signalling", time="time"):
        self.folder, self.rows, self.raw = folder, rows, folder / "raw"
        self.day = (rows[time] - at(0)).dt.days
        self.raw.mkdir()
        self.settings = {"timezone": ZONE, "holidays": False, "quality": {"check_rhythm": False}}
        self.settings |= {"anchors": {"period_days": 4}, "inputs": {name: str(self.raw)}}
        self.yaml, self.output = folder / "CITY.yaml", folder / "out"
        self.yaml.write_text(yaml.dump(self.settings))

    def add(self, *days, among=True, name=""):
        for day in days:
            self.rows[(self.day == day) & among].to_parquet(self.raw / f"{day}{name}.parquet")

    def delete(self, *days):
        for day in days:
            (self.raw / f"{day}.parquet").unlink()

    def run(self, *tables, **options):
        return citytide.run(self.yaml, *(tables or TABLES), **options)

    def assert_as_fresh(self, among=True, tables=TABLES, overrides=()):
        shutil.rmtree(self.folder / "fresh", ignore_errors=True)
        self.rows[self.day.notna() & among].to_parquet(self.folder / "all.parquet")
        inputs = dict.fromkeys(self.settings["inputs"], str(self.folder / "all.parquet"))
        settings = self.settings | {"output": self.folder / "fresh", "inputs": inputs}
        fresh = citytide.run(settings, *tables, overrides=overrides)
        for table in tables:
            pd.testing.assert_frame_equal(
                ordered(self.output, table), ordered(fresh, table), check_exact=True, obj=table
            )


def ordered(output, table):
    rows = pd.DataFrame(citytide.read(output, table)).drop(columns="geometry", errors="ignore")
    rows = rows.assign(**{name: rows[name].map(np.ndarray.tobytes) for name in {"x", "covered", "records"} & set(rows)})
    return rows.sort_values(list(rows), ignore_index=True)


def taxis():
    random, size = np.random.default_rng(0), 4 * 24 * 12
    traces = {taxi: [(i / 12, random.uniform(0, 900), 0) for i in range(size)] for taxi in "ab"}
    rows = records(traces).rename(columns={"user": "vehicle"})
    return rows.assign(occupied=np.cumsum(random.random(2 * size) < 0.1) % 2)


def given_trips():
    start = at(0) + pd.to_timedelta(np.random.default_rng(0).integers(4 * 86_400, size=300), "s")
    rows = pd.DataFrame({"user": np.arange(300) % 7, "start": start, "end": start + pd.Timedelta(hours=3)})
    rows["origin_lon"], rows["origin_lat"] = place(np.arange(300) * 10)
    rows["destination_lon"], rows["destination_lat"] = place(0)
    return rows


def given_flows():
    hour = np.arange(96)
    regions = [f"50N_{1700 + value // 30}_17600" for value in hour]
    return pd.DataFrame({"region": regions, "time": map(at, hour), "arrivals": hour + 1, "departures": 2})
