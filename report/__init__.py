"""Charts, the HTML report and exports."""

from citytide.conf.settings import Config
from citytide.storage.locations import Location
from citytide.storage.store import Store


def write_report(config: Config, store: Store | None = None) -> Location:
    """Write `report.html` under `output`: one file that needs no network."""
    from citytide.report.page import write_page

    return write_page(config, store or Store(config.output))
