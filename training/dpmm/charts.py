"""The figures of `dpmm`, as SVG."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from citytide.report.charts.figures import as_svg
from citytide.report.colours import colours

_DASHES = ("-", "--", ":", "-.")
_MARGINS = {"left": 0.08, "right": 0.98, "bottom": 0.16, "top": 0.9}


def cluster_curves(curves: pd.DataFrame) -> str:
    """A panel per activity type, with a line per cluster."""
    palette, types = colours(curves["label"]), curves.groupby("label")
    below = 0.7 + 0.2 * types["cluster"].nunique().max()  # inches, for the longest legend
    figure = Figure(figsize=(11, 3 + below))
    margins = _MARGINS | {"wspace": 0.12, "bottom": below / (3 + below)}
    panels = figure.subplots(1, len(types), sharey=True, squeeze=False, gridspec_kw=margins)[0]
    for axes, (label, rows) in zip(panels, types, strict=True):
        axes.axhline(0, color="#999999", linewidth=0.6)
        for index, (cluster, curve) in enumerate(rows.groupby("cluster")):
            net = curve.set_index("hour")["net_share"].reindex(range(24))  # uncovered hours are gaps
            name = f"{cluster}: {curve['regions'].iloc[0]:,} regions"
            axes.plot(net.index + 0.5, net, _DASHES[index % len(_DASHES)], color=palette[label], label=name)
        axes.set(title=label, xlabel="hour", xlim=(0, 24), xticks=(0, 6, 12, 18, 24))
        axes.legend(fontsize="small", frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.18))
    panels[0].set_ylabel("net inflow, of a day's trip ends")
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    return as_svg(figure)


def chain_traces(chains: list[tuple[np.ndarray, np.ndarray]]) -> str:
    """Each chain's log posterior and number of clusters, by sweep."""
    figure = Figure(figsize=(11, 3.2))
    posterior, count = figure.subplots(1, 2, gridspec_kw=_MARGINS)
    best = max(trace.max() for trace, _ in chains)
    for trace, clusters in chains:
        posterior.plot(np.arange(len(trace)) + 1, trace - best, linewidth=1)
        count.plot(np.arange(len(trace)) + 1, clusters, linewidth=1)
    for axes, name in ((posterior, "log posterior, less the best"), (count, "clusters")):
        axes.axvspan(0, len(chains[0][0]) // 2, color="#EEEEEE")
        axes.set(xlabel="sweep (burn-in shaded)", ylabel=name)
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return as_svg(figure)


def prior_sweep(trials: pd.DataFrame) -> str:
    """The paper's figure 3: clusters and Calinski-Harabasz against β, with a line per α."""
    figure = Figure(figsize=(11, 3.2))
    panels, betas = figure.subplots(1, 2, gridspec_kw=_MARGINS), np.unique(trials["beta"])
    trials = trials.reindex(columns=["alpha", "beta", "clusters", "calinski_harabasz"]).sort_values("beta")
    for axes, column, name in zip(panels, trials.columns[2:], ("clusters", "Calinski-Harabasz"), strict=True):
        for index, (alpha, rows) in enumerate(trials.groupby("alpha")):
            style = "o" + _DASHES[index % len(_DASHES)]
            axes.plot(np.searchsorted(betas, rows["beta"]), rows[column], style, label=f"α = {alpha:g}")
        axes.set_xticks(range(len(betas)), [f"{beta:g}" for beta in betas])
        axes.set(xlabel="β", ylabel=name, ylim=(0, 1.15 * max(1, trials[column].fillna(0).max())))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    panels[0].legend(frameon=False, loc="lower right")
    return as_svg(figure)
