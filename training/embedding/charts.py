"""Figures of `embedding`, drawn from its published tables."""

import warnings

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from citytide.report.charts.figures import as_svg
from citytide.report.colours import colours

_MEANS = {"minutes": "travel time, minutes", "km": "distance, km", "dwell_minutes": "dwell, minutes"}
_CATEGORIES = 7


def types_chart(types: pd.DataFrame, pois: pd.DataFrame, flows: pd.DataFrame) -> str:
    """A row for each type: its means, its POI mix and where its trips go. What is withheld is left blank."""
    labels, place = types["label"].tolist(), np.arange(len(types))
    means = [name for name in _MEANS if types[name].notna().any()]
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text
        figure = Figure(figsize=(11, height := 2 + 0.3 * len(types)))
        frame = {"left": 0.07, "right": 0.99, "bottom": 0.6 / height, "top": 1 - 0.8 / height, "wspace": 0.12}
        *bars, mix, between = figure.subplots(
            1, len(means) + 2, sharey=True, width_ratios=[*[1] * len(means), 1.6, 1.6], gridspec_kw=frame
        )
        for axes, name in zip(bars, means, strict=True):
            axes.barh(place, types[name].fillna(0), color="#0072B2")
            axes.set_xlabel(_MEANS[name])
            axes.xaxis.set_major_locator(MaxNLocator(3))
        commonest = pois.groupby("category")["share"].sum().nlargest(_CATEGORIES).index
        shares = pois.pivot(index="label", columns="category", values="share").reindex(labels)[commonest].fillna(0)
        palette, starts = colours(commonest), shares.cumsum(axis=1) - shares
        bands = [mix.barh(place, shares[name], left=starts[name], color=palette.get(name)) for name in commonest]
        mix.set(xlabel="share of POIs", xlim=(0, 1), xticks=(0, 0.5, 1))
        figure.legend(bands, commonest, loc="upper center", ncols=4, frameon=False)
        trips = flows.pivot(index="origin", columns="destination", values="trips").loc[labels, labels]
        between.pcolormesh(place, place, trips.fillna(0), cmap="Blues", vmin=0)
        between.set_xticks(place, [label.split()[-1] for label in labels])
        between.set(xlabel="trips to type (darker is more)", ylim=(len(types) - 0.5, -0.5))
        between.set_yticks(place, labels)
        return as_svg(figure)


def selection_chart(types: int, counts: range, gap: list[float], silhouette: list[float]) -> str:
    figure = Figure(figsize=(11, 2.5))
    panels = figure.subplots(1, 2, gridspec_kw={"left": 0.07, "right": 0.99, "bottom": 0.2, "top": 0.96})
    for axes, values, name in zip(panels, (gap, silhouette), ("gap statistic", "silhouette"), strict=True):
        axes.plot(counts, values, marker="o", color="#0072B2")
        axes.axvline(types, color="#333333", linestyle=":")
        axes.set(xticks=counts, xlabel="types", ylabel=name)
    return as_svg(figure)
