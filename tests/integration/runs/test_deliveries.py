"""Files that come twice, come wrong, or come under last night's name."""

import shutil

import pandas as pd
import pytest
from cities import build, dwell, records, spans
from growing_city import City, given_flows, given_trips, taxis

import citytide
from citytide.cli import main

pytestmark = pytest.mark.usefixtures("spark")


@pytest.fixture(autouse=True)
def one_key(monkeypatch):
    monkeypatch.setenv("CITYTIDE_KEY", "a key that both outputs share")


@pytest.mark.parametrize(
    ("name", "rows", "time", "table"),
    [
        ("trips", given_trips, "start", "trips"),
        ("flows", given_flows, "time", "flows"),
        ("taxis", taxis, "time", "trips"),
    ],
)
def test_a_day_delivered_twice_counts_once(tmp_path, capsys, name, rows, time, table):
    city = City(tmp_path, rows(), name, time)
    city.add(0, 1, 2)
    shutil.copy(city.raw / "1.parquet", city.raw / "1 (1).parquet")
    city.run(table)
    assert "1 (1).parquet holds the same rows as" in capsys.readouterr().err
    city.add(3)
    pd.read_parquet(city.raw / "2.parquet").to_csv(city.raw / "2.csv.gz", index=False)
    city.delete(1)
    city.run(table, "quality")
    city.assert_as_fresh(tables=(table, "quality"))


@pytest.mark.parametrize(("name", "rows", "time"), [("trips", given_trips, "start"), ("flows", given_flows, "time")])
def test_a_day_that_two_deliveries_hold_counts_once_in_any_order_of_rows(tmp_path, capsys, name, rows, time):
    city = City(tmp_path, rows(), name, time)
    city.rows = city.rows.round(dict.fromkeys(city.rows.select_dtypes(float), 6))

    def deliver(*days):
        path = city.raw / f"{days[0]}-{days[-1]}.csv"
        city.rows[city.day.isin(days)].sample(frac=1, random_state=0).to_csv(path, index=False)
        city.run(name, "quality")
        city.assert_as_fresh(city.day <= days[-1], (name, "quality"))
        return path

    city.add(0, 1)
    overlapping = deliver(1, 2)
    assert "several files hold the same rows of 2019-03-05, which count once" in capsys.readouterr().err
    city.delete(1)
    deliver(2, 3)
    citytide.withdraw(city.yaml, overlapping, city.raw / "1.parquet")
    city.assert_as_fresh(city.day.isin([0, 2, 3]), (name,))


def test_regions_with_equal_flows_are_no_repeats(tmp_path):
    (flows := tmp_path / "flows").mkdir()
    for region in ("50N_1700_17600", "50N_1700_17601"):
        (flows / f"{region}.csv").write_text(f"region,time,arrivals,departures\n{region},2019-03-04 08:00,3,4\n")
    assert citytide.read(build(tmp_path, "flows", flows=flows), "flows")["arrivals"].tolist() == [3, 3]


def test_small_inputs_count_once_and_files_that_only_begin_alike_both_count(tmp_path):
    for name in ("pois", "attributes"):
        (tmp_path / name).mkdir()
    region, trips = "50N_1700_17600", pd.DataFrame({"origin": ["50N_1700_17600"], "destination": ["50N_1700_17600"]})
    for name in ("pois", "attributes"):
        for file, second in (("a.csv", "bar"), ("again.csv", "bar"), ("b.csv", "park")):
            (tmp_path / name / file).write_text(f"region,category,count\n{region},school,2\n{region},{second},1\n")
    (tmp_path / "attributes" / "sorted.csv").write_text(f"region,category,count\n{region},bar,1\n{region},school,2\n")
    output = build(
        tmp_path, "pois", "attributes", trips=trips, pois=tmp_path / "pois", attributes=tmp_path / "attributes"
    )
    for name in ("pois", "attributes"):
        assert citytide.read(output, name).set_index("category")["count"].to_dict() == {
            "bar": 1,
            "park": 1,
            "school": 4,
        }


def test_a_copy_of_a_vehicles_file_is_no_other_vehicle(tmp_path):
    (cabs := tmp_path / "cabs").mkdir()
    rows = taxis().query("vehicle == 'a'").drop(columns="vehicle")[:300]
    for name in ("one", "one - Copy", "two"):
        rows.to_csv(cabs / f"{name}.csv", index=False)
    output = build(tmp_path, "trips", taxis={"path": cabs, "columns": {"vehicle": "$file"}})
    assert set(citytide.read(output, "trips")["user"]) == set(citytide.pseudonyms(output, ["one", "two"]))


@pytest.mark.parametrize("deleted", [True, False])
def test_a_wrong_file_is_withdrawn(tmp_path, capsys, deleted):
    city = City(tmp_path, given_trips(), "trips", "start")
    city.add(0, 1, 2)
    (wrong := city.raw / "wrong.csv").write_text(city.rows[city.day == 1].assign(user=99).to_csv(index=False))
    assert (
        99
        in citytide.read(city.run("flows"), "trips")["user"].map({citytide.pseudonyms(city.output, [99])[0]: 99}).values
    )
    if deleted:
        wrong.unlink()
        assert main(["run", str(city.yaml), "trips", "--from=2019-03-05", "--to=2019-03-05"]) == 1
        assert "citytide withdraw CITY.yaml FILE" in capsys.readouterr().err
    assert main(["withdraw", str(city.yaml), str(city.raw / "never.csv")]) == 1
    assert main(["withdraw", str(city.yaml), str(wrong)]) == 0
    city.assert_as_fresh(city.day < 3, ("trips", "flows"))
    city.add(3)
    city.run("flows")
    city.assert_as_fresh(tables=("trips", "flows"))


def test_a_file_overwritten_with_later_days_keeps_the_earlier_and_a_corrected_one_does_not(tmp_path):
    city = City(tmp_path, records({"a": [r for day in range(0, 144, 24) for r in dwell(day + 9, day + 12, 0)]}))

    def deliver(*days):
        city.rows[city.day.isin(days)].to_parquet(city.raw / "latest.parquet")
        return [int(start // 24) for start, _ in spans(city.run("stays"), "a")]

    assert deliver(0) == [0]
    assert deliver(1, 2) == [0, 1, 2]
    assert deliver(2, 3, 4) == [0, 1, 2, 3, 4]
    assert deliver(2, 3) == [0, 1, 2, 3]
