"""Cluster the regions' net-flow curves, name the clusters, and score them beside the baselines."""

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from citytide.conf.settings import Config
from citytide.report.dpmm_charts import chain_traces, cluster_curves, prior_sweep
from citytide.storage.results import UNKNOWN
from citytide.storage.store import Store
from citytide.storage.withholding import publishable
from citytide.training.clustering import agreement, given_labels, score_clusters
from citytide.training.dpmm.baselines import baselines
from citytide.training.dpmm.clusters import Clusters
from citytide.training.dpmm.curves import Curves, read_curves
from citytide.training.dpmm.model import Fit, fit, weighted_means
from citytide.training.dpmm.naming import can_name
from citytide.training.dpmm.sampler import convergence
from citytide.training.outcome import Outcome, Run, progress

_FEW_SITES = 30
_WITHHELD = "The curves of clusters with too few people behind them are withheld."
_CURVE_COLUMNS = {"cluster": "int64", "label": "string", "regions": "int64", "hour": "int64", "net_share": "float64"}


def train(config: Config, store: Store) -> Outcome:
    settings, seed = config.dpmm, config.seed
    zones = _all_unknown(store)
    curves = read_curves(store, zones["region"], settings.weekdays)
    enough, rule = _enough(config, store, zones["region"], curves)
    if obstacle := _obstacle(curves, enough, rule):
        return _no_map(zones, settings.model_dump(), obstacle)

    curves, sites = curves.of(enough), zones["region"][enough]
    progress(f"dpmm: {len(sites):,} regions, {settings.chains} chains")
    found = fit(curves, settings, seed)
    for column in ("label", "cluster", "confidence"):
        zones.loc[enough, column] = getattr(found, column)

    given = given_labels(config, store, sites)
    checks, public = convergence(found.chains), publishable(config, store, sites, found.cluster).to_numpy()
    shown = _curve_table(found.cluster, found.label, found.net, curves.hours, public)
    metrics = _scores(curves, found.cluster, found.label, given, seed) | checks
    model = Clusters.of(found, curves, public, settings)
    params = settings.model_dump() | {"alpha": found.chosen.alpha, "beta": found.chosen.beta}
    params["median_multiplier"] = float(f"{np.median(found.multiplier):.2g}")
    traces = {
        f"{name}/chain_{index}": getattr(chain, name).tolist()
        for index, chain in enumerate(found.chains)
        for name in ("log_posterior", "clusters")
    }
    runs = [Run("dpmm", "method", params, metrics, curves=traces, model=model, charts=_charts(found, shown))]
    runs += [
        Run(name, "baseline", own, score_clusters(curves.scaled, cluster, given, seed))
        for name, own, cluster in baselines(curves, len(found.names), settings.start_clusters, seed)
    ]
    runs += [
        Run(
            f"alpha={trial.alpha:g} beta={trial.beta:g}",
            "trial",
            {"alpha": trial.alpha, "beta": trial.beta},
            trial.scores,
        )
        for trial in found.trials
    ]
    notes = [f"A region is unknown if it has {rule}.", *_cautions(found, curves, checks, not public.all())]
    return Outcome(zones, runs, notes, {"curves": shown})


def label(config: Config, store: Store, model: Clusters) -> Outcome:
    zones = _all_unknown(store)
    curves = model.on_own_scale(read_curves(store, zones["region"], config.dpmm.weekdays or model.settings.weekdays))
    enough, rule = _enough(config, store, zones["region"], curves)
    if obstacle := _obstacle(curves, enough, rule):
        return _no_map(zones, {}, obstacle)

    curves, sites = curves.of(enough), zones["region"][enough]
    assigned = model.assign(curves, config.seed)
    for column in ("label", "cluster", "confidence"):
        zones.loc[enough, column] = assigned[column].to_numpy()
    cluster, names, totals = (assigned[column].to_numpy() for column in ("cluster", "label", "total"))
    public = publishable(config, store, sites, cluster).to_numpy()
    shown = _curve_table(cluster, names, weighted_means(curves.net, totals, cluster), curves.hours, public)
    metrics = _scores(curves, cluster, names, given_labels(config, store, sites), config.seed)
    notes = [f"A region is unknown if it has {rule}.", "The clusters are the model's, and their curves this city's."]
    run = Run("dpmm", "method", {}, metrics, charts=_curve_chart(shown))
    return Outcome(zones, [run], notes + ([] if public.all() else [_WITHHELD]), {"curves": shown})


def activity_types(config: Config, store: Store, regions: pd.Series) -> pd.Series:
    """The named types alone, by region, for those that have enough data."""
    curves = read_curves(store, regions, config.dpmm.weekdays)
    enough, rule = _enough(config, store, regions, curves)
    if _obstacle(curves, enough, rule):
        return pd.Series(dtype=object)
    return pd.Series(fit(curves.of(enough), config.dpmm, config.seed).label, regions[enough], object)


def _all_unknown(store: Store) -> GeoDataFrame:
    regions = store.read_geo("regions").sort_values("region", ignore_index=True)
    zones = regions.assign(label=UNKNOWN, cluster=pd.Series(pd.NA, regions.index, "Int64"), confidence=np.nan)
    return zones[["region", "label", "cluster", "confidence", "geometry"]]


def _no_map(zones: GeoDataFrame, params: dict[str, object], obstacle: str) -> Outcome:
    progress(f"dpmm: {obstacle}")
    no_curves = pd.DataFrame(columns=list(_CURVE_COLUMNS)).astype(_CURVE_COLUMNS)
    run = Run("dpmm", "method", params, {"clusters": 0.0, "regions": 0.0})
    return Outcome(zones, [run], [obstacle], {"curves": no_curves})


def _scores(curves: Curves, cluster: np.ndarray, names: np.ndarray, given: np.ndarray, seed: int) -> dict[str, float]:
    by_type = {f"type_{name}": value for name, value in agreement(given, names).items()}
    return score_clusters(curves.scaled, cluster, given, seed) | by_type | {"regions": float(len(cluster))}


def _enough(config: Config, store: Store, regions: pd.Series, curves: Curves) -> tuple[np.ndarray, str]:
    people = store.read("support").to_pandas().set_index("region")["people"].reindex(regions)
    events, limits = (curves.arrivals + curves.departures).sum(axis=1), config.scoring
    enough = (events > 0) & (events >= limits.min_events)
    rule = f"fewer than {limits.min_events:g} arrivals and departures on the days used (scoring.min_events)"
    if people.notna().any():
        enough &= people.to_numpy() >= limits.min_people
        rule += f" or {limits.min_people:g} people (scoring.min_people)"
    return enough, rule


def _obstacle(curves: Curves, enough: np.ndarray, rule: str) -> str | None:
    if not can_name(curves.hours):
        return (
            "Every region is unknown: activity types need 06:00–12:00 of at least one day that is no holiday or "
            "outage. Add days, set `holidays: false`, or widen dpmm.weekdays if you set it."
        )
    if not enough.any():
        return f"Every region is unknown: each has {rule}. Add data, use larger regions or lower the limit."
    return None


def _curve_table(
    cluster: np.ndarray, names: np.ndarray, net: np.ndarray, hours: np.ndarray, public: np.ndarray
) -> pd.DataFrame:
    """`cluster` and `names` are by site; `net` and `public` by cluster that has members."""
    numbers, first, sizes = np.unique(cluster, return_index=True, return_counts=True)
    row = np.flatnonzero(public).repeat(len(hours))
    columns = (numbers[row], names[first[row]], sizes[row], np.resize(hours, len(row)))
    values = (*columns, net[public].ravel().round(3))  # more digits would give a small cluster's exact counts away
    return pd.DataFrame(dict(zip(_CURVE_COLUMNS, values, strict=True))).astype(_CURVE_COLUMNS)


def _curve_chart(shown: pd.DataFrame) -> dict[str, str]:
    return {"Net flow of each cluster": cluster_curves(shown)} if len(shown) else {}


def _charts(found: Fit, shown: pd.DataFrame) -> dict[str, str]:
    charts = _curve_chart(shown)
    charts["Convergence of the chains"] = chain_traces([(c.log_posterior, c.clusters) for c in found.chains])
    if len(found.trials) > 1:
        trials = pd.DataFrame([{"alpha": trial.alpha, "beta": trial.beta} | trial.scores for trial in found.trials])
        charts["Sweep of alpha and beta"] = prior_sweep(trials)
    return charts


def _cautions(found: Fit, curves: Curves, checks: dict[str, float], withheld: bool) -> list[str]:
    notes = {
        f"The chains settled on different clusterings (R-hat {checks['r_hat']:.2f}, least ARI between two "
        f"{checks['chain_agreement']:.2f}), as they do where types shade into each other. The map shows the most "
        "probable; confidence is the mean over all of them.": not checks["converged"],
        f"Only {len(found.cluster)} regions have enough data, so distinct types may share a cluster.": (
            len(found.cluster) < _FEW_SITES
        ),
        "The regions' curves differ by no more than their noise, so they form one cluster.": len(found.names) == 1,
        f"The data covers {len(curves.hours)} of the day's 24 hours; the others are left out.": len(curves.hours) < 24,
        _WITHHELD: withheld,
    }
    return [note for note, applies in notes.items() if applies]
