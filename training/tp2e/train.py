"""TP2E and its baselines on one city."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from citytide.conf.settings import Config
from citytide.storage.privacy.support import listed_regions
from citytide.storage.results import UNKNOWN
from citytide.storage.store import Store
from citytide.training.clustering import given_labels, score_clusters
from citytide.training.outcome import Outcome, Run, progress
from citytide.training.tp2e import baselines, dataset, network, themes
from citytide.training.tp2e.charts import hours_chart, sse_chart
from citytide.training.tp2e.dataset import Visits, shares
from citytide.training.tp2e.extraction import Zoning, elbow, extract, k_means
from citytide.training.tp2e.growth import flattened
from citytide.training.tp2e.model import ThemeModel

_COLUMNS = ["region", "label", "confidence", "from_hour", "to_hour", "theme", "zone", "type", "geometry"]


def train(config: Config, store: Store) -> Outcome:
    settings, seed, regions = config.tp2e, config.seed, listed_regions(config, store)
    visits = dataset.load(config, store, regions)
    known = visits.regions["region"]
    if known.empty:
        return _no_map(config, regions)

    visits = visits.with_categories(visits.visited)
    adjacent = dataset.neighbours(np.asarray(visits.regions.geometry.array))
    embed, curves = network.fit(visits.pooled, dataset.rings(adjacent, visits.pooled, settings.rings), settings, seed)
    backed_until = _backing(config, store, known)
    zoning = extract(visits, embed, adjacent, backed_until, settings, seed)
    progress(f"tp2e: {len(zoning.starts):,} zones over {len(known):,} regions; scoring the baselines")
    plain = extract(visits, lambda x: (shares(x), x.sum(axis=2)), adjacent, backed_until, settings, seed)

    # Zones are contiguous and the baselines' classes are not, so all are compared as the same number of types.
    patterns = _zone_patterns(zoning)
    types = elbow(patterns, seed)[0]
    kind = k_means(patterns, types, seed)
    space, given = _common_space(visits), given_labels(config, store, known)
    others = {
        "base_dc": (baselines.poi_ratios(store, visits), {}),
        "base_lda": (baselines.topics(visits, types, seed), {}),
        "tpe": (_zone_patterns(plain), _sizes(plain)),
    }
    runs = [
        Run(name, "baseline", {"types": types}, score_clusters(space, k_means(points, types, seed), given, seed) | more)
        for name, (points, more) in others.items()
    ]

    public = pd.DataFrame(patterns).groupby(kind).mean()[_is_backed(backed_until, kind)].round(3)
    model = ThemeModel(embed.network, visits.categories, settings.rings, public) if len(public) else None
    outcome = _described(config, store, regions, visits, zoning, kind, _is_backed(backed_until, zoning.zone))
    curves = {f"{name}/autoencoder": losses for name, losses in curves.items()}
    own = outcome.runs[0]
    own = replace(own, params=dict(settings) | {"types": types} | own.params, curves=curves | own.curves, model=model)
    return replace(outcome, runs=[own, *runs])


def label(config: Config, store: Store, model: ThemeModel) -> Outcome:
    """The model gives the codes and the types. Spans and zones are found anew, since they follow this city's map."""
    regions = listed_regions(config, store)
    visits = model.in_own_order(dataset.load(config, store, regions))
    if visits.regions.empty:
        return _no_map(config, regions)
    adjacent = dataset.neighbours(np.asarray(visits.regions.geometry.array))
    backed_until = _backing(config, store, visits.regions["region"])
    zoning = extract(visits, model.embedding(adjacent, visits.pooled), adjacent, backed_until, config.tp2e, config.seed)
    kind = model.type_of(_zone_patterns(zoning))
    return _described(config, store, regions, visits, zoning, kind, _is_backed(backed_until, zoning.zone))


def _backing(config: Config, store: Store, ids: pd.Series) -> Callable[[np.ndarray], np.ndarray]:
    return partial(dataset.trip_support(config, store, ids).backed_until, weekdays=config.tp2e.weekdays)


def _is_backed(backed_until: Callable[[np.ndarray], np.ndarray], group: np.ndarray) -> np.ndarray:
    """For each group that has members, over its whole day."""
    return backed_until(np.unique(group, return_inverse=True)[1])[:, 0] <= 24


def _described(
    config: Config,
    store: Store,
    regions: GeoDataFrame,
    visits: Visits,
    zoning: Zoning,
    kind: np.ndarray,
    shown: np.ndarray,
) -> Outcome:
    known = visits.regions["region"]
    spans, by_theme = themes.describe(config, visits, zoning, shown)
    spans.insert(1, "type", pd.Series(kind).groupby(zoning.zone).first().to_numpy()[spans["zone"]])
    zones = _every_region(regions, themes.by_region(visits, zoning, spans))
    own = Run(
        "tp2e",
        "method",
        {"span_clusters": zoning.clusters, "threshold": round(zoning.threshold, 4)},
        score_clusters(_common_space(visits), kind, given_labels(config, store, known), config.seed) | _sizes(zoning),
        curves={"sse/spans": zoning.sse},
        charts={
            "Themes through the day": hours_chart(zones),
            "Clusters of time spans: the elbow": sse_chart(zoning.sse, zoning.clusters),
        },
    )
    naming = (
        f"A zone is named after the category with over {config.tp2e.mixed_ratio:.0%} of its ratio index, which weighs "
        "its visits against the whole city's in the same hours. Without one it is mixed."
    )
    tables = {"zones": themes.zone_polygons(visits, zoning, spans), "themes": by_theme}
    return Outcome(zones, [own], [*_unknown(len(regions) - len(known), len(regions)), naming], tables)


def _no_map(config: Config, regions: GeoDataFrame) -> Outcome:
    zones = _every_region(regions, pd.DataFrame(columns=_COLUMNS[:-1]))
    run = Run("tp2e", "method", dict(config.tp2e), {"zones": 0})
    return Outcome(zones, [run], _unknown(len(regions), len(regions)))


def _unknown(count: int, regions: int) -> list[str]:
    return [f"{count:,} of {regions:,} regions have too few visits, and are unknown."] if count else []


def _common_space(visits: Visits) -> np.ndarray:
    return np.sqrt(shares(visits.pooled) / 24).reshape(len(visits.regions), -1)


def _zone_patterns(zoning: Zoning) -> np.ndarray:
    """By region."""
    return flattened(zoning.patterns)[zoning.zone]


def _sizes(zoning: Zoning) -> dict[str, float]:
    return {"zones": len(zoning.starts), "spans_per_region": float(zoning.starts.sum(axis=1)[zoning.zone].mean())}


def _every_region(regions: GeoDataFrame, rows: pd.DataFrame) -> GeoDataFrame:
    numbers = {"confidence": float, "from_hour": "Int32", "to_hour": "Int32", "zone": "Int32", "type": "Int32"}
    zones = regions.merge(rows.astype(numbers), on="region", how="left")
    zones = zones.fillna({"confidence": 0, "from_hour": 0, "to_hour": 24}).astype({"from_hour": "i4", "to_hour": "i4"})
    return zones.assign(**{name: zones[name].where(zones[name].notna(), UNKNOWN) for name in ("label", "theme")})[
        _COLUMNS
    ]
