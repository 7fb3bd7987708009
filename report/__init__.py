"""Charts and the HTML report."""

from pathlib import Path

from citytide.conf.settings import Config


def write_report(config: Config) -> Path:
    """Write `report.html` under `output`: one file that needs no network."""
    from citytide.report.page import write_page

    return write_page(config)
