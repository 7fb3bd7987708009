"""What a reader sees and clicks, checked against the tables."""

import http.server
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from browser import DRIVER, Browser
from published import FORMULA, ODD, write_results
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait
from small_city import squares

import citytide
from citytide.conf.settings import Report
from citytide.report import write_report

pytestmark = pytest.mark.skipif(not DRIVER, reason="needs Chromium and its driver: apt install chromium-driver")
MIDDLES = squares(16).geometry.representative_point()


@pytest.fixture(scope="module")
def chromium():
    browser = Browser()
    yield browser
    browser.driver.quit()


@pytest.fixture
def browser(chromium):
    yield chromium
    assert chromium.errors() == [] and chromium.requests() == []


def test_layers_slider_and_day_types(browser, tmp_path):
    browser.open(write_report(write_results(tmp_path)))
    legend = [[ODD, "3", "19%"], [FORMULA, "1", "6%"], ["work", "8", "50%"], ["unknown", "4", "25%"]]
    assert browser.rows("#legend") == legend
    unsure, *others = browser.colours_at(MIDDLES[[0, 1, 8, 9, 15]])
    assert others == ["#0072B2", "#009E73", "#E3E3E3", "#E69F00"] and unsure.startswith("#99C")  # 40% of the blue
    browser.find("#shade").click()
    assert browser.colours_at(MIDDLES[:1]) == ["#0072B2"]

    browser.press("tp2e")
    assert browser.rows("#legend") == [["food", "16", "100%"]]
    browser.find("#slider").send_keys(Keys.RIGHT * 8)
    assert browser.find("#moment").text == "20:00"
    assert browser.rows("#legend") == [["bars", "3", "19%"], ["unknown", "13", "81%"]]
    assert browser.colours_at(MIDDLES[[2, 3]]) == ["#E69F00", "#E3E3E3"]

    browser.press("embedding")
    assert browser.rows("#flows") == [["1", "–", "1,500"], ["2", "–", "–"]]
    browser.press("weekend")
    assert (browser.rows("#legend"), browser.rows("#flows")) == ([["type 1", "16", "100%"]], [["1", "45"]])
    browser.click(MIDDLES[15])
    assert [row[:2] for row in browser.rows("#verdicts")] == [
        ["ufai ", ODD],
        ["tp2e 20:00", "unknown"],
        ["embedding weekend", "type 1"],
    ]


def test_a_clicked_region_shows_what_the_tables_hold(browser, fused_city, tmp_path):
    output = shutil.copytree(fused_city.output, tmp_path / "out", symlinks=True)
    page = write_report(citytide.load_config(fused_city.model_dump() | {"output": output, "privacy": {"min_count": 4}}))
    tables = ("fusion", "region_weeks", "tower_shares", "flows", "pois")
    fusion, weeks, shares, flows, pois = (citytide.read(fused_city.output, name) for name in tables)
    counts = dict(zip(weeks["region"], np.stack(weeks["x"]).reshape(-1, 10, 7, 24, 2), strict=True))
    shares = shares[shares["source"].isin(counts)]
    shared = {
        region: sum(
            share * counts[source].astype(float) for source, share in zip(own["source"], own["share"], strict=True)
        )
        for region, own in shares.groupby("region")
    }
    shared = {region: own.mean(axis=3) * (own.min(axis=3).round(6) >= 4) for region, own in shared.items()}
    region = max(shared, key=lambda name: shared[name][0].max())
    own, row = shared[region], fusion.set_index("region").loc[region]

    def published(count, few):
        return few if count < 4 else str(int(count / 4 + 0.5) * 4)

    browser.open(page)
    assert {label: int(count) for label, count, _ in browser.rows("#legend")} == dict(fusion["label"].value_counts())
    browser.click(row.geometry.centroid)
    assert browser.find("#verdicts h3").text == f"Region {region}"
    assert browser.rows("#verdicts")[0][:2] == ["fusion ", row["label"]]
    assert browser.find("#verdicts ul").text.splitlines() == row["reasons"].split("; ")
    curves = [cells[1:] for cells in browser.rows("#curves")]
    assert curves == [[published(count, "<4") for count in hour] for hour in own[0].T]
    assert len({cell for hour in curves for cell in hour}) > 2
    assert [cells[2] for cells in browser.rows("#crowds")[:2]] == [published(own[c].max(), "under 4") for c in (1, 2)]
    themes = pois[pois["region"] == region].set_index("category")["count"].nlargest(5)
    assert [float(cells[2]) for cells in browser.rows("#pois")] == themes.tolist()

    support = citytide.read(output, "support").set_index("region")
    net, ends, shown, every = np.zeros((4, 24))
    for source, share in shares[shares["region"] == region][["source", "share"]].to_numpy():
        hourly = flows[(flows["region"] == source) & (flows["weekday"] < 5)].groupby("hour")[["arrivals", "departures"]]
        runs, events = support["runs"][source].reshape(10, 24)[7], share * support["events"][source]
        means = hourly.sum().reindex(range(24), fill_value=0).groupby(runs).transform("mean").mul(runs >= 0, axis=0)
        net, ends = net + share * (means["arrivals"] - means["departures"]), ends + share * means.sum(axis=1)
        shown, every = shown + events * (runs >= 0), every + events
    expected = (100 * net / ends[2 * shown >= every].sum()).where(2 * shown >= every)
    found = [float(cells[1].replace("–", "nan")) for cells in browser.rows("#net")]
    np.testing.assert_allclose(found, expected, atol=0.051)
    assert expected.nunique() > 5

    browser.press("People")
    browser.find("#slider").send_keys(Keys.RIGHT * 24)
    crowded = sum(values[0, 1, 12] >= 4 for values in shared.values())
    assert browser.find("#moment").text == "Tue 12:00"
    assert browser.rows("#legend")[0][:2] == ["under 4", str(len(fusion) - crowded)]

    browser.press("Label next")
    first = citytide.read(fused_city.output, "fusion_to_label").iloc[0]
    browser.find("#find input").send_keys(first["region"], Keys.ENTER)
    assert ["Label next ", "the first ten: number 1", ""] in browser.rows("#verdicts")
    assert browser.colours_at([first.geometry.centroid]) == ["#882255"]


def test_a_phone_needs_no_sideways_scrolling_and_squares_stay_square(browser, fused_city):
    browser.open(Path(fused_city.output) / "report.html", 390, 844)
    assert browser.driver.execute_script("return document.documentElement.scrollWidth") <= 390
    corners = (
        citytide.read(fused_city.output, "fusion").to_crs(32650).geometry[:1].centroid.buffer(3000, 1).to_crs(4326)
    )
    east, south, west, north = (np.array(browser.on_screen(at)) for at in corners.extract_unique_points().explode())
    assert np.hypot(*(east - west)) == pytest.approx(np.hypot(*(north - south)), rel=0.02)


def test_tiles_are_fetched_only_when_asked_for(chromium, tmp_path):
    asked = []

    class Tiles(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Tiles) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        report = Report(base_map=f"http://127.0.0.1:{server.server_port}/{{z}}/{{x}}/{{y}}.png")
        chromium.open(write_report(write_results(tmp_path).model_copy(update={"report": report})))
        assert chromium.requests() == asked == []
        chromium.find("#base-map").click()
        zoom, column, _ = WebDriverWait(None, 10, 0.05).until(lambda _: asked)[0][1:].split("/")
        assert (int(column) + 0.5) / 2 ** int(zoom) * 360 - 180 == pytest.approx(116.02, abs=0.2)
        chromium.driver.get("about:blank")
        server.shutdown()


def test_a_notebook_shows_the_map(browser, tmp_path):
    page = tmp_path / "notebook.html"
    page.write_text(
        f'<meta charset="utf-8"><link rel="icon" href="data:,">{citytide.show(write_results(tmp_path))._repr_html_()}'
    )
    browser.errors(), browser.requests()
    browser.driver.get(page.as_uri())
    browser.driver.switch_to.frame(0)
    browser.wait_for_map()
    assert browser.rows("#legend")[0] == [ODD, "3", "19%"]
