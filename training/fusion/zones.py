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

_COUNTS = ("people", "residents", "workers")
_SLIVER_DEGREES = 2e-5


def zone_numbers(shapes: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Regions of one label that share an edge get one number, and unknown ones -1."""
    zone, inside = np.full(len(label), -1), shapely.point_on_surface(shapes)
    for name in np.unique(label[label != UNKNOWN]):
        own = np.flatnonzero(label == name)
        point, part = shapely.STRtree(shapely.get_parts(shapely.union_all(shapes[own]))).query_nearest(inside[own])
        zone[own[point]] = zone.max() + 1 + np.unique(part, return_inverse=True)[1]
    return zone


def dissolved(config: Config, store: Store, evidence: Evidence, labelled: pd.DataFrame) -> GeoDataFrame:
    """`labelled` has each region's `zone`, `label` and `confidence`. Counts of people come from signalling alone."""
    regions = evidence.regions.assign(
        **labelled[["zone", "label", "confidence"]], **_head_counts(config, store, evidence)
    )
    how = {"label": "first", "confidence": "mean", "region": "size", **dict.fromkeys(("km2", *_COUNTS), "sum")}
    zones = regions.dropna(subset="zone").dissolve("zone", how, as_index=False).rename(columns={"region": "regions"})
    # Drawn polygons never quite meet, and would leave slivers inside a zone.
    closed = zones.geometry.to_numpy()
    for step in (_SLIVER_DEGREES, -_SLIVER_DEGREES):
        closed = shapely.buffer(closed, step, join_style="mitre")
    zones = zones.set_geometry(closed, crs=zones.crs).assign(
        **{name: withhold(zones[name], config.privacy.min_count) for name in _COUNTS}
    )
    for name, peak in _at_once(evidence, labelled["zone"]).items():  # or ids that change would pass for people
        zones[name] = zones[name].where(zones["zone"].map(peak) >= config.privacy.min_count)
    zones["jobs_per_resident"] = (zones["workers"] / zones["residents"]).round(2)  # of the published counts
    return zones[["zone", *list(how)[:2], "regions", "km2", *_COUNTS, "jobs_per_resident", "geometry"]]


def _at_once(evidence: Evidence, zone: pd.Series) -> dict[str, pd.Series]:
    """By zone, its residents and its workers who are there in their busiest half hour of the usual week."""
    if not (evidence.week and evidence.week.counts_people):
        return {}
    week, peaks = evidence.week, {}
    for name in _COUNTS[1:]:
        present = (week.sums[:, week.channels.index(name)] / week.weeks.clip(1)).reshape(len(zone), -1)
        peaks[name] = pd.DataFrame(present, zone.index).groupby(zone).sum().max(axis=1).round(3)
    return peaks


def _head_counts(config: Config, store: Store, evidence: Evidence) -> dict[str, np.ndarray | float]:
    if not (config.inputs.signalling and evidence.week):
        return dict.fromkeys(_COUNTS, np.nan)
    allocation, population = evidence.allocation, store.read("population")
    present = evidence.week.sums[:, 0].sum(axis=(1, 2), dtype=float) / max(evidence.week.weeks.sum(), 1)
    return {"people": present} | {name: allocation(allocation.column(population, name)) for name in _COUNTS[1:]}
