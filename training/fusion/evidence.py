"""All that the tables say about each region, with each tower's people shared over the area that it serves."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
from geopandas import GeoDataFrame
from scipy.sparse import csr_array

from citytide.conf.settings import Config
from citytide.conf.tables.aggregates import LINK_KINDS
from citytide.storage.features.hourly_sums import hourly_sums
from citytide.storage.features.tower_allocation import TowerAllocation
from citytide.storage.features.untimed import tables_read
from citytide.storage.features.weeks import UsualWeek, usual_week
from citytide.storage.privacy.support import Support
from citytide.storage.store import Store, read_parts
from citytide.udfs.aggregates.trip_profiles import WIDTHS
from citytide.udfs.columns import filled, positions_in
from citytide.udfs.geo.shapes import measured

_MAX_CATEGORIES = 40


@dataclass(frozen=True)
class Evidence:
    """Rows follow `regions`. What the inputs don't give is empty."""

    regions: GeoDataFrame  # region, lon, lat, km2, geometry
    allocation: TowerAllocation
    spread: np.ndarray  # how many times more people stand behind a region's shape than its share of them
    week: UsualWeek | None
    flows: UsualWeek | None  # where the week is of a `presence` input
    activity: np.ndarray  # its share of the people, or of the trip ends, but `least` where that is too few
    least: float
    unshared: np.ndarray  # its sums of people present, or of arrivals and departures, where they were counted
    profiles: dict[str, np.ndarray]
    links: dict[str, csr_array]  # by kind, from origin to destination, between where people were counted
    pois: pd.DataFrame
    enough: np.ndarray
    listed: np.ndarray  # whether it gets a row
    public: np.ndarray  # enough people for anything about its curves to be published
    min_count: int
    rule: str  # for having enough, in words

    @property
    def days(self) -> float:
        """That the data covers. Trips without times are taken for one day's."""
        return max(self.week.weeks.sum() / self.week.weeks.shape[1], 1) if self.week else 1


def read_evidence(config: Config, store: Store) -> Evidence:
    tables = tables_read(config, "fusion")
    allocation = TowerAllocation.of(store, tables)
    regions, ids = measured(allocation.regions), allocation.regions["region"]

    week, limits, backing = None, config.scoring, Support(config, store, ids)
    if "region_weeks" in tables:
        week = usual_week(store, ids)
        support, people = week.support, week.counts_people
        unshared, week = week.sums[:, : week.counted_channels].copy(), replace(week, sums=allocation(week.sums))
    else:
        support, people, unshared = backing.events, False, np.empty(0)
    # A share of a tower is as well known as the tower: what counts is who stands behind the shape, not its size.
    spread = 1 / allocation((support > 0).astype(float)).clip(1e-9, 1)
    listed = allocation.listed(config, backing)
    may_label, public = (listed & allocation.mostly(flags, support) for flags in (backing.may_label, backing.is_backed))
    activity, support = allocation(support), (allocation(support) * spread).round(6)
    least, unit = (limits.min_people, "people") if people else (limits.min_events, "trip ends")

    profiles, links = {}, {}
    if "profiles" in tables:
        rows = store.read("profiles")
        profiles = {name: allocation(allocation.column(rows, name, width)) for name, width in WIDTHS.items()}
        links = _links(store, allocation.names)
    pois = pd.DataFrame(index=ids)
    if "pois" in tables:
        pois = _pois(store, ids, listed)
    enough, rule = may_label & (support >= least), f"fewer than {config.min_people if people else least:g} {unit}"
    if not people and np.isfinite(backing.people).any():
        rule += f" or {config.privacy.min_count} people"
    fewest = max(least, config.privacy.min_count)
    return Evidence(
        regions,
        allocation,
        spread,
        week,
        _usual_flows(store, allocation) if config.curves_table == "people_present" and "flows" in tables else None,
        np.maximum(activity * (enough | (activity > 10 * fewest)), fewest),
        fewest,
        unshared,
        profiles,
        links,
        pois,
        enough,
        listed,
        public,
        config.privacy.min_count,
        rule,
    )


def _usual_flows(store: Store, allocation: TowerAllocation) -> UsualWeek:
    (working, days), (weekend, rest) = (
        hourly_sums(store, "flows", allocation.regions["region"], kind) for kind in ("working", "weekend")
    )
    kinds, share = [0] * 5 + [1] * 2, np.array([1 / 5] * 5 + [1 / 2] * 2)[:, None]
    sums = np.stack([np.stack([working[name], weekend[name]], axis=1)[:, kinds] * share for name in working], axis=1)
    weeks = np.stack([days, rest])[kinds] * share
    return UsualWeek(
        list(working), sums, weeks, sums.sum(axis=(1, 2, 3)), False, np.broadcast_to(weeks > 0, sums[:, 0].shape)
    )


def _links(store: Store, names: pa.Array) -> dict[str, csr_array]:
    rows = read_parts("links", store.paths("links"), coded=["kind", "origin", "destination"])
    kind, count = positions_in(rows["kind"], pa.array(LINK_KINDS)), filled(rows["count"], 0)
    origin, destination = positions_in(rows["origin"], names), positions_in(rows["destination"], names)
    return {
        name: csr_array((count[own], (origin[own], destination[own])), (len(names),) * 2)
        for number, name in enumerate(LINK_KINDS)
        if (own := kind == number).any()
    }


def _pois(store: Store, ids: pd.Series, listed: np.ndarray) -> pd.DataFrame:
    """The commonest categories, and the rest as one."""
    rows = store.read("pois").to_pandas()
    rows = rows[rows["region"].isin(ids[listed])]  # a category may be there only because one person went to it
    commonest = rows.groupby("category")["count"].sum().nlargest(_MAX_CATEGORIES).index
    category = rows["category"].where(rows["category"].isin(commonest), "other")
    return rows["count"].groupby([rows["region"], category]).sum().unstack(fill_value=0).reindex(ids, fill_value=0)
