import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

from citytide.conf.errors import CitytideError
from citytide.conf.load import load_config
from citytide.jobs.simulation import records, simulate
from citytide.jobs.simulation.city import lay_out
from citytide.jobs.simulation.options import Simulation
from citytide.udfs.simulation import lives, streams, taxis
from citytide.udfs.simulation.places import DAY, ERRAND, SHOP, choose

USERS = 2000
MONDAY = pd.Timestamp("2019-03-04", tz="Asia/Shanghai")


def metres(frame, prefix=""):
    return frame[[f"{prefix}lon", f"{prefix}lat"]].to_numpy() * [85_400, 111_100]


def apart(a, b):
    return np.hypot(*(a - b).T)


def ordered(frame):
    return frame.sort_values(list(frame.columns), ignore_index=True)


def in_districts(points, city):
    points = gpd.GeoDataFrame(points, geometry=gpd.points_from_xy(points.lon, points.lat), crs=4326)
    return points.sjoin(gpd.read_parquet(city / "truth/districts.parquet"))


@pytest.fixture(scope="module")
def city(spark, tmp_path_factory):
    return simulate(spark, tmp_path_factory.mktemp("city"), USERS, 7, seed=3, feed="clockwork").parent


@pytest.fixture(scope="module")
def stays(city):
    return pd.read_parquet(city / "truth/stays").merge(pd.read_parquet(city / "truth/people"), on="user")


@pytest.fixture(scope="module")
def signalling(city):
    return pd.read_parquet(city / "signalling").merge(pd.read_csv(city / "towers.csv"), on="tower", how="left")


@pytest.fixture(scope="module")
def town():
    return lay_out(Simulation(users=USERS, days=14, seed=5, change_day=7, feed="clockwork"))


def test_the_configuration_loads_and_names_every_input(city):
    config = load_config(city / "CITY.yaml")
    paths = {name: source.path for name, source in config.inputs if source}
    assert set(paths) == {"signalling", "towers", "taxis", "pois", "stops", "labels"}
    assert set(paths.values()) < set(map(str, city.resolve().iterdir()))
    assert (config.timezone, config.regions.grid_m) == ("Asia/Shanghai", 250)


def test_files_are_local_days_in_time_order_with_users_interleaved(city):
    files = sorted((city / "signalling").iterdir())
    assert [path.name[:10] for path in files] == [f"2019-03-{day:02}" for day in range(4, 11)]
    for path in files:
        day = pd.read_parquet(path)
        assert day.time.is_monotonic_increasing
        assert set(day.time.dt.day) == {int(path.name[8:10])}
        assert day.user[:1000].nunique() > 950
    assert day.user.str.fullmatch("[0-9a-f]{32}").all()


def test_records_follow_the_true_stays_with_the_stated_noise(signalling, stays):
    assert signalling.lon.notna().all()
    assert signalling.duplicated().mean() == pytest.approx(0.01, abs=0.002)
    gaps = signalling.groupby("user").time.diff().dt.total_seconds()
    assert gaps.median() == pytest.approx(1800, abs=30)
    assert 0.1 < signalling.user[gaps.between(5 * 3600, 10 * 3600)].nunique() / USERS < 0.2

    seen = pd.merge_asof(
        signalling, stays.sort_values("start"), left_on="time", right_on="start", by="user", suffixes=("", "_true")
    )
    resting = seen[seen.time <= seen.end]
    assert 0.02 < 1 - len(resting) / len(seen) < 0.06
    error = apart(metres(resting), metres(resting[["lon_true", "lat_true"]].set_axis(["lon", "lat"], axis=1)))
    assert 150 < np.median(error) < 300
    assert 0.005 < (error > 1500).mean() < 0.01
    per_tower = resting.groupby(["user", "lon_true", "tower"]).size()
    assert 0.10 < 1 - per_tower.groupby(level=[0, 1]).max().sum() / len(resting) < 0.15


def test_lives_are_consistent_with_who_people_are(stays):
    assert (stays.end > stays.start).all()
    travel = (stays.start - stays.groupby("user").end.shift()).dt.total_seconds().dropna()
    assert travel.min() > 120
    assert 600 < travel.median() < 1800
    for purpose in ("home", "work"):
        there = stays[stays.purpose == purpose]
        assert apart(metres(there), metres(there, f"{purpose}_")).max() == 0
    work = stays[(stays.purpose == "work") & (stays.start > MONDAY)]
    assert set(work.kind) == {"commuter", "part_time", "night_shift"}
    assert work.start.dt.hour[work.kind == "night_shift"].between(18, 23).all()
    assert work.start.dt.hour[work.kind == "commuter"].median() == 8
    assert set(work.start.dt.day_of_week[work.workdays == 1]) == {4}
    visits = stays[stays.kind == "visitor"]
    assert set(visits.purpose) == {"other"}
    assert visits.groupby("user").start.agg(lambda start: start.dt.day.nunique()).median() <= 3


def test_the_plan_pois_and_activity_agree_with_the_districts(city, stays):
    districts = gpd.read_parquet(city / "truth/districts.parquet")
    plan = gpd.read_file(city / "labels.geojson")
    assert plan.label.tolist() == districts.dominant[districts.dominant_share >= 0.7].tolist()
    assert set(plan.label) == {"residential", "work", "other"}
    assert set(districts.activity) == {"balanced", "residential", "employment", "night life"}

    located = in_districts(stays[["lon", "lat", "purpose"]], city)
    assert len(located) == len(stays)
    usual = located.groupby("label").purpose.agg(lambda purpose: purpose.mode()[0])
    assert usual.to_dict() == {"residential": "home", "work": "work", "other": "other"}
    pois = in_districts(pd.read_csv(city / "pois.csv"), city)
    usual = pois.category.str.partition(";")[0].groupby(pois.kind).agg(lambda theme: theme.mode()[0])
    assert usual[["night life", "office", "shopping"]].tolist() == ["nightlife", "business", "shopping"]


def test_taxis_carry_true_journeys_and_never_jump(city, stays):
    fixes = pd.read_parquet(city / "taxis").sort_values(["vehicle", "time"], ignore_index=True)
    same = fixes.vehicle == fixes.vehicle.shift()
    assert apart(metres(fixes), metres(fixes.shift()))[same].max() < 800
    assert 0.2 < fixes.occupied.mean() < 0.6
    pickups = fixes[same & (fixes.occupied.diff() == 1)]

    def in_space_and_time(frame, time):
        return np.column_stack([metres(frame), 100 * (frame[time] - MONDAY).dt.total_seconds()])

    assert KDTree(in_space_and_time(stays, "end")).query(in_space_and_time(pickups, "time"))[0].max() < 45


def test_fewer_days_in_more_tasks_and_files_give_the_same_records(spark, city, signalling, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "RECORDS_PER_TASK", 48 * 700)
    simulate(spark, tmp_path, USERS, 2, seed=3, feed="clockwork", position="lonlat", truth=False)
    assert len(list((tmp_path / "signalling").iterdir())) == 6
    assert not (tmp_path / "truth").exists()
    start = signalling[signalling.time < MONDAY + pd.Timedelta(days=2)].drop(columns="tower")
    pd.testing.assert_frame_equal(ordered(pd.read_parquet(tmp_path / "signalling")), ordered(start))
    name = "taxis/2019-03-05.parquet"
    assert (tmp_path / name).read_bytes() == (city / name).read_bytes()


def test_a_day_cut_into_files_and_row_groups_loses_nothing(town, tmp_path, monkeypatch):
    task = records.tasks(tmp_path / "whole", Simulation(users=200, days=1, seed=5, feed="clockwork"))[0]
    task(town.places, town.towers)
    monkeypatch.setattr(records, "RECORDS_PER_FILE", 3000)
    monkeypatch.setattr(records, "RECORDS_PER_GROUP", 700)
    records.tasks(tmp_path / "cut", Simulation(users=200, days=1, seed=5, feed="clockwork"))[0](
        town.places, town.towers
    )
    assert len(list((tmp_path / "cut/signalling").iterdir())) == 3
    pd.testing.assert_frame_equal(*(pd.read_parquet(tmp_path / name / "signalling") for name in ("whole", "cut")))


def test_only_its_own_files_are_replaced(spark, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(CitytideError, match="did not write"):
        simulate(spark, tmp_path, 20, 1, seed=0)
    with pytest.raises(CitytideError, match="did you mean 'drift'"):
        simulate(spark, tmp_path / "city", 20, 1, seed=0, drifts=0)

    folder = simulate(spark, tmp_path / "city", 20, 2, seed=0, taxis=0, truth=False).parent
    before = set(pd.read_parquet(folder / "signalling").user)
    (folder / "signalling/_notes.txt").write_text("mine")
    simulate(spark, folder, 20, 1, seed=1, taxis=0, truth=False)
    after = pd.read_parquet(folder / "signalling")
    assert set(after.time.dt.day) == {4}
    assert before.isdisjoint(after.user)
    assert (folder / "signalling/_notes.txt").read_text() == "mine"


def test_a_day_simulated_alone_is_that_day_of_the_whole_life(town):
    def on_day(stays, day):
        stays = stays.copy()
        stays[:, :2] = stays[:, :2].clip(day * DAY, (day + 1) * DAY)
        return stays[(stays[:, 0] < stays[:, 1]) & (stays[:, lives.PURPOSE] != lives.OUT_OF_TOWN)].tolist()

    people, whole = lives.true_stays(town.places, 0, 600, 14)
    diary, stream = lives.new_diary(1), streams.new_stream()
    for person in range(600):
        life = whole[people == person]
        for day in range(14):
            alone = diary[: lives.live(town.places, diary, stream, person, day, 1)]
            assert on_day(alone, day) == on_day(life, day), (person, day)


def test_a_planted_change_moves_only_the_changed_districts(town):
    still = town.places._replace(change_day=99)
    where = KDTree(town.centres)
    homes = []
    for places in (still, town.places):
        stays = lives.true_stays(places, 0, USERS, 14)[1]
        stays = stays[(stays[:, lives.PURPOSE] == lives.HOME) & (stays[:, lives.END] == 14 * DAY)]
        homes.append(np.bincount(where.query(stays[:, [lives.X, lives.Y]])[1], minlength=len(town.kind)))
    changed = town.successor != np.arange(len(town.kind))
    assert changed.sum() == 4
    assert np.abs(homes[1] - homes[0])[changed].min() > 25
    assert np.abs(homes[1] - homes[0][town.successor]).max() <= 5  # a few are still out at midnight


def test_destinations_are_drawn_by_their_odds(town):
    places, stream = town.places, streams.new_stream()
    streams.restart(stream, 1, 2, 3, 4)
    chosen = np.array([choose(places, stream, ERRAND, 0) for _ in range(20_000)])
    assert set(places.use[chosen]) == {SHOP}
    odds = np.diff(places.district_odds[ERRAND, places.district[0]], prepend=0)
    assert np.bincount(places.district[chosen], minlength=len(odds)) / len(chosen) == pytest.approx(odds, abs=0.01)


def test_the_nearest_taxi_that_can_come_in_time_takes_the_fare():
    depots = np.array([[0.0, 0.0], [7000.0, 0.0]])
    journeys = np.array(
        [
            [1000, 100, 0, 2000, 3000, 0],  # the first taxi is next door
            [1100, 0, 0, 1500, 0, 2000],  # it is busy, and the second needs 1,120 s
            [1200, 0, 0, 1600, 0, 2000],  # now the second makes it
            [5000, 2900, 0, 6000, 0, 0],  # both are free; the first ended at 3000, 0
            [86000, 0, 0, 86350, 0, 9000],  # too late to be back for the handover
        ],
        float,
    )
    assert taxis._dispatch(journeys, depots, 0.0).tolist() == [0, -1, 1, 0, -1]
