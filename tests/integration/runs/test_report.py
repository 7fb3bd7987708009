import base64
import re

import pytest
from published import run, write_results
from small_city import squares

from citytide.report import write_report
from citytide.report.colours import colours
from citytide.report.scores import verdict
from citytide.storage.results import result_path, stored_fingerprint
from citytide.storage.store import Manifest, Store


@pytest.fixture
def config(tmp_path):
    return write_results(tmp_path)


def test_the_report_stands_alone_and_shows_the_scores(config):
    page = write_report(config).read_text(encoding="utf-8").partition('<script id="data"')[0]
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert "<script" not in page
    text = " ".join(re.sub(r"<[^>]*>", " ", page).split())
    assert "ufai method 0.700 0.650-0.750 90% knn baseline 0.800" in text
    assert "&lt;script&gt;夜市 8 0.500" in text
    assert "ufai is 0.100 behind the baseline knn in macro-F1." in text
    assert "Out of date" not in text
    charts = [base64.b64decode(chart).decode() for chart in re.findall(r'base64,([^"]*)', page)]
    assert re.findall(r">([1357])</text>", charts[1]) == ["7", "1", "3", "5"] and "&lt;script&gt;夜市" in charts[1]


def test_the_report_names_inputs_and_settings_but_no_folder_and_logs_its_charts(fused_city):
    output = Store(fused_city.output).root
    page = (output / "report.html").read_text(encoding="utf-8")
    text = " ".join(re.sub(r"<[^>]*>", " ", page.partition('<script id="data"')[0]).split())
    assert "towers towers.csv 1" in text and "fusion.families ordered, linear" in text and "stays.radius_m 500" in text
    assert str(output.parent) not in page
    logged = {path.name for path in (output / "mlartifacts").rglob("*.svg")}
    assert logged == {"comparison.svg", "confusion_and_roc.svg", "data_quality.svg"}


def test_a_map_made_from_older_tables_says_so(config):
    store = Store(config.output)
    with store.drafting("regions") as draft:
        store.commit(draft, Manifest("2", {}, draft.write_geo(squares(4))))
    assert "Out of date: regions changed" in write_report(config).read_text(encoding="utf-8")


def test_without_its_map_a_result_is_not_current_and_the_report_says_that_nothing_ran(config):
    store = Store(config.output)
    assert stored_fingerprint(store, "ufai") == "f"
    for method in ("ufai", "tp2e", "embedding"):
        result_path(store, method).unlink()
    assert stored_fingerprint(store, "ufai") is None
    assert "No method has run" in write_report(config).read_text(encoding="utf-8")


def test_usual_uses_keep_their_colours_and_no_two_labels_share_one():
    few, many = colours(["work"]), colours(["airport", "work", "Residential", "居住区", *"abcdefghijkl"])
    assert few["work"] == many["work"]
    assert colours(["school"], ["airport", "school"])["school"] == colours(["airport", "school"])["school"]
    assert len(set(many.values())) == len(many) == 17


def test_a_lead_inside_the_interval_is_qualified():
    runs = [run("ufai", "method", 0.7), run("coordinates", "control", 0.68)]
    assert (
        verdict(runs) == "ufai is 0.020 ahead of the control coordinates in macro-F1, which lies within its interval."
    )
