"""People planted anywhere in or around a simulated town, add no row and no curve that is mostly theirs."""

import json

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from cities import ZONE, at, dwell
from published import curves_of, report_data

import citytide
from citytide.jobs.simulation import simulate

DAYS, LEAST = 14, 15
QUICK = [
    "scoring.folds=2",
    "fusion.families=[linear]",
    "ufai.max_epochs=2",
    "tp2e.max_epochs=4",
    "attstfn.baselines=[]",
]
QUICK += ["embedding.epochs=2", "embedding.rounds=1", "embedding.combo_nodes=100", "quality.check_rhythm=false"]


class Town:
    """A simulated town with people added to its records, stops, POIs and plan."""

    def __init__(self, spark, folder, seed):
        self.yaml = simulate(spark, folder, 3000, DAYS, seed, position="lonlat", taxis=150, side_km=4)
        self.random, self.traces, self.person = np.random.default_rng(seed), [], {}
        plan, pois = geopandas.read_file(folder / "labels.geojson"), pd.read_csv(folder / "pois.csv")
        self.bounds, country = plan.total_bounds, []
        for number, lifetime in enumerate((24 * DAYS, 24, 7)):  # of an id, in hours
            country += [self.somewhere(far=True), self.somewhere(far=True)]
            self.plant(f"alone{number}", *country[-2:], lifetime)
            self.plant(f"townsman{number}", self.somewhere(), self.somewhere(), lifetime)
            self.plant(f"host{number}", home := self.somewhere(far=True, side=-1), self.somewhere(), lifetime)
            for guest in range(20):
                self.record(f"guest{number}-{guest}", [(home, 130, 132), (self.somewhere(), 133, 135)], 24 * DAYS)
        pd.concat(self.traces).to_parquet(folder / "signalling" / "planted.parquet")
        self.country = shapely.points(country)
        secret = pd.DataFrame(country, columns=["lon", "lat"])
        pd.concat([pois, secret.assign(category="clinic")]).to_csv(folder / "pois.csv", index=False)
        pd.concat([pd.read_csv(folder / "stops.csv")[["lon", "lat"]], secret]).to_csv(folder / "stops.csv", index=False)
        fields = geopandas.GeoDataFrame(
            {"label": "hermitage"}, range(len(country)), geometry=shapely.buffer(self.country, 0.004), crs=4326
        )
        pd.concat([plan[["label", "geometry"]], fields]).to_file(folder / "labels.geojson")
        self.output = citytide.run(self.yaml, overrides=QUICK)

    def somewhere(self, far=False, side=1):
        west, south, east, north = self.bounds
        return self.random.uniform(west, east) + far * side * self.random.uniform(0.15, 0.4), self.random.uniform(
            south, north
        )

    def plant(self, name, home, other, lifetime):
        leaves = self.random.uniform(2, 5)
        days = [
            [(home, day, day + leaves), (other, day + leaves + 0.5, day + 12), (home, day + 13, day + 23.5)]
            for day in range(0, 24 * DAYS, 24)
        ]
        self.record(name, [stay for day in days for stay in day], lifetime)

    def record(self, name, stays, lifetime):
        rows = [
            (f"{name}/{hour // lifetime:.0f}", at(hour), *where)
            for where, *hours in stays
            for hour, *_ in dwell(*hours, 0, every=0.25)
        ]
        self.traces.append(pd.DataFrame(rows, columns=["user", "time", "lon", "lat"]))
        self.person |= dict.fromkeys(self.traces[-1]["user"], name)

    def trip_ends(self):
        """With who really made them."""
        trips = citytide.read(self.output, "trips").query("source == 'signalling'")
        people = dict(zip(citytide.pseudonyms(self.output, self.person), self.person.values(), strict=True))
        who = trips["user"].map(people).fillna(trips["user"].astype(str))
        sides = (
            (trips[place], trips[time].dt.tz_convert(ZONE).dt)
            for place, time in (("origin", "start"), ("destination", "end"))
        )
        return pd.concat(
            pd.DataFrame({"who": who, "region": place, "day": time.day_of_week, "hour": time.hour})
            for place, time in sides
        )


@pytest.fixture(scope="module", params=[31, 32])
def town(request, spark, tmp_path_factory):
    return Town(spark, tmp_path_factory.mktemp("town"), request.param)


def assert_backed(ends, what):
    made = ends["who"].value_counts()
    assert len(made) >= LEAST and made.max() <= made.sum() / 2, what


def runs_in(values):
    """The hours of each run of one value."""
    shown = pd.Series(values).dropna()
    return [list(own.index) for _, own in shown.groupby(((shown.diff() != 0) | (shown.index.diff() != 1)).cumsum())]


def test_nothing_published_names_or_reaches_a_lone_persons_places(town, tmp_path):
    names = {"clinic", "hermitage"}
    for table in ("regions", "nodes"):
        shapes = citytide.read(town.output, table)
        theirs = shapes["region"].iloc[shapes.sindex.query(town.country, "intersects")[1]]
        assert len(theirs) >= len(town.country)  # the private side knows them
        names |= set(theirs)
    results = [path.stem for path in (town.output / "results").glob("*.parquet")]
    assert {"fusion", "ufai", "dpmm", "tp2e", "embedding", "attstfn"} < set(results)
    texts = {"the report's data": json.dumps(report_data(town.output)).encode()}
    for result in results:
        texts[result] = citytide.export(town.yaml, result, tmp_path / f"{result}.csv").read_bytes()
        if "geometry" in (rows := citytide.read(town.output, result)) and len(rows):
            assert rows.total_bounds[2] < town.bounds[2] + 0.05, result
    files = [*(town.output / "results").iterdir(), *(town.output / "mlartifacts").rglob("*")]
    files += [town.output / "report.html", town.output / "mlflow.db"]
    texts |= {path: path.read_bytes() for path in files if path.is_file()}
    weights = {path: np.load(path) for path in files if path.name == "weights.npz"}  # which are compressed
    texts |= {
        path: str([a.tolist() for a in own.values() if a.dtype.kind in "SU"]).encode() for path, own in weights.items()
    }
    assert len(weights) > 10
    assert [(where, name) for where, text in texts.items() for name in names if name.encode() in text] == []


def test_every_row_has_enough_people_behind_it(town):
    stays, taxis = citytide.read(town.output, "stays"), citytide.read(town.output, "trips").query("source == 'taxis'")
    people = dict(zip(citytide.pseudonyms(town.output, town.person), town.person.values(), strict=True))
    crowd = stays["user"].map(people).fillna(stays["user"].astype(str)).groupby(stays["region"]).nunique()
    fares = pd.concat([taxis["origin"], taxis["destination"]]).value_counts()
    for method in ("fusion", "ufai", "dpmm", "tp2e", "attstfn"):
        rows = citytide.read(town.output, method)
        behind = np.fmax(rows["region"].map(crowd), rows["region"].map(fares))
        assert len(rows) > 100 and behind.min() >= LEAST, method
        if method != "attstfn":
            assert rows["region"][rows["label"] != "unknown"].map(crowd).min() >= LEAST, method


def test_every_value_of_a_curve_has_enough_people_behind_it_and_is_mostly_nobodys(town):
    ends = town.trip_ends()
    by_region, checked = dict(list(ends.groupby("region"))), 0
    for region, curves in curves_of(town.output, "net").items():
        for days, curve in zip((range(5), (5, 6)), curves, strict=True):
            for hours in runs_in(curve):
                own, checked = by_region[region], checked + 1
                assert_backed(own[own["day"].isin(days) & own["hour"].isin(hours)], (region, days, hours))
    clusters = citytide.read(town.output, "dpmm").set_index("region")["cluster"]
    for cluster, curve in citytide.read(town.output, "dpmm_curves").groupby("cluster"):
        own = ends[(ends["region"].map(clusters) == cluster).fillna(False) & (ends["day"] < 5)]
        for hours in runs_in(curve.set_index("hour")["net_share"]):
            assert_backed(own[own["hour"].isin(hours)], (cluster, hours))
    zones = citytide.read(town.output, "tp2e").dropna(subset="zone")
    for (zone, first, end), rows in zones.groupby(["zone", "from_hour", "to_hour"]):
        assert_backed(ends[ends["region"].isin(rows["region"]) & ends["hour"].between(first, end - 1)], (zone, first))
    assert checked > 500
