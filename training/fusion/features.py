"""What is known of each region without any label, as groups of columns.

A column's name says in plain words what a high and a low value mean: "{more/fewer} arrivals at ...".
"""

from collections.abc import Iterator
from itertools import pairwise, product

import numpy as np
import pandas as pd

from citytide.conf.tables.aggregates import DWELL_EDGES_MINUTES, KM_EDGES
from citytide.storage.features.weeks import UsualWeek
from citytide.training.fusion.evidence import Evidence
from citytide.training.fusion.neighbours import SCALES, WHEN, Neighbours
from citytide.training.fusion.tides import tides
from citytide.udfs.aggregates.crowds import RADIUS_EDGES_M
from citytide.udfs.aggregates.week_sums import WEEKEND, WORKING_DAYS

Groups = dict[str, pd.DataFrame]  # a name is a kind of signal, and perhaps a colon and a part of it

_WHO = {
    "present": "people",
    "residents_and_workers": "people who both live and work there",
    "brief_local": "locals on brief visits",
    "brief_visiting": "out-of-towners on brief visits",
    "long_local": "locals who stay long",
    "long_visiting": "out-of-towners who stay long",
}
_DAY_BEGINS, _BIN_HOURS = 3, 2  # a night out belongs to the day on which it began
_RADIUS_BINS = 6
_MORE = "{more/fewer}"
ACTIVITY = "{more/less} activity"
AREA, DENSER = "a {larger/smaller} area", "{more/less} activity for its area than its neighbours"


def describe(evidence: Evidence, neighbours: Neighbours) -> Groups:
    spread, groups = evidence.spread[:, None], {}
    volume = sum((counts.sum(axis=1) for counts in evidence.profiles.values()), np.zeros(len(spread)))
    if week := evidence.week:
        curves, crowds = _curves(week)
        volume = curves.sum(axis=1).to_numpy()
        groups["curves"] = _shape(curves * spread)
        for scale in list(SCALES)[:2]:
            groups[f"neighbours: {scale}"] = _shape(_around(neighbours, curves, scale) * spread)
        if len(crowds.columns):
            groups["crowds"] = _shape(crowds * spread)
            groups["crowds: radii"] = _shape(_radii(week) * spread)
        if (found := tides(week, neighbours, evidence.spread, evidence.enough)) is not None:
            groups["tides"] = found
    if evidence.flows:
        groups["curves: flows"] = _shape(_curves(evidence.flows)[0])
    level = volume / np.median(volume[evidence.enough]) + 0.003  # so that the period's length doesn't matter
    groups["size"] = _sizes(evidence, level)
    groups["neighbours: density"] = _densities(evidence, neighbours, level)
    groups["neighbours: contrast"] = _contrasts(evidence, neighbours, level)
    if len(evidence.pois.columns):
        pois = evidence.pois.set_axis([f"{_MORE} POIs of the kind '{name}'" for name in evidence.pois], axis=1)
        around = pd.DataFrame(neighbours.near["next door"] @ pois.to_numpy(), columns=pois.columns + " next door")
        groups["POIs"] = np.log1p(pd.concat([pois.reset_index(drop=True), around], axis=1))
        mix = pois.reset_index(drop=True) + pois.sum() / max(pois.to_numpy().sum(), 1)
        groups["POIs: mix"] = np.sqrt(mix.div(mix.sum(axis=1).clip(1e-9), axis=0)).add_suffix(" among its POIs")
    if evidence.profiles:
        groups["trip lengths"] = pd.concat([_shape(counts * spread) for counts in _trip_lengths(evidence)], axis=1)
        groups["dwell"] = _shape(_dwell(evidence) * spread)
    if evidence.links:
        busy = np.log1p(volume / evidence.regions["km2"].to_numpy())[:, None]
        means = neighbours.linked_means(busy, busy[evidence.enough].mean(axis=0))
        groups["trip partners"] = pd.DataFrame(
            {tie.replace("…", "{busier/quieter} places"): mean[:, 0] for tie, mean in means}
        )
    return groups


def daily_people(evidence: Evidence, neighbours: Neighbours) -> pd.DataFrame:
    """For each feature that tells of some of a region's people: how many those are, at a time or in a day."""
    parts = [pd.DataFrame(index=evidence.regions.index)]
    if week := evidence.week:
        curves, crowds = (counts / _slots_in(week, counts) for counts in _curves(week))
        parts += [curves, crowds, *(_around(neighbours, curves, scale) for scale in list(SCALES)[:2])]
        parts += [_radii(week) / evidence.days] if len(crowds.columns) else []
    if evidence.flows:
        parts += [(flows := _curves(evidence.flows)[0]) / _slots_in(evidence.flows, flows)]
    if evidence.profiles:
        parts += [counts / evidence.days for counts in (*_trip_lengths(evidence), _dwell(evidence))]
    return pd.concat(parts, axis=1).mul(evidence.spread, axis=0)


def _slots_in(week: UsualWeek, counts: pd.DataFrame) -> np.ndarray:
    """How often one person can be counted in each column of `_curves`."""
    days = np.where(["working days" in name for name in counts], 5, 2) * week.weeks.mean()
    return days * (_BIN_HOURS * week.weeks.shape[1] / 24 if week.counts_people else 1)


def _around(neighbours: Neighbours, curves: pd.DataFrame, scale: str) -> pd.DataFrame:
    return pd.DataFrame(neighbours.near[scale] @ curves.to_numpy(), columns=curves.columns + f" {scale}")


def _shape(counts: pd.DataFrame) -> pd.DataFrame:
    """Logarithms without the size. The floor keeps a count near zero from weighing much."""
    logs = np.log(counts.add(2 + 0.05 * counts.mean(axis=1), axis=0))
    return logs.sub(logs.mean(axis=1), axis=0)


def _curves(week: UsualWeek) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Counts by two hours of working days and weekends: of everyone, and of each crowd."""
    timed = [name for name in week.channels if not name.endswith("_radius")]
    slots = week.weeks.shape[1]

    def binned(values: np.ndarray) -> np.ndarray:
        rolled = np.roll(values.reshape(*values.shape[:-2], -1), -_DAY_BEGINS * slots // 24, axis=-1)
        days = rolled.reshape(*values.shape[:-1], 24 // _BIN_HOURS, -1).sum(axis=-1)
        return np.concatenate([days[..., part, :].sum(axis=-2) for part in (WORKING_DAYS, WEEKEND)], axis=-1)

    # As if every slot had been covered equally often, so that another period gives the same shape.
    seen = binned(week.weeks)
    evened = binned(np.ones_like(week.weeks)) * week.weeks.mean() / np.maximum(seen, 1)
    counts = (binned(week.sums[:, : len(timed)]) * evened)[:, :, seen > 0]
    hours = [
        f"{hour % 24}:00–{(hour + _BIN_HOURS) % 24}:00" for hour in range(_DAY_BEGINS, 24 + _DAY_BEGINS, _BIN_HOURS)
    ]
    times = np.array([f"at {span} on {days}" for days, span in product(("working days", "weekends"), hours)])[seen > 0]
    frame = pd.DataFrame(
        counts.reshape(len(counts), -1),
        columns=[f"{_MORE} {_WHO.get(who, who)} {when}" for who in timed for when in times],
    )
    everyone = len(times) * week.counted_channels
    return frame.iloc[:, :everyone], frame.iloc[:, everyone:]


def _radii(week: UsualWeek) -> pd.DataFrame:
    days = week.sums[:, week.channels.index("max_radius")].sum(axis=1)
    edges = RADIUS_EDGES_M[days.shape[1] // _RADIUS_BINS - 1 :: days.shape[1] // _RADIUS_BINS] / 1000
    spans = f"{_MORE} residents who range " + _spans(edges.round(1), "km") + " from home"
    return pd.DataFrame(days.reshape(len(days), _RADIUS_BINS, -1).sum(axis=2), columns=spans)


def _sizes(evidence: Evidence, level: np.ndarray) -> pd.DataFrame:
    km2, pois = evidence.regions["km2"].to_numpy(), evidence.pois.to_numpy().sum(axis=1)
    columns = {
        ACTIVITY: np.log(level),
        AREA: np.log(km2 / np.median(km2)).round(2),  # a grid's differences only tell position
        "{more/less} activity for its area": np.log(level / km2),
    }
    if pois.any():
        columns |= {
            f"{_MORE} POIs": np.log1p(pois),
            f"{_MORE} POIs for its area": np.log1p(pois / km2),
            f"{_MORE} POIs for its activity": np.log((pois + 0.5) / (level + 0.15)),
        }
    return pd.DataFrame(columns)


def _densities(evidence: Evidence, neighbours: Neighbours, level: np.ndarray) -> pd.DataFrame:
    columns, pois = {}, evidence.pois.to_numpy().sum(axis=1)
    for scale, weights in neighbours.near.items():
        km2 = weights @ evidence.regions["km2"].to_numpy()
        columns[f"{{more/less}} activity {scale}"] = np.log(weights @ level / km2)
        columns[f"{_MORE} POIs {scale}"] = np.log1p(weights @ pois / km2)
    return pd.DataFrame(columns)


def _contrasts(evidence: Evidence, neighbours: Neighbours, level: np.ndarray) -> pd.DataFrame:
    km2 = evidence.regions["km2"].to_numpy()
    area, density = np.log(km2 / np.median(km2)).round(2), np.log(level / km2)
    columns = {
        "a {larger/smaller} area than its neighbours": area - area[neighbours.nearest].mean(axis=1),
        DENSER: density - density[neighbours.nearest].mean(axis=1),
        "{larger/smaller} neighbours": area[neighbours.nearest].mean(axis=1),
    }
    return pd.DataFrame(columns)


def _trip_lengths(evidence: Evidence) -> Iterator[pd.DataFrame]:
    for name, verb in (("arrival_km", "arrive"), ("departure_km", "leave")):
        counts = evidence.profiles[name].reshape(len(evidence.spread), -1, len(KM_EDGES) + 1)
        for index, when in enumerate(WHEN.values()):
            yield pd.DataFrame(
                counts[:, index], columns=f"{_MORE} trips of " + _spans(KM_EDGES, "km") + f" {verb}{when}"
            )


def _dwell(evidence: Evidence) -> pd.DataFrame:
    spans = _spans(np.divide(DWELL_EDGES_MINUTES, 60), "hours")
    return pd.DataFrame(evidence.profiles["dwell"], columns=f"{_MORE} stays of " + spans)


def _spans(edges: np.ndarray | tuple[float, ...], unit: str) -> pd.Index:
    between = [f"{low:g}–{high:g}" for low, high in pairwise(edges)]
    return pd.Index([f"under {edges[0]:g}", *between, f"over {edges[-1]:g}"]) + f" {unit}"
