"""The report of a simulated city of over 20,000 regions: its size, and the seconds to build, open and use it.

Usage: python benchmarks/report_speed.py FOLDER
"""

import sys
import time
from pathlib import Path

from measure import BIN, measure, simulated

import citytide

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from browser import Browser


def main():
    city = simulated(Path(sys.argv[1]), 150_000, 7, position="tower", side_km=35, taxis=300)
    quick = "--set=ufai.max_samples=1000", "--set=attstfn.max_epochs=2"  # the maps' size is what matters here
    print(measure(BIN / "citytide", "run", city / "CITY.yaml", *quick).output)
    built, page = measure(BIN / "citytide", "run", city / "CITY.yaml", "report"), city / "out" / "report.html"
    regions = citytide.read(city / "out", "fusion")
    print(f"{len(regions):,} regions: {page.stat().st_size / 1e6:.1f} MB, built in {built}")
    browser, middle = Browser(), regions.geometry.iloc[len(regions) // 2].centroid
    print(f"drawn after {browser.open(page):.1f} s")
    for name, action in {
        "a click": lambda: browser.click(middle),
        "another layer": lambda: browser.press("People"),
    }.items():
        started = time.perf_counter()
        action()
        browser.on_screen(middle)
        print(f"{name}: {time.perf_counter() - started:.2f} s")
    browser.driver.quit()


if __name__ == "__main__":
    main()
