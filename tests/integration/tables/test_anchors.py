import numpy as np
import pandas as pd
import pytest
from cities import build, dwell, place, records, rows_of

HOME, WORK, SHOP = 0, 5000, -3000


def life(days, outings):
    """At home except for `outings(day)`: (from hour, to hour, place), which may run past midnight."""
    away = [(24 * day + start, 24 * day + end, where) for day in days for start, end, where in outings(day)]
    return [
        (hour, next((where for start, end, where in away if start <= hour <= end), HOME), 0)
        for hour in np.arange(24 * days[0], 24 * (days[-1] + 1), 0.5)
    ]


MONTH = range(28)
LIVES = {
    "commuter": life(MONTH, lambda day: [(9, 18, WORK)] if day % 7 < 5 else [(10, 16, SHOP)]),
    "fridays": life(MONTH, lambda day: [(9, 17, WORK)] if day % 7 == 4 else [(10, 12, SHOP)]),
    "no job": life(MONTH, lambda day: [(9, 17, WORK)] if day == 9 else [(10, 12.5, SHOP)]),
    "night shift": life(MONTH, lambda day: [(21, 30, WORK)] if day % 7 < 5 else []),
    "long hours": life(MONTH, lambda day: [(9, 22, WORK)] if day % 7 < 6 else []),
    "visitor": dwell(24 + 15, 24 * 3 + 8, SHOP),
    "mover": [
        *life(MONTH, lambda day: [(10, 11, WORK)]),
        *(
            (hour, SHOP if east == HOME else east, 0)
            for hour, east, _ in life(range(28, 57), lambda day: [(10, 11, WORK)])
        ),
    ],
    "meter": dwell(0, 24 * 28 - 0.5, WORK),
    "stays in for five days": life(MONTH, lambda day: [(10, 12, SHOP)] * (day % 6 == 0)),
    "seen for a weekend": dwell(24 * 5, 24 * 7, HOME),
}


@pytest.fixture(scope="module")
def output(spark, tmp_path_factory):
    return build(tmp_path_factory.mktemp("lives"), "anchors", signalling=records(LIVES))


@pytest.mark.parametrize(
    ("user", "home", "work", "days", "local"),
    [
        ("commuter", HOME, WORK, 28, True),
        ("fridays", HOME, WORK, 28, True),
        ("no job", HOME, np.nan, 28, True),
        ("night shift", HOME, WORK, 28, True),
        ("long hours", HOME, WORK, 28, True),
        ("stays in for five days", HOME, np.nan, 28, True),
        ("meter", np.nan, np.nan, 28, False),
        ("seen for a weekend", np.nan, np.nan, 2, False),
        ("visitor", np.nan, np.nan, 3, False),
    ],
)
def test_home_and_work(output, user, home, work, days, local):
    (anchors,) = rows_of(output, "anchors", user).itertuples()
    assert [anchors.home_lon, anchors.work_lon] == pytest.approx([place(home)[0], place(work)[0]], nan_ok=True)
    assert (anchors.days, anchors.local, pd.isna(anchors.work_region)) == (days, local, np.isnan(work))
    assert (anchors.machine, anchors.single_day, anchors.weight) == (user == "meter", False, 1)


def test_people_may_move_house_and_a_period_of_one_day_still_knows_their_home(output):
    anchors = rows_of(output, "anchors", "mover")
    assert anchors["period"].astype(str).tolist() == ["2019-03-04", "2019-04-01", "2019-04-29"]
    assert anchors["home_lon"].tolist() == pytest.approx([place(east)[0] for east in (HOME, SHOP, SHOP)])
