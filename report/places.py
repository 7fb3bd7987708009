"""What the report says about each region when it is clicked. Every count here is ready to publish."""

from typing import Any

import numpy as np
import pandas as pd

from citytide.conf.settings import Config
from citytide.storage.sharing import Sharing
from citytide.storage.store import Store, read_parts
from citytide.storage.weeks import usual_week
from citytide.storage.withholding import pooled, public_regions, withhold
from citytide.udfs.columns import filled, positions_in

WITHHELD, NOT_COVERED = -1, -2  # in place of a count
_CROWDS = {
    "residents": "Live here",
    "workers": "Work here",
    "long_local": "Locals, staying long",
    "brief_local": "Locals, briefly",
    "long_visiting": "Visitors, staying long",
    "brief_visiting": "Visitors, briefly",
}
_THEMES = 5


def current_sharing(config: Config, store: Store) -> Sharing:
    """Towers' people are shared as in `fusion`, unless those tables are of other regions."""
    shares = store.manifest("tower_shares") if config.shares_towers else None
    is_current = shares and shares.recipe["tables"]["regions"] == store.committed("regions").edition
    return Sharing.of(store, ["tower_shares", "served_regions"] if is_current else [])


def describe_places(config: Config, store: Store, sharing: Sharing) -> dict[str, Any]:
    """Flat lists whose rows follow `sharing.regions`."""
    ids, details = sharing.regions["region"], dict[str, Any]()
    public = (
        sharing.mostly(public_regions(config, store, ids)) if store.manifest("support") else np.zeros(len(ids), bool)
    )
    if store.manifest("region_weeks"):
        details |= _curves(store, sharing, public, config.privacy.min_count)
    if store.manifest("flows"):
        details["net"] = _net_flows(store, sharing, public, config.privacy.min_count)
    if store.manifest("pois"):
        pois = store.read("pois").to_pandas().sort_values("count", ascending=False, kind="stable")
        pois = pois.assign(row=pd.Index(ids).get_indexer(pois["region"])).groupby("row").head(_THEMES)
        details["pois"] = {name: pois[name].tolist() for name in ("row", "category", "count")}
    return details


def _curves(store: Store, sharing: Sharing, public: np.ndarray, min_count: int) -> dict[str, Any]:
    """By hour of the usual week: people present, or else thousandths of the region's trip ends."""
    week = usual_week(store, sharing.regions["region"])
    seen = week.weeks.reshape(168, -1).sum(axis=1)

    def hourly(name: str) -> np.ndarray:
        counts = week.sums[:, week.channels.index(name)]
        return sharing(counts.reshape(len(counts), 168, -1).sum(axis=2, dtype=float)) / seen.clip(1)

    if not week.counts_people:
        ends = hourly("arrivals") + hourly("departures")
        shares = np.full(ends.shape, np.nan)
        if seen.any():
            shown = np.ix_(public, seen > 0)
            shares[shown] = _thousandths(ends[shown], ends[shown], seen[seen > 0], min_count)
        return {"curves": _coded(shares, seen > 0)}
    return {
        "curves": _coded(withhold(hourly("present"), min_count), seen > 0),
        "crowds": _coded(withhold(np.column_stack([hourly(name).max(axis=1) for name in _CROWDS]), min_count), True),
        "crowdNames": list(_CROWDS.values()),
    }


def _net_flows(store: Store, sharing: Sharing, public: np.ndarray, min_count: int) -> list[int | None]:
    """By hour of Monday to Friday, then of the weekend: arrivals less departures, in thousandths of both."""
    names = sharing.names
    sums = np.zeros((2, len(names) * 48))
    for path in store.paths("flows"):
        rows = read_parts("flows", [path], coded=["region"])
        region = positions_in(rows["region"], names)
        cell = (region * 48 + (filled(rows["weekday"], 0) >= 5) * 24 + filled(rows["hour"], 0))[region >= 0]
        for total, column in zip(sums, ("arrivals", "departures"), strict=True):
            total += np.bincount(cell, filled(rows[column], 0)[region >= 0], len(total))
    arrivals, departures = (sharing(total.reshape(len(names), 48)).reshape(-1, 24) for total in sums)
    net = _thousandths(arrivals - departures, arrivals + departures, 1, min_count)
    shown = public.repeat(2)[:, None] & ~np.isnan(net)
    return np.where(shown, np.nan_to_num(net).astype(int), np.array(None)).ravel().tolist()


def _thousandths(parts: np.ndarray, ends: np.ndarray, weeks: np.ndarray | int, min_count: int) -> np.ndarray:
    """Of each row's `ends`, which are means over so many `weeks`."""
    return np.rint(1000 * pooled(parts, ends * weeks, min_count) / ends.sum(axis=1, keepdims=True).clip(1e-9))


def _coded(values: np.ndarray, covered: np.ndarray | bool) -> list[int]:
    return np.where(covered, np.nan_to_num(values, nan=WITHHELD), NOT_COVERED).astype(int).ravel().tolist()
