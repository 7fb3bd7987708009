"""`forget` forgets whom and what it is told to, or says that it did not."""

import pandas as pd
import pytest
from cities import dwell, records, spans
from growing_city import City

import citytide
from citytide.cli import main
from citytide.jobs import frames
from citytide.storage.privacy.forgotten import Forgotten
from citytide.storage.reading.id_lists import read_ids
from citytide.storage.store import Store

A, B, C = (f"46000123456700{number}" for number in (1, 2, 3))
CONFIG = citytide.load_config(
    {"timezone": "Asia/Shanghai", "inputs": {"taxis": {"path": "a", "columns": {"vehicle": "牌照"}}}}
)


@pytest.mark.parametrize(
    "content",
    [
        f"{A}\n{B}",
        f'"{A}"\r\n"{B}"\r\n',
        f"{A},2019-04-01\n{B},2019-04-02\n",
        f'"{A}"\n{B},2019-04-01\n',
        f"{A};asked;2019-04-01\n\n{B}\n",
        f"\ufeffIMSI\n{A}\n {B} \n",
        f"asked,user\n2019-04-01,{A}\n2019-04-01,{B}\n",
        f"日期\t牌照\n2019-04-01\t{A}\n2019-04-01\t{B}\n".encode("gbk"),
        f"{A}\r\n{B}\r\n".encode("utf-16"),
        *("header.xlsx", "bare.xlsx", "ids.parquet"),
    ],
)
def test_a_list_of_ids_is_read_as_it_was_saved(tmp_path, content):
    rows, path = pd.DataFrame({"imsi": [int(A), int(B)]}), tmp_path / "ids.txt"
    if content == "ids.parquet":
        rows.to_parquet(path)
    elif content in ("header.xlsx", "bare.xlsx"):
        rows.to_excel(path := tmp_path / content, index=False, header=content == "header.xlsx")
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    assert read_ids(CONFIG, str(path)) == [A, B]


def test_a_first_id_is_never_taken_for_a_title_and_a_rounded_one_is_refused(tmp_path):
    (path := tmp_path / "ids.txt").write_text(f"京A 12345\n{A}\n", "utf-8")
    assert read_ids(CONFIG, str(path)) == ["京A 12345", A]
    path.write_text(f"{A}\n4.60001E+14\n")
    with pytest.raises(citytide.CitytideError, match=r"line 2.*lost digits"):
        read_ids(CONFIG, str(path))


def test_ids_side_by_side_on_one_line_are_refused_and_one_alone_is_not(tmp_path):
    (path := tmp_path / "ids.txt").write_text(f"{A}\n")
    assert read_ids(CONFIG, str(path)) == [A]
    path.write_text(f"{A},{B},{C}\n")
    with pytest.raises(citytide.CitytideError, match="each id on a line of its own"):
        read_ids(CONFIG, str(path))


@pytest.fixture
def city(spark, tmp_path):
    return City(
        tmp_path,
        records({user: [r for day in range(0, 120, 24) for r in dwell(day + 9, day + 12, 0)] for user in (A, B, C)}),
    )


def test_it_says_how_many_ids_matched_and_fails_if_none_did(city, capsys):
    city.add(0)
    city.run("stays")

    def forget(text):
        (city.folder / "ids.txt").write_text(text)
        return main(["forget", str(city.yaml), "--people", str(city.folder / "ids.txt")]), capsys.readouterr().err

    status, said = forget("1\n2\n")
    assert status == 1 and "None of the 2 ids in" in said and Forgotten.of(Store(city.output)) == Forgotten()
    status, said = forget(f'"{A}"\n{B},2019-04-01\n9\n')
    assert status == 0 and "2 of 3 ids matched; 1 matched nobody" in said and A not in said
    assert [spans(city.output, user) for user in (A, B, C)] == [[], [], [(9, 12)]]
    status, said = forget(A)
    assert status == 0 and "0 of 1 ids matched; 1 had been forgotten before" in said


@pytest.mark.parametrize("first_day", ["2019-03-01", None])
def test_forgotten_dates_stay_out_though_no_file_had_held_them(city, first_day):
    city.add(1, 3)
    city.run("stays")
    citytide.forget(city.yaml, first_day=first_day, last_day="2019-03-06")
    city.add(0, 2, 4)
    assert spans(city.run("stays"), A) == [(81, 84), (105, 108)]
    citytide.forget(city.yaml, first_day="2019-03-06", undo=True)
    assert spans(city.output, A) == [(57, 60), (81, 84), (105, 108)]


def test_an_open_end_takes_the_gaps_and_not_the_days_to_come(city):
    city.add(0, 1, 3)
    city.run("stays")
    citytide.forget(city.yaml, first_day="2019-03-05")
    city.add(2, 4)
    assert spans(city.run("stays"), A) == [(9, 12), (105, 108)]


def test_the_dataframe_functions_leave_them_out(spark, city):
    city.add(*range(5))
    city.run("stays")
    raw = spark.createDataFrame(city.rows)
    earlier = spark.createDataFrame(frames.stays(raw, city.yaml).toArrow())
    citytide.forget(city.yaml, A, first_day="2019-03-05", last_day="2019-03-06")
    stored = citytide.read(city.output, "stays").sort_values(["user", "start"], ignore_index=True)
    found = frames.stays(raw, city.yaml).toArrow().to_pandas().sort_values(["user", "start"], ignore_index=True)
    assert len(stored) == 6
    pd.testing.assert_frame_equal(found, stored, check_dtype=False)
    anchors = frames.anchors(earlier, city.yaml).toArrow().to_pandas()
    assert set(anchors["user"]) == set(stored["user"]) and anchors["days"].max() == 2
