from datetime import date

import numpy as np
import pytest

from citytide import load_config
from citytide.udfs.aggregates.week_sums import with_weekend_last
from citytide.udfs.time.calendar import Calendar, working_days_first


def calendar(timezone, **settings):
    return Calendar.of(load_config({"timezone": timezone, **settings}))


@pytest.mark.parametrize(
    ("timezone", "holiday"),
    [
        *((name, date(2019, 10, 1)) for name in ("Asia/Shanghai", "PRC", "Asia/Chongqing")),
        ("US/Pacific", date(2019, 7, 4)),
        ("Canada/Eastern", date(2019, 7, 1)),
        ("Asia/Calcutta", date(2019, 8, 15)),
        ("Iceland", date(2019, 6, 17)),
    ],
)
def test_a_zone_has_its_country_s_holidays_under_any_name(timezone, holiday):
    assert not calendar(timezone).is_working(holiday)
    assert calendar(timezone, holidays=False).is_working(holiday) and calendar("CET").is_working(holiday)


def test_the_weekend_goes_by_date():
    dubai = calendar("Asia/Dubai")
    assert [dubai.weekend(monday) for monday in (date(2021, 3, 1), date(2022, 3, 7))] == [(4, 5), (5, 6)]
    assert all(dubai.is_ordinary(date(year, 3, day)) for year in (2021, 2022) for day in range(14, 21))
    assert calendar("Asia/Dubai", holidays=False).weekend(date(2021, 3, 1)) == (4, 5)
    assert calendar("Asia/Kolkata", weekend=[6]).is_working(date(2019, 3, 9))


def test_a_working_day_moved_onto_the_weekend_is_worked_and_not_ordinary():
    china, sunday = calendar("Asia/Shanghai"), date(2019, 4, 28)
    assert (china.is_working(sunday), china.is_weekend(sunday), china.is_ordinary(sunday)) == (True, True, False)


@pytest.mark.parametrize(
    ("weekend", "order"),
    [
        ((5, 6), [0, 1, 2, 3, 4, 5, 6]),
        ((4, 5), [6, 0, 1, 2, 3, 4, 5]),
        ((4,), [5, 6, 0, 1, 2, 4, 4]),
        ((4, 5, 6), [0, 1, 2, 3, 3, 4, 5]),
    ],
)
def test_any_week_takes_one_shape(weekend, order):
    assert working_days_first(weekend) == order
    rows = np.tile(np.arange(7).repeat(3), (2, 2))  # two channels of three slots a day
    found = with_weekend_last(rows, np.array([sum(1 << day for day in weekend), 0b1100000]), 3)
    assert found[:, 21::3].tolist() == [order, list(range(7))]
