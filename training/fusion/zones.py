"""Zones as planners draw them: neighbouring regions of one use as one polygon."""

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from citytide.conf.settings import Config
from citytide.storage.privacy.suppression import withhold
from citytide.storage.results import UNKNOWN
from citytide.storage.store import Store
from citytide.training.fusion.evidence import Evidence
from citytide.udfs.geo.distance import metres_per_degree

_COUNTS = ("people", "residents", "workers")
_SLIVER_M = 4.0  # drawn polygons never quite meet
_NECK_M = 0.1


def zones_of(shapes: np.ndarray, label: np.ndarray, road_m: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Regions of one label that share an edge, or face each other across a road up to that wide, form a zone.

    Returns each region's zone, or -1 for an unknown one, and each zone's shape, with the roads inside it.
    """
    zone, outlines = np.full(len(label), -1), [np.empty(0, object)]
    if not len(label):
        return zone, outlines[0]
    scale, gap = metres_per_degree(shapely.bounds(shapes)[:, :2]), max(road_m, _SLIVER_M)
    metric = shapely.transform(shapes, lambda xy: xy * scale)
    for name in np.unique(label[label != UNKNOWN]):
        own = np.flatnonzero(label == name)
        land = shapely.union_all(metric[own])
        whole = shapely.union_all(shapely.buffer(shapely.get_parts(land), gap / 2, join_style="mitre"))
        whole = whole.buffer(-gap / 2, join_style="mitre")
        if road_m:  # a narrow parcel of another use is no road
            others = metric[label != name]
            between = shapely.STRtree(others).query(shapely.get_parts(whole.buffer(-_NECK_M)), "intersects")[1]
            whole = whole.difference(shapely.union_all(others[np.unique(between)]))
        parts = shapely.get_parts(whole.union(land).buffer(-_NECK_M, join_style="mitre"))  # corners don't join
        point, part = shapely.STRtree(parts).query_nearest(shapely.point_on_surface(metric[own]), all_matches=False)
        used, number = np.unique(part, return_inverse=True)
        zone[own[point]] = zone.max() + 1 + number
        outlines.append(shapely.buffer(parts[used], _NECK_M, join_style="mitre"))
    return zone, shapely.transform(np.concatenate(outlines), lambda xy: xy / scale)


def dissolved(
    config: Config, store: Store, evidence: Evidence, labelled: pd.DataFrame, outlines: np.ndarray
) -> GeoDataFrame:
    """`labelled` has each region's `zone`, `label` and `confidence`. Residents and workers take signalling."""
    regions = evidence.regions.assign(
        **labelled[["zone", "label", "confidence"]], **_head_counts(config, store, evidence)
    )
    how = {"label": "first", "confidence": "mean", "region": "size", **dict.fromkeys(("km2", *_COUNTS), "sum")}
    zones = regions.groupby("zone", as_index=False).agg(how).rename(columns={"region": "regions"})
    zones = GeoDataFrame(zones, geometry=outlines, crs=regions.crs).assign(
        **{name: withhold(zones[name], config.privacy.min_count) for name in _COUNTS}
    )
    for name, peak in _at_once(evidence, labelled["zone"]).items():  # or ids that change would pass for people
        zones[name] = zones[name].where(zones["zone"].map(peak) >= config.privacy.min_count)
    zones["jobs_per_resident"] = (zones["workers"] / zones["residents"]).round(2)  # of the published counts
    return zones[["zone", *list(how)[:2], "regions", "km2", *_COUNTS, "jobs_per_resident", "geometry"]]


def _at_once(evidence: Evidence, zone: pd.Series) -> dict[str, pd.Series]:
    """By zone, its residents and its workers who are there in their busiest half hour of the usual week."""
    if not (evidence.week and "residents" in evidence.week.channels):
        return {}
    week, peaks = evidence.week, {}
    for name in _COUNTS[1:]:
        present = (week.sums[:, week.channels.index(name)] / week.weeks.clip(1)).reshape(len(zone), -1)
        peaks[name] = pd.DataFrame(present, zone.index).groupby(zone).sum().max(axis=1).round(3)
    return peaks


def _head_counts(config: Config, store: Store, evidence: Evidence) -> dict[str, np.ndarray | float]:
    if not (evidence.week and evidence.week.counts_people):
        return dict.fromkeys(_COUNTS, np.nan)
    present = evidence.week.sums[:, 0].sum(axis=(1, 2), dtype=float) / max(evidence.week.weeks.sum(), 1)
    if not config.inputs.signalling:
        return dict.fromkeys(_COUNTS, np.nan) | {"people": present}
    allocation, population = evidence.allocation, store.read("population")
    return {"people": present} | {name: allocation(allocation.column(population, name)) for name in _COUNTS[1:]}
