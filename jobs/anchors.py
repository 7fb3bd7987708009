"""Stays to `anchors`: each user's home, workplace and days in town, per period."""

import numpy as np
import pyarrow as pa

from citytide.jobs.local_days import LocalDays
from citytide.udfs.anchors import find_anchors
from citytide.udfs.columns import nullable, run_bounds
from citytide.udfs.locators import Locator


class AnchorFinder:
    def __init__(self, days: LocalDays, locator: Locator) -> None:
        self._timeline, self._periods, self._locator = days.timeline, days.periods, locator
        self._radius_m, self._local_share = float(days.config.stays.radius_m), days.config.anchors.local_share

    def table(self, stays: np.ndarray) -> pa.Table:
        """`stays` are whole users' stays, by user and time."""
        anchors = find_anchors(stays, run_bounds(stays["user"]), self._periods, self._radius_m, self._timeline)
        periods = self._periods[anchors["period"]]
        columns = {
            "user": anchors["user"].copy(),
            "period": pa.array((self._timeline.monday + periods["first"]).astype(np.int32), pa.date32()),
        }
        for anchor in ("home", "work"):
            lon, lat = anchors[f"{anchor}_lon"].copy(), anchors[f"{anchor}_lat"].copy()
            columns[f"{anchor}_lon"], columns[f"{anchor}_lat"] = nullable(lon), nullable(lat)
            columns[f"{anchor}_region"] = self._locator.locate(lon, lat)
        days = anchors["days"].astype(np.int32)
        return pa.table(columns | {"days": days, "local": days >= self._local_share * periods["observed"]})
