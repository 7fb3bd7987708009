"""The report in headless Chromium."""

import io
import json
import os
import shutil

import numpy as np
from matplotlib.image import imread
from selenium import webdriver
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.support.wait import WebDriverWait

from citytide.udfs.geo.coordinates import from_wgs84

DRIVER = shutil.which("chromedriver")
_QUIET = "headless disable-gpu disable-background-networking disable-component-update disable-sync no-first-run"
_ON_SCREEN = """
const view = Bokeh.index.find_one(explorer.map.plot), box = view.el.getBoundingClientRect();
return [box.left + view.frame.x_scale.compute(arguments[0]), box.top + view.frame.y_scale.compute(arguments[1])];
"""
# Bokeh paints on a timer and then a frame. Its own `ready` promise is at times left pending.
_PAINTED = "setTimeout(() => requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(arguments[0]))), 60)"


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        for flag in [*_QUIET.split(), "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]:
            options.add_argument(f"--{flag}")
        if os.geteuid() == 0:  # Chromium's sandbox doesn't start as root
            options.add_argument("--no-sandbox")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(DRIVER))

    def open(self, path, width=1366, height=768):
        """Returns the seconds until the map was drawn."""
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        self.errors(), self.requests()
        self.driver.get(path.as_uri())
        return self.wait_for_map()

    def wait_for_map(self):
        wait = WebDriverWait(self.driver, 10, 0.05)
        return int(wait.until(lambda driver: driver.execute_script("return document.body.dataset.readyMs"))) / 1000

    def errors(self):
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["level"] in ("SEVERE", "WARNING")]

    def requests(self):
        events = (json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance"))
        urls = (event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent")
        return [url for url in urls if not url.startswith(("data:", "blob:", "file:"))]

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def press(self, text):
        self.driver.find_element("xpath", f"//button[. = '{text}']").click()

    def rows(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(r => [...r.cells].map(c => c.textContent))"
        return self.driver.execute_script(script, f"{selector} tr:has(td)")

    def on_screen(self, point):
        self.driver.execute_async_script(_PAINTED)
        return [
            round(pixel) for pixel in self.driver.execute_script(_ON_SCREEN, *from_wgs84(point.x, point.y, "EPSG:3857"))
        ]

    def click(self, point):
        actions = ActionChains(self.driver, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(*self.on_screen(point)).click()
        actions.perform()
        WebDriverWait(self.driver, 5, 0.05).until(lambda _: self.find("#region").is_displayed())

    def colours_at(self, points):
        places = [self.on_screen(point) for point in points]
        pixels = np.rint(255 * imread(io.BytesIO(self.driver.get_screenshot_as_png()))).astype(int)
        return ["#{:02X}{:02X}{:02X}".format(*pixels[y, x, :3]) for x, y in places]
