"""A setting means what was written, or the run says why not."""

import pytest

import citytide
from citytide import CitytideError, load_config
from citytide.containers import require_lasting_output


@pytest.fixture
def load(tmp_path):
    def config(text, *overrides):
        (tmp_path / "CITY.yaml").write_text(f"timezone: Europe/Oslo\n{text}")
        return load_config(tmp_path / "CITY.yaml", overrides)

    return config


def test_words_and_codes_stay_as_they_were_written(load):
    assert load("holidays: NO").holidays == load("", "holidays=NO").holidays == "NO"
    assert load("holidays: false").holidays is False
    codes = load("label_map: {010: a, 1.10: b, 1.1: c, NO: d, 1_0: e, 12:30: f, 2019-03-04: g, 7: on}").label_map
    assert codes == {
        "010": "a",
        "1.10": "b",
        "1.1": "c",
        "NO": "d",
        "1_0": "e",
        "12:30": "f",
        "2019-03-04": "g",
        "7": "on",
    }
    assert load("inputs: {pois: {path: a, header: [no, y, x]}}").inputs.pois.header == ["no", "y", "x"]


def test_numbers_switches_and_anchors_are_still_read(load):
    config = load(
        "privacy: {min_count: 050}\nsimulated: yes\nstays: {radius_m: 2.50e+2}\ncategories: {level: null}\n"
        "change: {before: [2019-03-04, 2019-03-10], after: [2019-03-11, 2019-03-24]}\n"
        "inputs: {pois: &a {path: a, columns: {count: 0.50}}, attributes: {<<: *a, path: b}}"
    )
    assert (config.privacy.min_count, config.simulated, config.stays.radius_m) == (50, True, 250)
    assert (config.categories.level, config.change.after[1].day) == (None, 24)
    assert config.inputs.attributes.columns["count"].value == "0.50"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("privacy: {min_count: 50}\nprivacy: {}", "`privacy` is given twice, on lines 2 and 3"),
        ("stays: {radius_m: 1, 'radius_m': 2}", "`radius_m` is given twice, on line 2"),
        ("label_map: {work: [B1], other: [B1]}", "'B1' is in both work and other"),
        ("privacy: {min_count: true}", "min_count takes a number, not true"),
        ("holidays: no", "write false for no holidays"),
        ("stays: {radius_m: inf}", "finite"),
        ("trips: {source: taxis}\ninputs: {signalling: a}", "trips.source is taxis, which is not among"),
    ],
)
def test_what_would_change_in_silence_is_refused(load, text, message):
    with pytest.raises(CitytideError, match=message):
        load(text)


@pytest.mark.parametrize(
    ("variables", "cluster"),
    [
        (["CONTAINER_ID"], "YARN"),
        (["SPARK_YARN_STAGING_DIR"], "YARN"),
        (["KUBERNETES_SERVICE_HOST", "SPARK_DRIVER_BIND_ADDRESS"], "Kubernetes"),
    ],
)
def test_an_output_that_would_end_with_its_container_is_refused(load, tmp_path, monkeypatch, variables, cluster):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.path.ismount", lambda folder: str(folder) == "/mnt/shared")
    for name in variables:
        monkeypatch.setenv(name, "1")
    with pytest.raises(CitytideError, match=f"{cluster} deletes that"):
        citytide.run(load("inputs: {signalling: a}"))
    assert not (tmp_path / "out").exists()
    for lasting in ("hdfs:///data/city", "/mnt/shared/city"):
        require_lasting_output(load(f"output: {lasting}"))
