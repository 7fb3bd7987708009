"""Records: every way of saving them gives the same rows, and every fault is named."""

import bz2
import contextlib
import gzip
import lzma
import pickle
import subprocess
import sys
import zipfile
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs, orc

from citytide.conf.errors import CitytideError
from citytide.conf.load import load_config
from citytide.storage.reading import listing, open_batches, open_input
from citytide.storage.reading.formats import columnar, detection, text

CLEAN = (
    "user,time,lon,lat\n"
    "460001234567890123,2019-03-04 07:30:00,116.397,39.9\n"
    "007,2019-03-04 07:30:01,116.5,39.25\n"
    "007,2019-03-04 07:30:02,116.5,40.0\n"
)
HEADER, BODY = CLEAN.split("\n", 1)
T = 1_551_655_800
ROWS = [
    {"user": "460001234567890123", "time": T, "lon": 116.397, "lat": 39.9},
    {"user": "007", "time": T + 1, "lon": 116.5, "lat": 39.25},
    {"user": "007", "time": T + 2, "lon": 116.5, "lat": 40.0},
]
CHINESE = "用户编号,时间,经度,纬度\n" + BODY


def opened(path, name="signalling", **settings):
    config = load_config({"timezone": "Asia/Shanghai", "inputs": {name: {"path": str(path), **settings}}})
    return pickle.loads(pickle.dumps(open_input(config, name)))


def streamed(source):
    batches = [batch for piece in source.pieces for batch in source.read(piece)]
    return [row for batch in batches for row in batch.rows.to_pylist()], sum(batch.malformed for batch in batches)


@pytest.fixture
def save(tmp_path):
    def write(content, name="records"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


SAVED = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "gbk": CHINESE.encode("gbk"),
    "utf-16": CHINESE.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.rstrip(),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "pipes": CLEAN.replace(",", "|"),
    "hive": CLEAN.replace(",", "\x01"),
    "blanks": CLEAN.replace(",", " , "),
    "aligned": CLEAN.replace(" ", "T").replace(",", "   "),
    "quoted": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "title": "Export of user time, March 2019\n\n" + CLEAN,
    "padded title": "Records,,,\n,,,\n" + CLEAN + ",,,\n \n",
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "separator after rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "separator after the header": HEADER + ",\n" + BODY,
    "synonyms": " IMSI ,Time Stamp,LNG,Latitude (deg)\n" + BODY,
    "joined files": CLEAN.replace("\n007", f"\n{HEADER}\n007"),
    "date and time": CLEAN.replace("time", "date,time").replace(" ", ","),
    "gzip": gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode()),
    "bz2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CHINESE.encode("utf-16"), "zstd", asbytes=True),
}


@pytest.mark.parametrize("form", SAVED)
def test_text_as_people_save_it(save, form):
    assert streamed(opened(save(SAVED[form]))) == (ROWS, 0)


@pytest.mark.parametrize("content", [BODY, BODY.encode("utf-8-sig"), CLEAN, "a,b,c,d\n" + BODY])
def test_a_stated_header_neither_loses_nor_gains_a_row(save, content):
    assert streamed(opened(save(content), header=HEADER.split(","))) == (ROWS, 0)


def test_files_of_one_input_may_differ(save, tmp_path):
    save(CHINESE.encode("gbk"), "a.csv")
    save("\n".join(";".join(line.split(",")[::-1]) for line in CLEAN.splitlines()), "b/b.txt")
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "c")
    orc.write_table(pa.Table.from_pylist(ROWS), tmp_path / "d")
    with zipfile.ZipFile(tmp_path / "e.zip", "w") as archive:
        archive.writestr("e.csv", CLEAN)
    for name, content in {"_SUCCESS": "x", ".a.crc": "x", "~$a.xlsx": "x", "_tmp/a": "x", "f": "", "g": HEADER}.items():
        save(content, name)
    assert streamed(opened(tmp_path)) == (ROWS * 5, 0)


def test_globs_and_literal_brackets(save, tmp_path):
    for name in ("[old]/a.csv", "[old]/b.txt", "[old]/_c.csv", "[old]/d/e.csv", "z.shp", "z.dbf", "z.prj"):
        save("x", name)

    def listed(pattern):
        return [file.path.removeprefix(f"{tmp_path}/") for file in listing.list_files(f"{tmp_path}/{pattern}")]

    assert listed("[old]/*.csv") == listed("[old]/a.csv") == ["[old]/a.csv"]
    assert listed("**/*.csv") == ["[old]/a.csv", "[old]/d/e.csv"]
    assert listed("z.shp") == ["z.dbf", "z.prj", "z.shp"]
    with pytest.raises(CitytideError, match="no such file"):
        listed("*.parquet")


@pytest.mark.parametrize("pattern", ["in", "in/", "in/*/*.csv", "in/**/a.csv", "in/day=1/a.csv"])
def test_uris_go_through_their_file_system(save, tmp_path, monkeypatch, pattern):
    save(CLEAN, "bucket/in/day=1/a.csv")
    save("x", "bucket/in/_SUCCESS")
    store = fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())
    monkeypatch.setattr(fs, "FileSystem", type("Stores", (), {"from_uri": lambda uri: (store, "bucket")}))
    assert streamed(opened(f"s3a://bucket/{pattern}")) == (ROWS, 0)


def test_columns_from_paths_constants_and_several_columns(save):
    path = save("LAC,CI,time\n0012,7.0,73000\n", "day=2019-03-04/cab.1.txt")
    source = opened(path, columns={"user": "$file", "end": {"value": T + 5}})
    assert streamed(source)[0] == [{"user": "cab.1", "time": T, "tower": "0012-7", "end": T + 5}]


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (pa.array([12, None], pa.int32()), [12, None]),
        (pa.array([12.0, float("nan"), 2.0**60]), [12, None, None]),
        (pa.array([2**64 - 1], pa.uint64()), ["18446744073709551615"]),
        (pa.array([" a ", "", "12.0", "4.6E+14"], pa.large_string()), ["a", None, "12", None]),
        (pa.array(["a ", " ", "a"] * 50).dictionary_encode(), ["a", None, "a"] * 50),
    ],
)
def test_ids_of_any_type(tmp_path, stored, expected):
    pq.write_table(pa.table({"user": stored}), tmp_path / "a")
    rows, _ = streamed(opened(tmp_path / "a", columns={"time": T, "tower": 1}))
    assert [row["user"] for row in rows] == expected


def test_sparks_old_timestamps_are_instants(tmp_path):
    table = pa.table({"user": ["a"], "time": [datetime.fromtimestamp(T, UTC)], "tower": [1]})
    pq.write_table(table, tmp_path / "a", use_deprecated_int96_timestamps=True, store_schema=False)
    assert streamed(opened(tmp_path / "a"))[0] == [{"user": "a", "time": T, "tower": 1}]


@pytest.mark.parametrize("seed", range(12))
def test_pieces_and_blocks_cover_each_line_once(save, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(detection, "_HEAD_BYTES", 200)
    monkeypatch.setattr(detection, "PIECE_BYTES", int(rng.integers(80, 400)))
    monkeypatch.setattr(text, "BLOCK_BYTES", int(rng.integers(60, 300)))
    rows = [{"user": "u" * rng.integers(1, 40), "time": T + i, "tower": str(i)} for i in range(60)]
    lines = ["A title", "and a second line of it", "user,time,tower", *(",".join(map(str, r.values())) for r in rows)]
    lines.insert(bad := int(rng.integers(20, 60)), "a,b,c,d")
    source = opened(save(("\r\n" if seed % 2 else "\n").join(lines)))
    assert len(source.pieces) > 3
    assert streamed(source) == (rows, 1)
    (fault,) = filter(None, map(source.first_fault, source.pieces))
    assert f"line {bad + 1}: 4 columns" in fault


def test_damage_never_raises_anything_else(save):
    rng = np.random.default_rng(0)
    for _ in range(150):
        data = np.frombuffer((CLEAN + BODY * 3).encode(), np.uint8).copy()
        data[rng.integers(len(HEADER) + 1, len(data), 5)] = rng.choice(list(b'",\n\r \xff\xe4;#.-'), 5)
        with contextlib.suppress(CitytideError):
            source = opened(save(data.tobytes()))
            rows, malformed = streamed(source)
            spoilt = malformed or any(None in row.values() for row in rows)
            assert bool(source.first_fault(source.pieces[0])) == bool(spoilt)


def test_row_groups_are_shared_out(tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "PIECE_ROWS", 4)
    pq.write_table(pa.Table.from_pylist([*ROWS * 3, ROWS[0] | {"time": None}]), tmp_path / "a", row_group_size=2)
    source = opened(tmp_path / "a")
    assert [piece.rows for piece in source.pieces] == [4, 4, 2]
    assert streamed(source)[0][:9] == ROWS * 3
    assert source.first_fault(source.pieces[2]).endswith("row 10: `time` is empty")


@pytest.mark.parametrize(
    ("line", "malformed", "fault"),
    [
        ("SECRET,2019-03-04", 1, "2 columns"),
        ('"SECRET,2019-03-04 07:30:00,116,39', 1, "a quote that never closes"),
        ('SECRET,2019-03-04 07:30:00,116,"39', 1, "a quote that never closes"),
        ("2019-03-04 07:30:00,SECRET,116,39", 0, "`time` is not a time"),
        ("SECRET,2019-03-04 07:30:00,,39", 0, "`lon` is empty"),
        ("4.60001E+14,2019-03-04 07:30:00,116,39", 0, "`user` was saved as a rounded number"),
    ],
)
def test_a_bad_line_spoils_only_itself_and_is_named(save, line, malformed, fault):
    source = opened(path := save(f"{CLEAN}\n{line}\n{BODY}"))
    rows, skipped = streamed(source)
    assert (rows[:3], rows[-3:], len(rows), skipped) == (ROWS, ROWS, 7 - malformed, malformed)
    message = source.first_fault(source.pieces[0])
    assert message.startswith(f"{path}, line 6: {fault}")
    assert "SECRET" not in message


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress((CLEAN + BODY * 9000).encode())[:-900], r"after line \d+: the file is truncated"),
        (b"PAR1" + bytes(50), "truncated or corrupt"),
        (CLEAN + "007,2019-03-0", "line 5: the file ends in the middle of a row"),
        (CLEAN + "x" * (2 << 20), "line 5: longer than the limit of 1 MB"),
        (bytes(range(256)), "not in a format"),
        ("", "is empty"),
        (BODY, r"no header: name its 4 columns in order with `header"),
        (CLEAN.replace("user", "who"), r"columns are who, time, lon, lat. Write `columns: \{user: COLUMN\}`"),
        (CLEAN.replace("lon,lat", "lat,lon"), r"swapped. Write `columns: \{lon: lat, lat: lon\}`"),
        (CLEAN.replace("116.", "440116."), "set `crs`"),
        (CLEAN.replace("2019-03-04", "03/04/2019"), "time_format: day_first"),
        (CLEAN.replace("2019-03-04 ", ""), "times of day alone"),
        ("user,time,lon,lon,lat\na,1551655800,116,117,39\n", "could both be `lon`"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) and "\n" not in value else "",
)
def test_refusals_name_the_file_and_the_cause(save, content, message):
    path = save(content)
    with pytest.raises(CitytideError, match=message) as refusal:
        streamed(opened(path))
    assert str(path) in str(refusal.value)
    assert ROWS[0]["user"] not in str(refusal.value)


@pytest.mark.parametrize(("early", "late"), [("04/03/2019", "13/03/2019"), ("3/4/2019", "3/13/2019")])
def test_a_later_file_tells_days_from_months(save, tmp_path, early, late):
    save(CLEAN.replace("2019-03-04", early), "a")
    save(CLEAN.replace("2019-03-04", late), "b")
    assert [row["time"] for row in streamed(opened(tmp_path))[0][::3]] == [T, T + 9 * 86_400]


def test_an_input_may_keep_another_clock(save):
    assert streamed(opened(save(CLEAN), timezone="UTC"))[0][0]["time"] == T + 8 * 3600


def test_descriptions_mask_people(save):
    shown = str(opened(save(CHINESE.encode("gbk"))).describe())
    assert "user <- 用户编号" in shown and "gb18030" in shown
    assert "user=***  time=2019-03-04 07:30:00+08:00  lon=116.39700" in shown
    assert ROWS[0]["user"] not in shown


def test_batches_from_spark_are_parsed_alike():
    batch = pa.record_batch({"who": ["007"], "TS": ["20190304073001"], "lng": [116.5], "lat": ["39,25"], "other": [1]})
    parse = open_batches(load_config({"timezone": "Asia/Shanghai"}), "signalling", batch, {"user": "who"})
    assert pickle.loads(pickle.dumps(parse))(batch).to_pylist() == [ROWS[1]]
    assert (
        open_batches(load_config({"timezone": "UTC"}), "signalling", batch[:0], {"user": "who"})(batch[:0]).num_rows
        == 0
    )
    config = load_config({"timezone": "UTC", "inputs": {"signalling": {"table": "db.t", "columns": {"user": "who"}}}})
    assert open_batches(load_config(config), "signalling", batch)(batch)["time"].to_pylist() == [T + 1 + 8 * 3600]


def test_tasks_import_nothing_heavy(save, tmp_path):
    save(SAVED["decimal commas"] + "x\n a ;2019/3/4 7:30;;\n", "a")
    save(SAVED["date and time"], "b")
    pq.write_table(pa.Table.from_pylist(ROWS * 50), tmp_path / "c")
    task = (
        "import pickle, sys; source = pickle.load(sys.stdin.buffer);"
        "print(sum(len(batch.rows) for piece in source.pieces for batch in source.read(piece)),"
        "*{'pandas', 'pyproj', 'shapely', 'pydantic', 'numba'} & set(sys.modules))"
    )
    sent = pickle.dumps(opened(tmp_path, crs="gcj02"))
    assert subprocess.check_output([sys.executable, "-c", task], input=sent).split() == [b"157"]


def test_real_records(real_data):
    cabs = real_data / "san-francisco/cabs"
    taxis = opened(cabs, "taxis", header=["lat", "lon", "occupied", "time"], columns={"vehicle": "$file"})
    first = next(taxis.read(taxis.pieces[0])).rows.slice(0, 1).to_pylist()
    assert first == [
        {"vehicle": "new_abboip", "time": 1213084687, "lon": -122.39488, "lat": 37.75134, "occupied": False}
    ]
    assert len(taxis.pieces) == 268
    columns = {"user": 1, "time": ["DAYS", "TIMES"], "lon": "CELLLNG", "lat": "CELLLAT"}
    hangzhou = opened(real_data / "hangzhou/signalling.csv", columns=columns).table()
    assert len(hangzhou) == 13_341
    assert hangzhou["time"][0].as_py() == datetime.fromisoformat("2021-10-25T21:34:18+08:00").timestamp()
