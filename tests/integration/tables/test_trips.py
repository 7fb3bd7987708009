"""Taxis, trips and flows enter the same tables."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from cities import at, build, hours, place, records, totals

import citytide

pytestmark = pytest.mark.usefixtures("spark")
WEST, EAST = "50N_1794_17667", "50N_1814_17667"  # the squares of place(0) and place(5000)


def flows_of(output):
    flows = citytide.read(output, "flows")
    return {(row.region, row.weekday, row.hour): (row.arrivals, row.departures) for row in flows.itertuples()}


def test_a_fare_runs_from_the_first_occupied_fix_to_the_first_vacant_one(tmp_path):
    fixes = [
        (0, 9000, 1), (2, 9000, 0),  # the trace begins inside a fare
        (50, 0, 0), (55, 0, 1), (58, 2000, 1), (59, 90_000, 0), (62, 4000, 1), (65, 5000, 0),  # with one wild fix
        (70, 5000, 1), (70.5, 5000, 0),  # the meter flickers
        (80, 5000, 1), (200, 0, 0),  # a silence hides the drop-off
    ]  # fmt: skip
    rows = records({"cab": [(8 + minute / 60, east, 0) for minute, east, _ in fixes]})
    rows = rows.rename(columns={"user": "vehicle"}).assign(occupied=[fix[2] for fix in fixes])
    output = build(tmp_path, "flows", "quality", taxis=rows[::-1])
    (fare,) = citytide.read(output, "trips").itertuples()
    assert (fare.start, fare.end, fare.origin, fare.destination) == (at(8 + 55 / 60), at(8 + 65 / 60), WEST, EAST)
    assert flows_of(output) == {(WEST, 0, 8): (0, 1), (EAST, 0, 9): (1, 0)}
    assert totals(output, "taxis")["drift"] == 1


TIMES = {"start": [at(8.9), at(8.2), at(47.9)], "end": [at(9.1), at(8.4), at(48.1)], "count": [1, 2.5, 1]}
FLOWS = {
    (WEST, 0, 8): (0, 3.5),
    (EAST, 0, 8): (2.5, 0),
    (EAST, 0, 9): (1, 0),
    (EAST, 1, 23): (0, 1),
    (WEST, 2, 0): (1, 0),
}


def test_trips_by_coordinates_give_flows_and_two_channel_tensors(tmp_path):
    ends = [(*place(a), *place(b)) for a, b in ((0, 5000), (0, 5000), (5000, 0))]
    trips = pd.DataFrame(ends, columns=["origin_lon", "origin_lat", "destination_lon", "destination_lat"])
    output = build(tmp_path, "region_weeks", trips=trips.assign(**TIMES))
    assert flows_of(output) == FLOWS
    west = citytide.read(output, "region_weeks").set_index("region").loc[WEST]
    expected = np.zeros((2, 7, 24))
    expected[1, 0, 8], expected[0, 2, 0] = 3.5, 1
    np.testing.assert_array_equal(west["x"], expected.ravel())
    assert (west["week"], west["support"]) == (date(2019, 3, 4), 4.5)


def test_trip_ends_may_be_regions(tmp_path):
    trips = pd.DataFrame({"origin": [WEST, WEST, EAST], "destination": [EAST, EAST, WEST], **TIMES})
    assert flows_of(build(tmp_path, "flows", trips=trips)) == FLOWS


def test_trip_ends_may_be_stops(tmp_path):
    stops = pd.DataFrame([("01", *place(0)), ("02", *place(5000))], columns=["stop", "lon", "lat"])
    trips = pd.DataFrame({"origin": ["01", "01", "02"], "destination": ["02", "02", "01"], "user": "card 9", **TIMES})
    output = build(tmp_path, "flows", trips=trips, stops=stops)
    assert flows_of(output) == FLOWS
    found = citytide.read(output, "trips")
    assert set(found["user"]) == set(citytide.pseudonyms(output, ["card 9"]))
    assert hours(found["end"]) == [9.1, 8.4, 48.1]


def test_trips_without_times_make_no_flows(tmp_path):
    trips = pd.DataFrame({"origin": [WEST], "destination": [EAST], "count": [7]})
    output = build(tmp_path, trips=trips)
    assert citytide.read(output, "trips")["count"].tolist() == [7]
    assert citytide.read(output, "regions")["region"].tolist() == [WEST, EAST]
    with pytest.raises(citytide.CitytideError, match="`start` or `end`"):
        build(tmp_path, "flows", trips=trips)


@pytest.mark.parametrize("when", [{"time": [at(8), at(8.5), at(33)]}, {"weekday": [0, 0, 1], "hour": [8, 8, 9]}])
def test_flows_enter_by_time_or_by_hour_of_the_week(tmp_path, when):
    flows = pd.DataFrame({"region": [WEST, WEST, EAST], "arrivals": [0.25, 1, 3], "departures": [2, 0, 0], **when})
    output = build(tmp_path, "region_weeks", "regions", flows=flows)
    assert flows_of(output) == {(WEST, 0, 8): (1.25, 2), (EAST, 1, 9): (3, 0)}
    east = citytide.read(output, "region_weeks").set_index("region").loc[EAST]
    assert np.flatnonzero(east["x"]).tolist() == [33]
    assert east["covered"][[8, 33, 60]].tolist() == [1, 1, 0]


def test_support_counts_each_person_once_in_a_region(tmp_path):
    trips = pd.DataFrame({"origin": [WEST, WEST, EAST], "destination": [EAST, WEST, EAST], **TIMES})
    support = citytide.read(
        build(tmp_path, "support", trips=trips.assign(user=["a", "b", "a"], end=at(48.1))), "support"
    )
    assert sorted(support[["region", "people", "events"]].to_numpy().tolist()) == [[WEST, 2, 6], [EAST, 1, 3]]
    assert citytide.read(build(tmp_path, "support", trips=trips), "support")["people"].isna().all()
