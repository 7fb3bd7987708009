"""The compiled decoder of plain records, beside Arrow's reader."""

import csv_fuzz
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import csv

from citytide.storage.reading.formats.fast_csv import parse_plain

NAMES = ("user", "note", "time", "lon", "tower")
TYPES = {"lon": pa.float64(), "user": pa.string(), "time": pa.timestamp("s"), "tower": pa.int64()}
GOOD = "abcde,x,2020-02-29 23:59:59,-0.5,7"


@pytest.mark.parametrize(("separator", "ending"), [(",", "\n"), ("\t", "\r\n"), ("|", "\n"), ("\x01", "\n")])
def test_it_equals_arrow(separator, ending):
    random, size = np.random.default_rng(0), 3000
    times = pd.to_datetime(np.sort(random.integers(86_400, 4_102_444_800, size // 2)).repeat(2), unit="s")
    lines = [
        separator.join(
            (
                "".join(random.choice(list("0123abc-_"), random.integers(1, 40))),
                "skipped",
                time.isoformat(" T"[random.integers(2)]),
                f"{random.uniform(-180, 180):.{random.integers(0, 13)}f}",
                str(random.integers(-(10**17), 10**17) // 10 ** random.integers(0, 17)),
            )
        )
        for time in times
    ]
    block = "".join(line + ending for line in lines).encode()
    expected = csv.read_csv(
        pa.BufferReader(block),
        csv.ReadOptions(column_names=NAMES),
        csv.ParseOptions(delimiter=separator),
        csv.ConvertOptions(column_types=TYPES, include_columns=list(TYPES)),
    )
    assert pa.table(parse_plain(block, separator, NAMES, TYPES)).equals(expected)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *(("abcde", text) for text in ("", '"abcde"', " abcde", "NULL", "\\N", "用户", "a,b")),
        *(("2020-02-29", date) for date in ("2019-02-29", "2020-13-01", "2020/02/29", "20x0-02-29", "20-2-29")),
        *(("23:59:59", clock) for clock in ("24:00:00", "23:59:60", "23:59", "23:59:59.5", "23:59:59+08:00")),
        *(("-0.5", number) for number in ("", "-", "1e3", "NaN", "1.2.3", "116.4000000000000057")),
        *((",7", rest) for rest in ("", ",", ",7.0", ",7,8", ",7\n", ",1234567890123456789")),
    ],
)
def test_it_leaves_anything_else_to_arrow(old, new):
    assert parse_plain(f"{GOOD}\n{GOOD}\n".encode(), ",", NAMES, TYPES)["lon"].to_pylist() == [-0.5, -0.5]
    assert parse_plain(f"{GOOD}\n{GOOD.replace(old, new)}\n".encode(), ",", NAMES, TYPES) is None


def test_whatever_it_takes_of_damaged_blocks_it_reads_as_arrow_does():
    assert 1000 < sum(map(csv_fuzz.check, range(10_000))) < 9000
