"""The tensors, against cases worked out by hand and against the paper's equations written slowly."""

from collections import defaultdict
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from cities import ZONE, build, dwell, records, spans
from pyproj import Geod

import citytide
from citytide.conf.tables.records import Located
from citytide.jobs.context import Job
from citytide.jobs.incremental.stored_stays import in_order, stays_array
from citytide.jobs.shared.local_days import signalling_days
from citytide.jobs.shared.locating import make_locator
from citytide.jobs.shared.paces import read_paces
from citytide.udfs.mobility.presence import find_spells
from citytide.udfs.mobility.rules import rules_from

pytestmark = pytest.mark.usefixtures("spark")
HALF_HOUR = pd.Timedelta(minutes=30)


def tensors(output, column="x", shape=(-1, 7, 48)):
    weeks = citytide.read(output, "region_weeks")
    return {(row.region, row.week): getattr(row, column).reshape(shape) for row in weeks.itertuples()}


def slow_tensors(stays, anchors, zone):
    """Equations 6–22, with a set of people in every cell."""
    cells, seconds, slots, days = defaultdict(set), defaultdict(float), set(), defaultdict(list)
    for stay in stays.itertuples():
        tick = stay.start.floor(HALF_HOUR)
        while tick < stay.end:
            clock = tick.tz_convert(zone)
            day, overlap = clock.date(), (min(stay.end, tick + HALF_HOUR) - max(stay.start, tick)).total_seconds()
            seconds[stay.user, stay.region, day - timedelta(day.weekday())] += overlap
            slots.add((stay.user, stay.region, day, clock.hour * 2 + clock.minute // 30))
            days[stay.user, day].append((stay.lon, stay.lat, overlap))
            tick += HALF_HOUR
    by_user = {user: list(rows.sort_values("period").itertuples()) for user, rows in anchors.groupby("user")}

    def person(user, day):
        return [row for row in by_user[user] if row.period <= day][-1]

    for user, region, day, slot in slots:
        who, week = person(user, day), day - timedelta(day.weekday())
        lives, works, long = who.home_region == region, who.work_region == region, seconds[user, region, week] >= 7200
        local = who.local
        crowds = [True, lives, works, lives and works]
        crowds += [not long and local, not long and not local, long and local, long and not local]
        for channel in np.flatnonzero(crowds):
            cells[region, week, channel, day.weekday(), slot].add(user)
    sphere, edges = Geod(a=111_195 * 180 / np.pi, f=0), [100 * 1000 ** (i / 46) for i in range(47)]
    for (user, day), visits in days.items():
        if pd.notna((who := person(user, day)).home_region):
            away = [sphere.inv(lon, lat, who.home_lon, who.home_lat)[2] for lon, lat, _ in visits]
            for channel, radius in ((8, max(away)), (9, np.average(away, weights=[v[2] for v in visits]))):
                ring = sum(radius >= edge for edge in edges)
                cells[who.home_region, day - timedelta(day.weekday()), channel, day.weekday(), ring].add(user)
    x = defaultdict(lambda: np.zeros((10, 7, 48)))
    for (region, week, *cell), people in cells.items():
        x[region, week][tuple(cell)] = len(people)
    return x


def spells_of(output, settings):
    """The stays from their estimated arrivals to their departures, and the stops between."""
    job = Job.of(citytide.load_config(settings | {"output": output}))
    days, stays = signalling_days(job), stays_array(in_order(job.store.read("stays")))
    paces, edges = read_paces(job, days.timeline), np.add(days.span, [0, 1])
    spells = pd.DataFrame(find_spells(stays, paces, edges, False, rules_from(job.config.stays), days.timeline))
    locator = make_locator(job.config, job.store.metadata("stays", Located).centre)
    times = {name: pd.to_datetime(spells[name], unit="s", utc=True) for name in ("start", "end")}
    return spells.assign(**times, region=locator.locate(*spells[["lon", "lat"]].to_numpy().T.copy()).to_pylist())


def random_lives(seed, days):
    random, traces = np.random.default_rng(seed), {}
    for user in range(25):
        spots = random.integers(0, 6, (5, 2)) * 900
        hour, last, traces[user] = random.uniform(0, 24 * days * (user % 3 == 0)), 24 * days, []
        while hour < last - 1:
            length = random.choice([0.6, 1.5, 4, 9, 14])
            traces[user] += dwell(
                hour, min(hour + length, last - 1), *spots[random.choice(5, p=[0.5, 0.2, 0.1, 0.1, 0.1])], every=0.3
            )
            hour += length + random.uniform(0.2, 1)
    return traces


@pytest.mark.parametrize(
    ("seed", "zone", "monday"),
    [(0, ZONE, "2019-03-04"), (1, "America/Los_Angeles", "2019-03-04"), (2, "Europe/Berlin", "2019-10-21")],
)
def test_tensors_equal_the_equations(tmp_path, seed, zone, monday):
    rows = records(random_lives(seed, 10), zone=zone, monday=pd.Timestamp(monday))
    settings = {"timezone": zone, "regions": {"grid_m": 3000}, "anchors": {"period_days": 6}}
    output = build(tmp_path, "region_weeks", settings=settings, signalling=rows)
    expected, found = slow_tensors(spells_of(output, settings), citytide.read(output, "anchors"), zone), tensors(output)
    assert found.keys() == expected.keys()
    assert sum(found.values()).any(axis=(1, 2)).all(), "the case must use every channel"
    for key, x in found.items():
        np.testing.assert_array_equal(x, expected[key])


def test_a_stay_from_sunday_into_monday_counts_in_both_weeks(tmp_path):
    output = build(tmp_path, "region_weeks", signalling=records({"a": dwell(6 * 24 + 19, 7 * 24 + 7, 0)}))
    first, second = tensors(output).values()
    assert np.flatnonzero(first[0]).tolist() == list(range(6 * 48 + 38, 7 * 48))
    assert np.flatnonzero(second[0]).tolist() == list(range(14))
    weeks = citytide.read(output, "region_weeks")
    assert (weeks["week"].tolist(), weeks["support"].tolist()) == ([date(2019, 3, 4), date(2019, 3, 11)], [1, 1])
    covered = list(tensors(output, "covered", -1).values())
    assert [np.flatnonzero(week)[[0, -1]].tolist() for week in covered] == [[6 * 48 + 38, 335], [0, 14]]


def test_the_repeated_hour_is_ordered_by_instant_and_counts_a_person_once(tmp_path):
    clock = {"zone": "Europe/Berlin", "monday": pd.Timestamp("2019-10-21")}
    sunday = 6 * 24  # at 3:00 the clocks go back to 2:00
    trace = [*dwell(sunday, sunday + 2.75, 0, every=0.25), *dwell(sunday + 3, sunday + 6, 9000, every=0.25)]
    rows = records({"a": trace}, **clock)
    output = build(tmp_path, "region_weeks", settings={"timezone": clock["zone"]}, signalling=rows)
    assert spans(output, "a", **clock) == [(sunday, sunday + 2.75), (sunday + 3, sunday + 6)]
    present = sorted(x[0, 6, :11].tolist() for x in tensors(output).values())
    assert present == [[0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 0], [1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0]]


def test_holidays_and_moved_working_days_are_not_covered(tmp_path):
    # In 2019 China worked on Sunday 28 April, and rested from 1 to 4 May.
    rows = records({"a": dwell(0, 14 * 24 - 0.5, 0)}, monday=pd.Timestamp("2019-04-22"))
    first, second = tensors(build(tmp_path, "region_weeks", signalling=rows), "covered", (7, 48)).values()
    assert first.mean(axis=1).tolist() == [1, 1, 1, 1, 1, 1, 0]
    assert second.mean(axis=1).tolist()[:5] == [1, 1, 0, 0, 0]
