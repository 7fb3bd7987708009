"""What the report says about each region when it is clicked. Every count here is ready to publish."""

from typing import Any

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from citytide.conf.settings import Config
from citytide.conf.tables.aggregates import DAY_SETS, Days
from citytide.conf.tables.records import FLOW_CHANNELS, HourlyMetadata
from citytide.storage.features.hourly_sums import hourly_sums
from citytide.storage.features.tower_allocation import TowerAllocation
from citytide.storage.features.weeks import usual_week
from citytide.storage.privacy.support import Support
from citytide.storage.privacy.suppression import pooled, withhold
from citytide.storage.store import Store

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
_DAY_TYPES: tuple[Days, ...] = ("working", "weekend")


def current_allocation(config: Config, store: Store) -> TowerAllocation:
    """Towers' people are shared as in `fusion`, unless those tables are of other regions."""
    shares = store.manifest("tower_shares") if config.shares_towers else None
    is_current = shares and shares.lineage["tables"]["regions"] == store.committed("regions").content_hash
    return TowerAllocation.of(store, ["tower_shares", "served_regions"] if is_current else [])


def describe_places(config: Config, store: Store) -> tuple[GeoDataFrame, dict[str, Any]]:
    """The regions that may be shown, and flat lists whose rows follow them."""
    allocation, details = current_allocation(config, store), dict[str, Any]()
    support = Support(config, store, allocation.regions["region"])
    listed = allocation.listed(config, support)
    if store.manifest("region_weeks"):
        details |= _curves(store, allocation, support, listed, config.privacy.min_count)
    if store.manifest("flows") and store.metadata("flows", HourlyMetadata).channels == FLOW_CHANNELS:
        net = _net_flows(store, allocation, support)[listed]
        details["net"] = np.where(np.isnan(net), np.array(None), np.nan_to_num(net).astype(int)).ravel().tolist()
    details["weekend"] = support.weekend
    regions = allocation.regions[listed]
    if store.manifest("pois"):
        pois = store.read("pois").to_pandas().sort_values("count", ascending=False, kind="stable")
        pois = pois.assign(row=pd.Index(regions["region"]).get_indexer(pois["region"]))
        pois = pois[pois["row"] >= 0].groupby("row").head(_THEMES)
        details["pois"] = {name: pois[name].tolist() for name in ("row", "category", "count")}
    return regions, details


def _curves(
    store: Store, allocation: TowerAllocation, support: Support, listed: np.ndarray, min_count: int
) -> dict[str, Any]:
    """By hour of the usual week: people present, or else thousandths of the region's trip ends."""
    week = usual_week(store, allocation.regions["region"], by_weekday=True)
    seen = week.weeks.reshape(168, -1)
    is_covered = week.is_seen.reshape(-1, *seen.shape).max(axis=2)
    is_covered = ~allocation.mostly(~is_covered, week.support)[listed] & seen.any(axis=1)

    def by_slot(name: str) -> np.ndarray:
        return week.sums[:, week.channels.index(name)].reshape(-1, *seen.shape).astype(float)

    if not week.counts_people:
        ends = (sum(map(by_slot, week.channels)) / np.where(seen > 0, seen, np.nan)).reshape(-1, 7, 24)
        ends = _shared(allocation, ends, support.runs[:, :7], support.events).reshape(-1, 168)
        return {"curves": _coded(_thousandths(ends, ends)[listed], is_covered)}

    def present(name: str) -> np.ndarray:
        counts = allocation(by_slot(name))[listed]
        # Where ids change, a person counts twice in that half hour, but not in the other one.
        least = np.where(seen > 0, counts / seen.clip(1), np.inf).min(axis=2)
        return np.where(least.round(6) >= min_count, counts.sum(axis=2) / seen.sum(axis=1).clip(1), 0)

    curves = {"curves": _coded(withhold(present("present"), min_count), is_covered), "countsPeople": True}
    if len(week.channels) == 1:
        return curves
    return curves | {
        "crowds": _coded(withhold(np.column_stack([present(name).max(axis=1) for name in _CROWDS]), min_count), True),
        "crowdNames": list(_CROWDS.values()),
    }


def _net_flows(store: Store, allocation: TowerAllocation, support: Support) -> np.ndarray:
    """By hour of working days, then of the weekend: arrivals less departures, in thousandths of both."""
    both = []
    for days in _DAY_TYPES:
        sums, covered = hourly_sums(store, "flows", allocation.regions["region"], days)
        arrivals, departures = sums.values()
        runs, covered = support.runs[:, DAY_SETS.index(days)], np.where(covered > 0, covered, np.nan)
        net, ends = (
            _shared(allocation, counts / covered, runs, support.events)
            for counts in (arrivals - departures, arrivals + departures)
        )
        both.append(_thousandths(net, ends))
    return np.stack(both, axis=1)


def _shared(allocation: TowerAllocation, values: np.ndarray, runs: np.ndarray, events: np.ndarray) -> np.ndarray:
    """Hours are pooled or withheld where their people were counted, so that no mix of regions can tell more."""
    safe = pooled(values, runs)
    return np.where(allocation.mostly(~np.isnan(safe), events), allocation(np.nan_to_num(safe)), np.nan)


def _thousandths(parts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Of the `ends` that a row shows. A share of all of them would tell how many are withheld."""
    return np.rint(1000 * parts / np.nansum(ends, axis=1, keepdims=True).clip(1e-9))


def _coded(values: np.ndarray, covered: np.ndarray | bool) -> list[int]:
    return np.where(covered, np.nan_to_num(values, nan=WITHHELD), NOT_COVERED).astype(int).ravel().tolist()
