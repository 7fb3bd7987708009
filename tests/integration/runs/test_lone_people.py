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
    assert {hour: value for hour, value in enumerate(weekend) if not np.isnan(value)} == {11: 500, 13: -500}
    assert net[home["t0"]][0, [7, 19]].tolist() == [-500, 500]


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
        assert own["net_share"].iloc[4] == own["net_share"].iloc[5] == own["net_share"].iloc[6]


def test_support_made_for_a_lower_threshold_publishes_nothing(tmp_path):
    output = build(tmp_path, *TARGETS, settings=SETTINGS, signalling=records(town(2)))
    config = {"timezone": "UTC", "output": output, "inputs": {"signalling": "gone"}, "privacy": {"min_count": 50}}
    with pytest.raises(citytide.CitytideError, match=r"lower privacy\.min_count.*citytide run CITY\.yaml support"):
        citytide.train(config, "dpmm")
    assert 'id="data"' not in (output / "report.html").read_text("utf-8")
