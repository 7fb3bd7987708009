from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest

from citytide.storage.reading.values.timestamps import TimestampParser
from citytide.udfs.time.civil import wall_to_instant

MORNING = 1_551_655_800  # 2019-03-04 07:30 in Beijing
BEIJING = TimestampParser("Asia/Shanghai")


@pytest.mark.parametrize(
    "value",
    [
        *("2019-03-04 07:30:00", "2019-03-04T07:30", " 2019-03-04 07:30:00.999 ", "2019/3/4 7:30", "2019.03.04 07:30"),
        *("2019-03-03T23:30:00Z", "2019-03-04T07:30:00+08:00", "2019-03-03 18:00:00 -0530", "2019-03-03 23:30:00 UTC"),
        *("20190304073000", "201903040730", "20190304073000123", "20190304 073000", "20190304T073000"),
        *("1551655800", "1551655800.7", "1551655800123", "2019年3月4日 7时30分", "2019/3/4 上午7:30:00"),
        *(
            "4 Mar 2019 7:30 AM",
            "March 4, 2019 07:30",
            "04-MAR-19 07.30.00",
            "Mon Mar  4 07:30:00 2019",
            "4.3.2019 7:30",
        ),
        *(20190304073000, 20190304073000.0, MORNING, MORNING + 0.5, MORNING * 10**3, MORNING * 10**6, MORNING * 10**9),
        *(datetime(2019, 3, 4, 7, 30), datetime(2019, 3, 3, 23, 30, tzinfo=UTC)),
    ],
)
def test_spellings_of_one_instant(value):
    assert BEIJING(pa.array([value])).to_pylist() == [MORNING]
    assert BEIJING(pa.array([None, value])).to_pylist() == [None, MORNING]
    if isinstance(value, str):
        assert BEIJING(pa.array(["?", value])).to_pylist() == [None, MORNING]


@pytest.mark.parametrize(
    "value",
    [
        "",
        "2019-02-30 07:30:00",
        "2019-03-04 25:00",
        "20191304073000",
        "3/4/2019 7:30",
        "7:30",
        "2.01903E+13",
        0,
        -5,
        np.nan,
    ],
)
def test_what_is_no_time_is_null(value):
    assert BEIJING(pa.array([value])).to_pylist() == [None]


@pytest.mark.parametrize(
    ("time_format", "value", "later"),
    [
        ("day_first", "4/3/2019 7:30", 0),
        ("month_first", "3/4/19 7:30:00 PM", 12 * 3600),
        ("month_first", "3/4/2019 12:30 AM", -7 * 3600),
        ("%H%M %d%m%Y", "0730 04032019", 0),
        ("%Y%m%d%H", 2019030407, -1800),
        ("excel", 43528.3125, 0),
        ("epoch_ms", "5000", 5 - MORNING),
    ],
)
def test_stated_formats(time_format, value, later):
    assert TimestampParser("Asia/Shanghai", time_format)(pa.array([value])).to_pylist() == [MORNING + later]


@pytest.mark.parametrize("day", [20190304, "20190304", "2019/3/4", date(2019, 3, 4), "2019-03-04 00:00:00"])
@pytest.mark.parametrize("clock", [73000, "73000", "073000", "7:30", "7:30:00 am", time(7, 30)])
def test_separate_dates_and_times(day, clock):
    assert BEIJING(pa.array([day, day, None]), pa.array([clock, None, clock])).to_pylist() == [MORNING, None, None]


def test_the_hours_that_clocks_skip_and_repeat():
    times = TimestampParser("America/Los_Angeles")(pa.array(["2019-03-10 02:30", "2019-11-03 01:30"])).to_pylist()
    assert [datetime.fromtimestamp(t, UTC).strftime("%H:%M") for t in times] == ["10:30", "08:30"]


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Australia/Lord_Howe", "Asia/Kathmandu"])
@pytest.mark.parametrize("days", [60, 9000])
def test_random_local_times_agree_with_the_standard_library(zone, days):
    wall = 1_551_000_000 + np.random.default_rng(days).integers(0, days * 86_400, 1000)
    readings = [datetime(1970, 1, 1) + timedelta(seconds=int(seconds)) for seconds in wall]
    expected = [int(reading.replace(tzinfo=ZoneInfo(zone)).timestamp()) for reading in readings]
    assert wall_to_instant(wall, zone).tolist() == expected
    for spelling in ("%Y-%m-%d %H:%M:%S", "%Y%m%d%H%M%S", "%Y/%m/%d %I:%M:%S %p", "%d %b %Y %H:%M:%S"):
        assert (
            TimestampParser(zone)(pa.array([reading.strftime(spelling) for reading in readings])).to_pylist()
            == expected
        )
