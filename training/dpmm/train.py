"""Cluster the regions' net-flow curves, name the clusters, and score them beside the baselines."""

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from citytide.conf.methods.dpmm import net_flows_table
from citytide.conf.settings import Config
from citytide.storage.privacy.support import Support, listed_regions
from citytide.storage.privacy.suppression import backed_hours, pooled
from citytide.storage.results import UNKNOWN
from citytide.storage.store import Store
from citytide.training.clustering import agreement, given_labels, score_clusters
from citytide.training.dpmm.baselines import baselines
from citytide.training.dpmm.charts import chain_traces, cluster_curves, prior_sweep
from citytide.training.dpmm.clusters import Clusters
from citytide.training.dpmm.curves import Curves, read_curves
from citytide.training.dpmm.model import Fit, fit, weighted_means
from citytide.training.dpmm.naming import can_name
from citytide.training.dpmm.sampler import convergence
from citytide.training.outcome import Outcome, Run, progress

_FEW_SITES = 30
_WITHHELD = "Hours of a cluster's curve with too few people behind them are withheld."
_CURVE_COLUMNS = {"cluster": "int64", "label": "string", "regions": "int64", "hour": "int64", "net_share": "float64"}


def train(config: Config, store: Store) -> Outcome:
    settings, seed = config.dpmm, config.seed
    zones = _all_unknown(config, store)
    curves = read_curves(store, zones["region"], settings.weekdays, net_flows_table(config))
    enough, rule = _enough(config, store, zones["region"], curves)
    if reason := _unmet_requirement(curves, enough, rule):
        return _no_map(zones, settings.model_dump(), reason)

    curves, sites = curves.of(enough), zones["region"][enough]
    progress(f"dpmm: {len(sites):,} regions, {settings.chains} chains")
    found = fit(curves, settings, seed)
    for column in ("label", "cluster", "confidence"):
        zones.loc[enough, column] = getattr(found, column)

    given = given_labels(config, store, sites)
    checks, support = convergence(found.chains), Support(config, store, sites)
    pools = _pools(support, curves, found.cluster)
    shown = _curve_table(curves, found.cluster, found.label, pools)
    metrics = _scores(curves, found.cluster, found.label, given, seed) | checks
    model = Clusters.of(found, curves, pools, _pools(support, curves, 0 * found.cluster)[0], settings)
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
    notes = [f"A region is unknown if it has {rule}.", *_cautions(found, curves, checks, pools.min() < 0)]
    return Outcome(zones, runs, notes, {"curves": shown})


def label(config: Config, store: Store, model: Clusters) -> Outcome:
    zones = _all_unknown(config, store)
    curves = model.on_own_scale(
        read_curves(store, zones["region"], config.dpmm.weekdays or model.settings.weekdays, net_flows_table(config))
    )
    enough, rule = _enough(config, store, zones["region"], curves)
    if reason := _unmet_requirement(curves, enough, rule):
        return _no_map(zones, {}, reason)

    curves, sites = curves.of(enough), zones["region"][enough]
    assigned = model.assign(curves, config.seed)
    for column in ("label", "cluster", "confidence"):
        zones.loc[enough, column] = assigned[column].to_numpy()
    cluster, names = (assigned[column].to_numpy() for column in ("cluster", "label"))
    pools = _pools(Support(config, store, sites), curves, cluster)
    shown = _curve_table(curves, cluster, names, pools)
    metrics = _scores(curves, cluster, names, given_labels(config, store, sites), config.seed)
    notes = [f"A region is unknown if it has {rule}.", "The clusters are the model's, and their curves this city's."]
    run = Run("dpmm", "method", {}, metrics, charts=_curve_chart(shown))
    return Outcome(zones, [run], notes + ([_WITHHELD] if pools.min() < 0 else []), {"curves": shown})


def _all_unknown(config: Config, store: Store) -> GeoDataFrame:
    regions = listed_regions(config, store)
    zones = regions.assign(label=UNKNOWN, cluster=pd.Series(pd.NA, regions.index, "Int64"), confidence=np.nan)
    return zones[["region", "label", "cluster", "confidence", "geometry"]]


def _no_map(zones: GeoDataFrame, params: dict[str, object], reason: str) -> Outcome:
    progress(f"dpmm: {reason}")
    no_curves = pd.DataFrame(columns=list(_CURVE_COLUMNS)).astype(_CURVE_COLUMNS)
    run = Run("dpmm", "method", params, {"clusters": 0.0, "regions": 0.0})
    return Outcome(zones, [run], [reason], {"curves": no_curves})


def _scores(curves: Curves, cluster: np.ndarray, names: np.ndarray, given: np.ndarray, seed: int) -> dict[str, float]:
    by_type = {f"type_{name}": value for name, value in agreement(given, names).items()}
    return score_clusters(curves.scaled, cluster, given, seed) | by_type | {"regions": float(len(cluster))}


def _enough(config: Config, store: Store, regions: pd.Series, curves: Curves) -> tuple[np.ndarray, str]:
    support, least = Support(config, store, regions), config.scoring.min_events
    enough = (curves.events > 0) & (curves.events >= least) & support.may_label_trips(curves.weekdays)
    rule = f"fewer than {least:g} arrivals and departures on the days used (scoring.min_events)"
    if net_flows_table(config) == "people_present":
        return (
            curves.events > 0
        ) & support.is_backed, f"fewer than {config.privacy.min_count} people in its busiest hour (privacy.min_count)"
    if np.isfinite(support.people).any():
        enough &= support.people >= config.min_people
        rule += f" or {config.min_people:g} people on those days (scoring.min_people, privacy.min_count)"
    else:
        rule += " or trips that could be one person's routine"
    return enough, rule


def _unmet_requirement(curves: Curves, enough: np.ndarray, rule: str) -> str | None:
    if not can_name(curves.hours):
        return (
            "Every region is unknown: activity types need 06:00–12:00 of at least one day that is no holiday or "
            "outage. Add days, set `holidays: false`, or widen dpmm.weekdays if you set it."
        )
    if not enough.any():
        return f"Every region is unknown: each has {rule}. Add data, use larger regions or lower the limit."
    return None


def _pools(support: Support, curves: Curves, cluster: np.ndarray) -> np.ndarray:
    """For each cluster that has members, the runs of its hours that have enough people behind them."""
    group = np.unique(cluster, return_inverse=True)[1]
    return backed_hours(support.backed_until(group, curves.weekdays))[:, curves.hours]


def _curve_table(curves: Curves, cluster: np.ndarray, names: np.ndarray, pools: np.ndarray) -> pd.DataFrame:
    """`cluster` and `names` are by site. Every trip weighs the same, or a thin site's few would stand out."""
    numbers, first, sizes = np.unique(cluster, return_index=True, return_counts=True)
    net, public = pooled(weighted_means(curves.net, curves.events, cluster), pools), (pools >= 0).any(axis=1)
    shown = weighted_means(curves.profiles, curves.events, cluster) * np.tile(pools >= 0, 2)
    net /= shown.sum(axis=1, keepdims=True).clip(1e-9)  # or the shares would tell how much is withheld
    row = np.flatnonzero(public).repeat(len(curves.hours))
    columns = (numbers[row], names[first[row]], sizes[row], np.resize(curves.hours, len(row)))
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
