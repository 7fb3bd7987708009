"""How much data lies behind the maps."""

from typing import Any

import numpy as np

from citytide.storage.store import Store
from citytide.storage.withholding import withhold


def input_summaries(store: Store, min_count: int) -> list[dict[str, Any]]:
    if store.manifest("quality") is None:
        return []

    def shown(count: float) -> str:
        published = float(withhold(count, min_count))
        return f"under {min_count}" if np.isnan(published) else f"{published:,.0f}"

    summaries = []
    for name, rows in store.read("quality").to_pandas().groupby("input"):
        totals = rows.groupby("measure")["value"].sum()
        days, users = rows.loc[rows["measure"] == "used", "day"].dropna(), rows.loc[rows["measure"] == "users", "value"]
        cells = {
            "days": f"{days.min()} to {days.max()}" if len(days) else "",
            "users a day": shown(users.median()) if len(users) else "",
            "records used": shown(totals.get("used", 0)),
            "set aside": shown(totals["records"] - totals.get("used", 0)),
            "hours of outage": f"{totals.get('outage_hours', 0):.0f}",
        }
        summaries.append({"name": name, "cells": cells})
    return summaries
