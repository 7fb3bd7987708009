"""Cases worked out by hand, in which one person could be seen in the report."""

import numpy as np
import pandas as pd
import pytest
import shapely
from cities import at, build, dwell, place, records, rows_of
from published import curves_of

import citytide

pytestmark = pytest.mark.usefixtures("spark")
TARGETS = ("region_weeks", "flows", "regions", "report")
SETTINGS = {"holidays": False, "quality": {"check_rhythm": False}}
SQUARE, COUNTRY, TOWN, WORK = 10_000, 30_000, 0, 4000


def commute(day, home, leaves):
    hour = 24 * day
    return [
        *dwell(hour + 0.25, hour + leaves, home),
        *dwell(hour + 9, hour + 17, WORK),
        *dwell(hour + 19, hour + 23.5, home),
    ]


def town(days):
    return {f"t{n}": [record for day in range(days) for record in commute(day, TOWN, 7.25)] for n in range(20)}


def test_a_resident_among_visitors_shows_in_no_curve_and_a_lone_one_in_no_row(tmp_path):
    traces = town(7) | {"resident": [record for day in range(7) for record in commute(day, SQUARE, 5.25)]}
    traces |= {f"v{n}": [*dwell(128, 130, WORK), *dwell(131, 133, SQUARE), *dwell(134, 136, WORK)] for n in range(20)}
    traces |= {"lone": [record for day in range(7) for record in commute(day, COUNTRY, 5.25)]}
    output = build(tmp_path, *TARGETS, settings=SETTINGS, signalling=records(traces))
    home = {
        user: rows_of(output, "stays", user).sort_values("start")["region"].iloc[0]
        for user in ("t0", "resident", "lone")
    }
    net = curves_of(output, "net")
    assert len(net) == 3 and home["lone"] not in net
    weekday, weekend = net[home["resident"]]
    assert np.isnan(weekday).all()
    assert {hour: value for hour, value in enumerate(weekend) if not np.isnan(value)} == {10: 500, 13: -500}
    assert net[home["t0"]][0, [7, 18]].tolist() == [-500, 500]


def test_ids_that_change_daily_make_no_crowd(tmp_path):
    traces = {f"{who}-{day}": commute(day, TOWN, 7.25) for who in range(15) for day in range(28)}
    traces |= {f"resident-{day}": commute(day, SQUARE, 5.25) for day in range(28)}
    output = build(tmp_path, *TARGETS, settings=SETTINGS, signalling=records(traces))
    assert sorted(citytide.read(output, "support")["people"]) == [1, 15, 16]
    assert sorted(np.nanmin(own[0]) for own in curves_of(output, "net").values()) == [-500, -500]


def test_a_daily_trip_without_an_id_makes_no_crowd(tmp_path):
    rides = [(24 * day + 5.25, SQUARE) for day in range(28)] + [(24 * day + 8, TOWN) for day in range(28)] * 20
    rows = [(at(hour), at(hour + 0.5), *place(east), *place(WORK)) for hour, east in rides]
    trips = pd.DataFrame(
        rows, columns=["start", "end", "origin_lon", "origin_lat", "destination_lon", "destination_lat"]
    )
    zones, middles = tmp_path / "zones.csv", {"square": SQUARE, "town": TOWN, "work": WORK}
    boxes = [shapely.box(*place(east - 500, -500), *place(east + 500, 500)) for east in middles.values()]
    pd.DataFrame({"region": list(middles), "WKT": boxes}).to_csv(zones, index=False)
    output = build(tmp_path, *TARGETS, "dpmm", settings=SETTINGS | {"regions": {"path": zones}}, trips=trips)
    for name in ("net", "curves"):
        shown = {region: set(np.nonzero(~np.isnan(own))[1]) for region, own in curves_of(output, name).items()}
        assert shown == {"square": set(), "town": {8}, "work": {8}}
    curves = citytide.read(output, "dpmm_curves")
    for _, own in curves.groupby("cluster"):
        assert own.dropna()["hour"].tolist() == [8] and abs(own["net_share"].sum()) == 1
    assert citytide.read(output, "dpmm").query("label == 'unknown'")["region"].tolist() == ["square"]


def test_a_weekends_crowd_lets_no_lone_resident_decide_a_label(tmp_path):
    traces = town(7) | {"resident": [record for day in range(7) for record in commute(day, SQUARE, 5.25)]}
    for east in (SQUARE, COUNTRY):
        traces |= {f"v{n}-{east}": dwell(128, 140, east) for n in range(20)}
    output = build(tmp_path, "support", settings=SETTINGS, signalling=records(traces))
    is_backed = citytide.read(output, "support").set_index("region")["is_backed"]
    homes = (
        rows_of(output, "stays", user).sort_values("start")["region"].iloc[0]
        for user in ("t0", "resident", f"v0-{COUNTRY}")
    )
    assert is_backed[list(homes)].tolist() == [True, False, True]


def test_trips_without_times_or_ids_make_a_crowd_only_with_many_other_ends(tmp_path):
    rides = [(SQUARE, COUNTRY), (COUNTRY, SQUARE)] * 28 + [(-1000 * n, WORK) for n in range(1, 16)]
    trips = pd.DataFrame(
        [(*place(origin), *place(destination)) for origin, destination in rides],
        columns=["origin_lon", "origin_lat", "destination_lon", "destination_lat"],
    )
    support = citytide.read(build(tmp_path, "support", settings=SETTINGS, trips=trips), "support")
    assert support.query("may_list or is_varied")["events"].tolist() == [15]


def test_support_made_for_a_lower_threshold_publishes_nothing(tmp_path):
    output = build(tmp_path, *TARGETS, settings=SETTINGS, signalling=records(town(2)))
    config = {"timezone": "UTC", "output": output, "inputs": {"signalling": "gone"}, "privacy": {"min_count": 50}}
    with pytest.raises(citytide.CitytideError, match=r"lower privacy\.min_count.*citytide run CITY\.yaml support"):
        citytide.train(config, "dpmm")
    assert 'id="data"' not in (output / "report.html").read_text("utf-8")


def test_ids_of_single_trips_are_pointed_out_and_can_be_left_out(tmp_path, capsys):
    rows = [(n, at(8 + n / 20), at(8.04 + n / 20), *place(TOWN), *place(WORK)) for n in range(200)]
    columns = ["user", "start", "end", "origin_lon", "origin_lat", "destination_lon", "destination_lat"]
    pd.DataFrame(rows, columns=columns).to_csv(path := tmp_path / "trips.csv", index=False)
    assert not citytide.read(build(tmp_path, "support", settings=SETTINGS, trips=path), "support")["may_list"].any()
    assert "columns: {user: null}" in capsys.readouterr().err
    output = build(tmp_path, "support", settings=SETTINGS, trips={"path": path, "columns": {"user": None}})
    assert citytide.read(output, "support")["may_list"].tolist() == [True, True]
