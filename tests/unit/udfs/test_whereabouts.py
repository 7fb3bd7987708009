"""Journeys and presence between stays, worked out by hand. By default a journey takes 13 minutes × √km."""

import numpy as np
import pytest
from cities import ZONE, at, place

from citytide.conf.settings import Anchors, Stays
from citytide.udfs.mobility.journeys import BAND_KM, fit_pace, journey_times, timing_sums
from citytide.udfs.mobility.presence import find_spells
from citytide.udfs.mobility.rules import rules_from
from citytide.udfs.mobility.stays import STAY
from citytide.udfs.time.timeline import make_timeline

ORIGIN = int(at(0).timestamp())
TIMELINE = make_timeline(ORIGIN, ORIGIN + 6 * 86_400, ZONE, Anchors(), lambda day: True)
PACES = np.ones((2, len(BAND_KM)))


def second(hour):
    return ORIGIN + round(3600 * hour)


def stays_of(*rows, interval_minutes=30):
    """From (start hour, end hour, metres east, and any (hour, east) heard on the way there)."""
    stays = np.zeros(len(rows), STAY)
    for stay, (start, end, east, *vias) in zip(stays, rows, strict=True):
        stay["start"], stay["end"], (stay["lon"], stay["lat"]) = second(start), second(end), place(east)
        stay["interval_s"] = 60 * interval_minutes
        stay["via_gap_s"] = 3600 * np.ptp([hour for hour, _ in vias] or [0])
        for name, (hour, via) in zip(("via1", "via2"), vias, strict=False):
            stay[f"{name}_time"], (stay[f"{name}_lon"], stay[f"{name}_lat"]) = second(hour), place(via)
    return stays


@pytest.mark.parametrize(
    ("next_stay", "left", "arrived"),
    [
        ((9, 12, 4000), 8.5 - 13 / 60, 8.5 + 13 / 60),  # unseen: in the middle
        ((8.25, 12, 4000), 8, 8.25),  # no longer than the gap
        ((11, 12, 4000, (10, 1000)), 10 - 6.5 / 60, 10 + 19.5 / 60),  # seen once, a quarter of the way
        ((11, 12, 4000, (10, 1000), (10.1, 3000)), 9.95, 10.15),  # seen twice, which gives its own speed
        ((12, 13, 4000, (10, -3000)), 10 - 13 / 60, 10 + 13 / 60),  # a record off the way says nothing of it
    ],
)
def test_when_someone_left_and_arrived(next_stay, left, arrived):
    found = journey_times(stays_of((7, 8, 0), next_stay), np.array([0]), PACES, TIMELINE)
    assert found.ravel() == pytest.approx([second(left), second(arrived)], abs=3)


def test_a_journey_in_a_silent_night_is_put_in_the_morning():
    # Of 22:00 to 9:34, nine hours weigh 0.15 each, so half of the weight has passed at 7:36.
    left, _ = journey_times(stays_of((20, 22, 0), (34, 36, 4000)), np.array([0]), PACES, TIMELINE).ravel()
    assert left == pytest.approx(second(31.61), abs=90)


@pytest.mark.parametrize(("minutes", "interval"), [(20, 30), (45, 30), (20, 60), (12, 5)])
def test_the_feed_tells_its_own_pace_at_any_interval(minutes, interval):
    stays = []
    for phase in (np.arange(600) + 0.5) / 600:
        hours = 7 + (np.arange(40) + phase) * interval / 60
        east = 4000 * ((hours - 8.5) * 60 / minutes).clip(0, 1)
        on_the_way = [(hour, own) for hour, own in zip(hours, east, strict=True) if 500 < own < 3500]
        vias = on_the_way[:1] + on_the_way[1:][-1:]
        stays.append(stays_of((6, hours[east <= 500][-1], 0), (hours[east >= 3500][0], 17, 4000, *vias)))
        stays[-1]["user"] = len(stays)
    pace, _ = fit_pace(timing_sums(np.concatenate(stays), TIMELINE)[0])
    assert 26 * pace[2] == pytest.approx(minutes, rel=0.05)


@pytest.mark.parametrize(
    ("rows", "interval", "expected"),
    [
        ([(8, 10, 0), (12, 14, 4000)], 30, [(8, 11 - 13 / 60), (11 + 13 / 60, 14)]),
        ([(8, 10, 0), (34, 36, 0)], 30, [(8, 10), (34, 36)]),  # a day of silence
        ([(8, 10, 0), (34, 36, 0)], 200, [(0, 17.75), (17.75, 72)]),  # which is usual for this phone
        ([(6, 8, 0), (18, 20, 0, (8.2, 900), (17.8, 900))], 10, [(0, 8.2), (17.8, 20)]),  # out of town by day
        (
            [(8, 10, 0), (14, 16, 0, (12, 4000))],
            30,
            [(8, 11 - 13 / 60), (11 + 13 / 60, 13 - 13 / 60), (13 + 13 / 60, 16)],
        ),
        ([(66, 69, 0)], 30, [(66, 72)]),  # the id ends at midnight, and its phone is quiet by then
    ],
)
def test_where_people_were_between_their_stays(rows, interval, expected):
    edges = np.array([second(expected[0][0]), second(72)])
    spells = find_spells(stays_of(*rows, interval_minutes=interval), PACES, edges, False, rules_from(Stays()), TIMELINE)
    found = (np.column_stack([spells["start"], spells["end"]]) - ORIGIN) / 3600
    np.testing.assert_allclose(found, expected, atol=0.1)
