"""Section 4.4: each zone's spans named by their ratio index, as the published tables."""

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from citytide.conf.settings import Config
from citytide.storage.privacy.suppression import withhold
from citytide.storage.results import UNKNOWN
from citytide.training.tp2e.dataset import Visits, shares
from citytide.training.tp2e.extraction import Zoning
from citytide.training.tp2e.growth import flattened, membership

MIXED, RARE = "mixed", "other"
MAX_LABELS = 12


def frequency_density(own: np.ndarray, city: np.ndarray) -> np.ndarray:
    """F = a / A: the part of the city's visits to each category, in the same hours, that falls here."""
    return np.divide(own, city, out=np.zeros(own.shape), where=city > 0)


def _between(hourly: np.ndarray, row: np.ndarray, first: np.ndarray, end: np.ndarray) -> np.ndarray:
    before = np.pad(hourly.cumsum(axis=1, dtype=float), ((0, 0), (1, 0), (0, 0)))
    return before[row, end] - before[row, first]


def describe(config: Config, visits: Visits, zoning: Zoning, shown: np.ndarray) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row per zone and span, and one per category of those that may be published. `shown` is by zone."""
    zone, first = np.nonzero(zoning.starts)
    end = np.where(np.roll(first, -1) > first, np.roll(first, -1), 24)
    hourly = membership(zoning.zone) @ visits.pooled.reshape(len(zoning.zone), -1)
    own = _between(hourly.reshape(-1, *visits.city.shape), zone, first, end)
    density = frequency_density(own, _between(visits.city[None], 0 * zone, first, end))
    ratio, names, size = shares(density), np.array(visits.categories, object), np.bincount(zoning.zone)[zone]
    theme = np.where(own.any(axis=1), names[ratio.argmax(axis=1)], UNKNOWN)
    label = np.where(own.any(axis=1) & (ratio.max(axis=1) <= config.tp2e.mixed_ratio), MIXED, theme)
    extent = pd.Series(size * (end - first)).groupby(label).sum().drop([MIXED, UNKNOWN], errors="ignore")
    label[np.isin(label, extent.sort_values(ascending=False, kind="stable").index[MAX_LABELS:])] = RARE
    counted = withhold(np.where(shown[zone], own.sum(axis=1).round(3), 0), config.privacy.min_count)
    spans = pd.DataFrame({"zone": zone, "from_hour": first, "to_hour": end, "label": label, "theme": theme})
    row = np.flatnonzero(np.isfinite(counted))
    by_theme = spans.iloc[row.repeat(len(names))][["zone", "from_hour", "to_hour"]].reset_index(drop=True)
    by_theme = by_theme.assign(
        category=np.tile(names, len(row)),
        share=shares(own)[row].ravel().round(3),
        frequency_density=density[row].ravel().round(6),
        ratio_index=ratio[row].ravel().round(3),
    )
    wide = pd.DataFrame(shares(own)[row].round(3), row, [f"share_{name}" for name in names])
    return spans.assign(regions=size, visits=counted).join(wide), by_theme


def zone_polygons(visits: Visits, zoning: Zoning, spans: pd.DataFrame) -> GeoDataFrame:
    outlines = visits.regions[["geometry"]].dissolve(zoning.zone).geometry
    return GeoDataFrame(spans, geometry=outlines.array[spans["zone"].to_numpy()])


def by_region(visits: Visits, zoning: Zoning, spans: pd.DataFrame) -> pd.DataFrame:
    """A row per region and span of its zone. Confidence is the mean cosine between the two over that span."""
    rows = pd.DataFrame({"row": np.arange(len(zoning.zone)), "zone": zoning.zone})
    rows = rows.merge(spans[["zone", "type", "label", "theme", "from_hour", "to_hour"]], on="zone")
    cosines = (flattened(zoning.codes) * flattened(zoning.patterns)[zoning.zone]).reshape(zoning.codes.shape)
    row, first, end = (rows[name].to_numpy() for name in ("row", "from_hour", "to_hour"))
    confidence = 24 * _between(cosines.sum(axis=2, keepdims=True), row, first, end)[:, 0] / (end - first)
    confidence = np.where(rows["label"] == UNKNOWN, 0, confidence.clip(0, 1).round(3))
    return rows.drop(columns="row").assign(region=visits.regions["region"].to_numpy()[row], confidence=confidence)
