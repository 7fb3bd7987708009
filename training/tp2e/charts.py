"""Figures of `tp2e`."""

import warnings

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from citytide.report.charts.figures import as_svg
from citytide.report.colours import colours


def hours_chart(zones: pd.DataFrame) -> str:
    """The share of regions under each label, hour by hour."""
    hours, palette = np.arange(24), colours(zones["label"])
    within = (zones[["from_hour"]].to_numpy() <= hours) & (hours < zones[["to_hour"]].to_numpy())
    counts = pd.DataFrame(within).groupby(zones["label"].to_numpy()).sum()
    counts = counts.loc[[label for label in palette if label in counts.index]]
    percent = 100 * (counts / counts.sum()).to_numpy()[:, [*hours, 23]]
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text
        figure = Figure(figsize=(11, 4))
        axes = figure.subplots(gridspec_kw={"left": 0.07, "right": 0.78, "bottom": 0.14, "top": 0.96})
        bands = axes.stackplot(np.arange(25), percent, colors=counts.index.map(palette), step="post")
        axes.set(xlim=(0, 24), ylim=(0, 100), xticks=range(0, 25, 3), xlabel="hour", ylabel="% of regions")
        axes.legend(bands[::-1], counts.index[::-1], loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        return as_svg(figure)


def sse_chart(sse: list[float], chosen: int) -> str:
    figure = Figure(figsize=(11, 3))
    axes = figure.subplots(gridspec_kw={"left": 0.07, "right": 0.78, "bottom": 0.18, "top": 0.96})
    axes.plot(range(1, len(sse) + 1), sse, marker="o", color="#0072B2")
    axes.axvline(chosen, color="#333333", linestyle=":")
    axes.set(xticks=range(1, len(sse) + 1), xlabel="clusters of regions, by their time spans", ylabel="SSE")
    return as_svg(figure)
