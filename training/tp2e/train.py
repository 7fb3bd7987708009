"""TP2E and its baselines on one city."""

from dataclasses import replace

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from citytide.conf.settings import Config
from citytide.report.tp2e_charts import hours_chart, sse_chart
from citytide.storage.results import UNKNOWN
from citytide.storage.store import Store
from citytide.storage.withholding import publishable
from citytide.training.clustering import given_labels, score_clusters
from citytide.training.outcome import Outcome, Run, progress
from citytide.training.tp2e import baselines, dataset, network, themes
from citytide.training.tp2e.dataset import Visits, shares
from citytide.training.tp2e.extraction import Zoning, elbow, extract, k_means
from citytide.training.tp2e.growth import flattened
from citytide.training.tp2e.model import ThemeModel

_COLUMNS = ["region", "label", "confidence", "from_hour", "to_hour", "theme", "zone", "type", "geometry"]


def train(config: Config, store: Store) -> Outcome:
    settings, seed, regions = config.tp2e, config.seed, store.read_geo("regions")
    visits = dataset.load(config, store, regions)
    known = visits.regions["region"]
    if known.empty:
        return _no_map(config, regions)

    adjacent = dataset.neighbours(np.asarray(visits.regions.geometry.array))
    embed, curves = network.fit(visits.pooled, dataset.rings(adjacent, visits.pooled, settings.rings), settings, seed)
    zoning = extract(visits, embed, adjacent, settings, seed)
    progress(f"tp2e: {len(zoning.starts):,} zones over {len(known):,} regions; scoring the baselines")
    plain = extract(visits, lambda x: (shares(x), x.sum(axis=2)), adjacent, settings, seed)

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

    public = pd.DataFrame(patterns).groupby(kind).mean()[publishable(config, store, known, kind)].round(3)
    model = ThemeModel(embed.network, visits.categories, settings.rings, public) if len(public) else None
    outcome = _described(config, store, regions, visits, zoning, kind)
    curves = {f"{name}/autoencoder": losses for name, losses in curves.items()}
    own = outcome.runs[0]
    own = replace(own, params=dict(settings) | {"types": types} | own.params, curves=curves | own.curves, model=model)
    return replace(outcome, runs=[own, *runs])


def label(config: Config, store: Store, model: ThemeModel) -> Outcome:
    """The model gives the codes and the types. Spans and zones are found anew, since they follow this city's map."""
    regions = store.read_geo("regions")
    visits = model.in_own_order(dataset.load(config, store, regions))
    if visits.regions.empty:
        return _no_map(config, regions)
    adjacent = dataset.neighbours(np.asarray(visits.regions.geometry.array))
    zoning = extract(visits, model.embedding(adjacent, visits.pooled), adjacent, config.tp2e, config.seed)
    return _described(config, store, regions, visits, zoning, model.type_of(_zone_patterns(zoning)))


def _described(
    config: Config, store: Store, regions: GeoDataFrame, visits: Visits, zoning: Zoning, kind: np.ndarray
) -> Outcome:
    known = visits.regions["region"]
    shown = publishable(config, store, known, zoning.zone).to_numpy()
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
