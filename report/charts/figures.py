"""Figures of scores and data quality, as SVG for the report and MLflow alike.

Users' labels are left as text for the browser to draw, since matplotlib's font has no Chinese.
"""

import io
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from citytide.report.colours import colours
from citytide.report.scores import CLUSTER_SCORES, heading

_ROLE_INKS = {"method": "#0072B2", "baseline": "#555555", "control": "#AAAAAA"}


@contextmanager
def plain_text() -> Iterator[None]:
    """For figures with users' text, in which a dollar sign is no formula."""
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def comparison(runs: list[dict[str, Any]]) -> str | None:
    """The ranked runs side by side, with intervals where there are any. None if there is nothing to compare."""
    table = pd.DataFrame([run["metrics"] for run in runs])
    names = [name for name in (["macro_f1"] if "macro_f1" in table else CLUSTER_SCORES) if name in table]
    if len(runs) < 2 or not names:
        return None
    height, inks = 0.75 + 0.3 * len(runs), [_ROLE_INKS[run["role"]] for run in runs]
    figure = Figure(figsize=(11, height))
    margins = {"left": 0.2, "right": 0.98, "bottom": 0.6 / height, "top": 1 - 0.1 / height}
    panels = figure.subplots(1, len(names), sharey=True, squeeze=False, gridspec_kw=margins)[0]
    for axes, name in zip(panels, names, strict=True):
        if name == "macro_f1":
            axes.hlines(table.index, table["macro_f1_low"], table["macro_f1_high"], inks, linewidth=4, alpha=0.35)
            axes.set_xlim(0, 1.01)
        axes.scatter(table[name], table.index, color=inks, zorder=3)
        axes.set_xlabel("macro-F1, with its 95% interval" if name == "macro_f1" else heading(name))
        axes.grid(axis="x", color="#EEEEEE")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set(yticks=table.index, yticklabels=[run["name"] for run in runs], ylim=(len(runs) - 0.5, -0.5))
    return as_svg(figure)


def confusion_and_roc(details: dict[str, Any], uses: Collection[str] = ()) -> str:
    """A run's confusion matrix and each class's ROC curve."""
    names = [figures["label"] for figures in details["classes"]]
    confusion, palette = np.array(details["confusion"]), colours(names, uses)
    shares = confusion / [[figures["regions"]] for figures in details["classes"]]
    with plain_text():
        figure = Figure(figsize=(11, 4.2))
        matrix, roc = figure.subplots(1, 2, gridspec_kw={"left": 0.14, "right": 0.98, "bottom": 0.24, "top": 0.96})
        matrix.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(confusion):
            ink = "white" if shares[row, column] > 0.6 else "black"
            matrix.text(column + 0.5, row + 0.5, count, ha="center", va="center", color=ink)
        matrix.set_xticks(np.arange(len(names)) + 0.5, names, rotation=30, ha="right")
        matrix.set_yticks(np.arange(len(names)) + 0.5, names)
        matrix.set(xlabel="predicted", ylabel="given", ylim=(len(names), 0))
        for figures in details["classes"]:
            rates = [0, *np.linspace(0, 1, len(figures["roc"]))]
            label = f"AUC {figures['auc']:.2f}: {figures['label']}"
            roc.plot(rates, [0, *figures["roc"]], color=palette[figures["label"]], label=label)
        roc.set(xlabel="false positive rate", ylabel="true positive rate", xticks=(0, 0.5, 1), yticks=(0, 0.5, 1))
        roc.legend(loc="lower right")
        return as_svg(figure)


def quality_by_day(days: pd.DataFrame) -> str:
    """A panel for each input of `data.daily_counts`."""
    inputs = days.groupby("input")
    height = 0.4 + 2 * len(inputs)
    figure = Figure(figsize=(11, height))
    margins = {"left": 0.08, "right": 0.98, "bottom": 0.5 / height, "top": 1 - 0.35 / height, "hspace": 0.5}
    panels = figure.subplots(len(inputs), squeeze=False, gridspec_kw=margins)[:, 0]
    for axes, (name, rows) in zip(panels, inputs, strict=True):
        used, out = rows["records used"].fillna(0), rows[rows["hours of outage"] > 0]
        axes.bar(rows["day"], used, color="#56B4E9", label="used")
        axes.bar(rows["day"], rows["set aside"].fillna(0), bottom=used, color="#D55E00", label="set aside")
        if len(out):
            axes.plot(out["day"], np.zeros(len(out)), "k^", clip_on=False, label="outage")
        axes.set_title(f"{name}: records a day", loc="left", fontsize="medium")
        axes.xaxis.set_major_locator(dates := AutoDateLocator(minticks=2))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(dates))
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="lower right", bbox_to_anchor=(1, 0.96), ncols=3, frameon=False)
    return as_svg(figure)


def as_svg(figure: Figure) -> str:
    image = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return image.getvalue()
