"""The tables that only `fusion` reads: profiles, links, population and tower shares."""

import numpy as np
import pandas as pd
import pytest
from cities import build, dwell, place, records, trips_of

import citytide
from citytide.conf.tables.aggregates import LINK_KINDS
from citytide.udfs.aggregates.edges import TRIP
from citytide.udfs.aggregates.trip_profiles import SAMPLED_ENDS, sampled_links

pytestmark = pytest.mark.usefixtures("spark")


def test_profiles_and_links_worked_out_by_hand(tmp_path):
    trips = trips_of([("a", 8, 8.5, 0, 3000), ("a", 17, 18, 3000, 0), ("b", 5 * 24 + 10, 5 * 24 + 11, 0, 700)])
    output = build(tmp_path, "profiles", trips=trips)
    stored = citytide.read(output, "trips").sort_values("start")
    home, work, shop = stored["origin"].iloc[0], stored["destination"].iloc[0], stored["destination"].iloc[2]
    profiles = citytide.read(output, "profiles").set_index("region")

    def cells(region, column):
        return np.argwhere(profiles.loc[region, column].reshape(6, -1)).tolist()

    assert cells(home, "departure_km") == [[0, 3], [4, 1]]  # 2–4 km in the morning, 0.5–1 km at the weekend
    assert cells(home, "arrival_km") == [[2, 3]]
    assert profiles.loc[work, "dwell"].tolist() == [0, 0, 0, 0, 0, 1, 0, 0]  # 8.5 hours
    links = citytide.read(output, "links")
    moves = links[links["kind"] != "people"]
    assert set(moves.itertuples(index=False, name=None)) == {
        ("mornings", home, work, 1),
        ("evenings", work, home, 1),
        ("weekends", home, shop, 1),
    }
    assert set(links.loc[links["kind"] == "people", "origin"]) <= {home, work}


def test_sampled_links_are_few_and_keep_the_totals():
    random, size = np.random.default_rng(0), 200_000
    trips = np.zeros(size, TRIP)
    trips["user"], trips["start"], trips["count"] = 1 + np.arange(size) // 2, random.integers(0, 10**6, size), 1
    trips["origin"], trips["destination"] = random.integers(0, 2, size), 2 + np.arange(size) % 2
    links = sampled_links(trips, np.full(4, size / 2), True)
    kind, origin, destination = np.unravel_index(links["link"], (len(LINK_KINDS), 4, 4))
    people = kind == LINK_KINDS.index("people")
    assert links["count"][~people].sum() == pytest.approx(size, rel=0.08)
    assert not (links["count"] % (size / 2 / SAMPLED_ENDS)).any()
    assert list(zip(origin[people], destination[people], strict=True)) == [(2, 3), (3, 2)]


def test_a_tower_s_people_are_shared_over_what_it_serves(tmp_path):
    grid = [(east, north) for east in range(-2000, 2001, 1000) for north in range(-2000, 2001, 1000)]
    towers = pd.DataFrame([(f"t{n}", *place(*at)) for n, at in enumerate(grid)], columns=["tower", "lon", "lat"])
    signalling = records({user: dwell(0, 72, 0) for user in "abc"})
    pois = pd.DataFrame([("bar", *place(400, 400))], columns=["category", "lon", "lat"])
    output = build(tmp_path, "tower_shares", "population", "pois", signalling=signalling, towers=towers, pois=pois)
    (counted,) = citytide.read(output, "regions")["region"]
    assert citytide.read(output, "population").to_numpy().tolist() == [[counted, 3, 0]]

    shares = citytide.read(output, "tower_shares").set_index("region")
    assert set(shares["source"]) == {counted} and shares["share"].sum() == pytest.approx(1)
    assert shares["share"].median() == pytest.approx(1 / 16, rel=0.5) and shares["share"].max() < 0.085
    served = citytide.read(output, "served_regions").set_index("region")
    assert set(served.index) == set(shares.index) - {counted}
    np.testing.assert_allclose(served.total_bounds, [*place(-500, -500), *place(500, 500)], atol=0.003)
    assert citytide.read(output, "pois")["region"].item() in served.index
