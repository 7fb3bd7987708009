"""Published numbers against the truth of simulated cities, at default settings."""

import numpy as np
import pandas as pd
import pytest
from cities import at, build, place
from truth import Truth

import citytide
from citytide.jobs.simulation import simulate
from citytide.planning.plan import needs
from citytide.storage.store import Store
from citytide.training.fusion.change import find_changes
from citytide.training.fusion.evidence import read_evidence

TABLES = ("trips", "population", "region_weeks")


def mapped(spark, folder, *targets, users=4000, days=14, **options):
    citytide.run(simulate(spark, folder, users, days, 31, taxis=0, **options), *(targets or TABLES))
    return Truth(folder)


@pytest.fixture(scope="module")
def truth(spark, tmp_path_factory):
    return mapped(spark, tmp_path_factory.mktemp("city"), users=6000, side_km=7.7, start="2019-03-25")


def test_stays_homes_and_workplaces(truth):
    scores = truth.stay_scores()
    assert scores["f1"] > 0.895 and scores["metres"] < 115
    assert truth.anchors_right("home") > 0.95 and truth.anchors_right("work") > 0.9


def test_machines_and_outages(truth):
    (machines, people), (named, wrongly) = truth.machines(), truth.outages()
    assert machines > 0.95 and people < 0.005
    assert named > 0.85 and wrongly <= 3


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"speed": 0.6, "side_km": 14},
        {"interval_minutes": 60},
        {"feed": "clockwork", "speed": 1.7},
        {"feed": "clockwork", "interval_minutes": 3, "users": 1500},
        {"feed": "clockwork", "interval_minutes": 205, "users": 20_000},
    ],
    ids=str,
)
def test_travel_times_and_presence(spark, tmp_path, options):
    truth = mapped(spark, tmp_path, days=7, **options)
    (minutes, true_minutes), (within, true_within) = truth.travel()
    assert minutes == pytest.approx(true_minutes, rel=0.1) and within == pytest.approx(true_within, abs=0.05)
    np.testing.assert_allclose(truth.presence(), 1, atol=0.1)


@pytest.mark.parametrize("options", [{}, {"id_change_hour": 80}, {"id_days": 1}, {"id_staggered": True}], ids=str)
def test_residents_however_ids_change(spark, tmp_path, options):
    assert mapped(spark, tmp_path, "population", **options).population()[0] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("change_day", [None, 14])
def test_an_outage_is_no_change_and_hides_none(spark, tmp_path, change_day):
    outage = {"outage_days": (19, 20, 26, 27), "outage_share": 1 / 6, "renumber_day": 23, "renumbered_share": 0.39}
    config = citytide.load_config(simulate(spark, tmp_path, 6000, 28, 31, taxis=0, change_day=change_day, **outage))
    store = Store(citytide.run(config, *needs(config, "fusion")))
    changed = find_changes(store, read_evidence(config, store), config.change).rows["changed"]
    assert 0.1 < changed.mean() < 0.4 if change_day else not changed.any()
    assert Truth(tmp_path).outages()[0] > 0.9


def test_parcels_with_roads(spark, tmp_path):
    output = mapped(spark, tmp_path, "fusion", "quality", "report", days=7, regions="parcels").output
    homes = citytide.read(output, "anchors").dropna(subset="home_lon")
    inside = homes[
        (homes["home_lon"] - 116.4).abs().lt(2500 / 85_518) & (homes["home_lat"] - 39.9).abs().lt(2500 / 111_033)
    ]
    assert inside["home_region"].notna().all() and len(inside) > 0.9 * len(homes)
    zones = citytide.read(output, "fusion_zones")
    assert zones["regions"].sum() > 8 * len(zones)
    assert f"{homes['home_region'].isna().mean():.0%} of homes" in (output / "report.html").read_text()


def test_the_feed_has_the_counts_and_gaps_of_a_real_one(truth):
    """Those of a public day of signalling from Shenyang."""
    records = pd.read_parquet(next((truth.folder / "signalling").glob("2019-03-26*")))
    records = records[records["user"].isin(pd.read_parquet(truth.folder / "truth" / "people")["user"])]
    gaps = records.groupby("user")["time"].diff().dt.total_seconds().dropna() / 60
    by_hour, towers = records["time"].dt.hour.value_counts(), records.groupby("user")["tower"]
    found = [*records.groupby("user").size().quantile([0.1, 0.9]), *gaps.quantile([0.5, 0.9, 0.99])]
    found += [gaps[gaps > 60].sum() / gaps.sum(), gaps[gaps > 240].sum() / gaps.sum(), by_hour.min() / by_hour.max()]
    found.append(((towers.shift(2) == records["tower"]) & (towers.shift() != records["tower"])).mean())
    assert found == pytest.approx([26, 152, 4.5, 28, 139, 0.39, 0.12, 0.3, 0.05], rel=0.25)


def test_commuters_whose_towers_are_out_change_no_other_place(spark, tmp_path):
    """Their silences are filled at the end that is heard, which may lie far from the outage."""
    random, people = np.random.default_rng(5), 1000
    user, hour = np.arange(people).repeat(1000), random.uniform(0, 28 * 24, people * 1000)
    day, at_work = hour // 24, (hour % 24 > random.normal(8.5, 0.4, len(hour))) & (hour % 24 < 17.5)
    tower = random.integers(0, 64, (people, 2))[user, 1 * (at_work & (day % 7 < 5))]
    rows = pd.DataFrame({"user": user, "time": at(0) + pd.to_timedelta(hour.round(2), "h"), "tower": tower})
    lon, lat = place(np.arange(64) % 8 * 1200, np.arange(64) // 8 * 1200)
    towers = pd.DataFrame({"tower": range(64), "lon": lon, "lat": lat})
    is_out = (tower % 8 < 4) & (tower < 32) & np.isin(day, [16, 17, 23, 24])
    output = build(tmp_path, "fusion", settings={"regions": {"grid_m": 1000}}, signalling=rows[~is_out], towers=towers)
    changed = citytide.read(output, "fusion_change")["changed"]
    assert len(changed) > 50 and not changed.any()
