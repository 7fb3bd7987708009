"""The regions whose daily rhythm differs between two periods by more than it does from week to week."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from citytide.conf.errors import CitytideError
from citytide.conf.methods.fusion import Change
from citytide.storage.features.weeks import read_weeks, usual_week
from citytide.storage.store import Store
from citytide.training.fusion.evidence import Evidence
from citytide.udfs.aggregates.week_sums import WEEKEND, WORKING_DAYS

_WINDOWS = 6  # of a day
_LEAST_COVERAGE, _LEAST_CALM_DAYS = 0.7, 3
_DISTURBING = 0.03  # of a day's activity, in regions that are uncovered
_DIRECTIONS = 4
_SLIGHT = 0.1  # of the usual distance between two regions' rhythms
_LEAST_REGIONS = 20
COLUMNS = {"region": "string", "changed": "bool", "size": "float64", "q_value": "float64"}


@dataclass(frozen=True)
class Changes:
    rows: pd.DataFrame
    note: str


def find_changes(store: Store, evidence: Evidence, settings: Change) -> Changes:
    weeks = _weekly_counts(store, evidence) if evidence.week else {}
    before, after = _periods(sorted(weeks), settings)
    nothing = pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS)
    if not (before and after):
        return Changes(
            nothing,
            "Change was not sought: it takes four whole weeks without large outages, "
            "or `change.before` and `change.after`.",
        )
    if evidence.enough.sum() < _LEAST_REGIONS:
        return Changes(nothing, f"Change was not sought: it takes {_LEAST_REGIONS} regions with enough data.")
    counts = np.stack([weeks[monday][evidence.enough] for monday in before + after], axis=1)
    size, p_value = compare(counts, len(before))
    q_value = stats.false_discovery_control(p_value)
    changed = q_value <= settings.false_discovery_rate
    values = evidence.regions["region"][evidence.enough].to_numpy(), changed, size.round(2), q_value.round(4)
    spans = [f"{own[0]} to {own[-1] + timedelta(6)}" for own in (before, after)]
    return Changes(
        pd.DataFrame(dict(zip(COLUMNS, values, strict=True))).astype(COLUMNS),
        f"Between {spans[0]} and {spans[1]}, {changed.sum():,} regions changed, "
        f"at a false discovery rate of {settings.false_discovery_rate:.0%}.",
    )


def compare(counts: np.ndarray, before: int) -> tuple[np.ndarray, np.ndarray]:
    """From region × week × cell counts, each region's change and its p-value. The first `before` weeks are one period.

    The change is in usual distances between two regions. The test is an F test whose variances borrow strength from
    regions of like size (Smyth 2004), and which lets a slight change pass for none.
    """
    totals = counts.sum(axis=2, keepdims=True)
    city = counts.sum(axis=0) / totals.sum(axis=0)
    shapes = np.sqrt((counts + city) / (totals + 1))
    shapes -= np.median(shapes - shapes.mean(axis=1, keepdims=True), axis=0)  # weather and seasons move every region
    means = np.stack([shapes[:, :before].mean(axis=1), shapes[:, before:].mean(axis=1)])
    spreads, axes = np.linalg.eigh(np.cov(means.reshape(-1, counts.shape[2]), rowvar=False))
    axes, usual = axes[:, -_DIRECTIONS:], np.sqrt(2 * spreads.sum()) + 1e-12  # the ways in which regions differ most

    later = (np.arange(counts.shape[1]) >= before).astype(int)
    residuals, change = (shapes - means[later].swapaxes(0, 1)) @ axes, (means[1] - means[0]) @ axes
    size = np.linalg.norm(change, axis=1) / usual
    units = residuals / (np.linalg.norm(residuals, axis=(1, 2), keepdims=True) + 1e-12)
    noise, turns = np.linalg.eigh(np.einsum("rwi,rwj->ij", units, units))
    whiten = turns / np.sqrt(noise + 1e-9)
    freedom = _DIRECTIONS * (counts.shape[1] - 2)
    variance, total_freedom = _moderated(
        ((residuals @ whiten) ** 2).sum(axis=(1, 2)) / freedom, freedom, totals.mean(axis=(1, 2))
    )
    beyond = change * (1 - _SLIGHT / size.clip(_SLIGHT))[:, None] @ whiten
    statistic = (beyond**2).mean(axis=1) / variance / (1 / before + 1 / (counts.shape[1] - before))
    return size, stats.f.sf(statistic, _DIRECTIONS, total_freedom)


def _moderated(variance: np.ndarray, freedom: int, volume: np.ndarray) -> tuple[np.ndarray, float]:
    """Each variance drawn towards that of regions as busy, as far as the variances' scatter allows."""
    logs = (
        np.log(np.maximum(variance, 1e-4 * np.median(variance) + 1e-30))
        - special.digamma(freedom / 2)
        + np.log(freedom / 2)
    )
    basis = np.vander(stats.rankdata(volume) / len(volume), 4)
    trend = basis @ np.linalg.lstsq(basis, logs)[0]
    excess = np.clip(np.var(logs - trend) - special.polygamma(1, freedom / 2), 0.02, 50)
    borrowed = 2 * optimize.brentq(lambda half: special.polygamma(1, half) - excess, 0.01, 1000)
    prior = np.exp(trend + special.digamma(borrowed / 2) - np.log(borrowed / 2))
    return (borrowed * prior + freedom * variance) / (borrowed + freedom), borrowed + freedom


def _weekly_counts(store: Store, evidence: Evidence) -> dict[date, np.ndarray]:
    """For each week that is nearly whole, region × cell: people present, or arrivals and departures, by part of day.

    What a week doesn't cover of a region is the region's usual value, so no gap can pass for a change.
    """
    usual, ids = evidence.week, evidence.regions["region"]
    assert usual
    channels, weeks, coverage = evidence.unshared.shape[1], dict[date, np.ndarray](), dict[date, np.ndarray]()
    mean, disturbed = evidence.unshared / usual.weeks.clip(1), _disturbed_days(store, ids, evidence.unshared)
    if any(days.any() for days in disturbed.values()):
        calm = usual_week(store, ids, left_out=disturbed)
        mean = calm.sums[:, :channels] / calm.weeks.clip(1)

    def cells(values: np.ndarray) -> np.ndarray:
        days = values.reshape(*values.shape[:-1], _WINDOWS, -1).sum(axis=-1)
        return np.stack([days[..., part, :].sum(axis=-2) for part in (WORKING_DAYS, WEEKEND)], axis=-2)

    for week in read_weeks(store, ids):
        covered = week.covered & ~disturbed[week.monday][:, None]
        coverage[week.monday] = week.covered.max(axis=0) | coverage.get(week.monday, False)
        own = cells(np.where(covered[:, None], week.x[:, :channels], mean[week.region])).reshape(len(week.region), -1)
        weeks.setdefault(week.monday, np.zeros((len(evidence.regions), own.shape[1])))[week.region] = own
    return {
        monday: evidence.allocation(counts) * evidence.spread[:, None]
        for monday, counts in weeks.items()
        if coverage[monday].mean() >= _LEAST_COVERAGE and (~disturbed[monday]).sum() >= _LEAST_CALM_DAYS
    }


def _disturbed_days(store: Store, ids: pd.Series, sums: np.ndarray) -> dict[date, np.ndarray]:
    """By week, the days on which much of the city was out. Its people then seem to linger wherever they were heard."""
    lost, city = dict[date, np.ndarray](), dict[date, np.ndarray]()
    for week in read_weeks(store, ids):
        lost[week.monday] = (sums[week.region, 0] * ~week.covered).sum(axis=0) + lost.get(week.monday, 0)
        city[week.monday] = week.covered.max(axis=0) | city.get(week.monday, False)
    whole = sums[:, 0].sum(axis=(0, 2))
    return {monday: (own * city[monday]).sum(axis=1) > _DISTURBING * whole for monday, own in lost.items()}


def _periods(mondays: list[date], settings: Change) -> tuple[list[date], list[date]]:
    if not (settings.before and settings.after):
        half = len(mondays) // 2 if len(mondays) >= 4 else 0
        return mondays[:half], mondays[half:]
    before, after = (
        [monday for monday in mondays if first <= monday and monday + timedelta(6) <= last]
        for first, last in (settings.before, settings.after)
    )
    if not (before and after and len(before + after) >= 3):
        raise CitytideError(
            f"change: `before` holds {len(before)} weeks of data from Monday to Sunday, and `after` {len(after)}. "
            f"It takes one in each, and three in all. The weeks begin on: {', '.join(map(str, mondays)) or 'no date'}."
        )
    return before, after
