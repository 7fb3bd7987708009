"""Figures. Users' labels are left as text for the browser to draw, since matplotlib's font has no Chinese."""

import io
import warnings
from collections.abc import Iterable
from itertools import cycle
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from citytide.storage.results import UNKNOWN

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

# Okabe and Ito's palette, then Paul Tol's muted one: both are made for colour-blind readers.
_PALETTE = (
    *("#E69F00", "#0072B2", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#F0E442", "#000000"),
    *("#332288", "#882255", "#999933", "#44AA99", "#AA4499", "#117733", "#DDCC77", "#CC6677"),
)
_USUAL = {
    "residential": 0,
    "居住区": 0,
    "work": 1,
    "employment": 1,
    "工作区": 1,
    "mixed": 2,
    "balanced": 2,
    "other": 3,
    "night life": 4,
}
_KM_PER_DEGREE = 111.2


def colours(labels: Iterable[str]) -> dict[str, str]:
    """A colour per label, `unknown` last. The usual uses keep theirs from city to city."""
    names = sorted(set(labels) - {UNKNOWN})
    owners = {_PALETTE[_USUAL[name.lower()]]: name for name in names if name.lower() in _USUAL}
    usual = {name: colour for colour, name in owners.items()}
    spare = cycle(colour for colour in _PALETTE if colour not in owners)
    return {name: usual.get(name) or next(spare) for name in names} | {UNKNOWN: "#E3E3E3"}


def zone_map(zones: "GeoDataFrame", palette: dict[str, str]) -> bytes:
    """A PNG with a scale bar, framed on the regions that have a label."""
    known = zones[zones["label"] != UNKNOWN]
    west, south, east, north = (known if len(known) else zones).total_bounds
    squeeze = np.cos(np.radians((south + north) / 2))
    width, height = (east - west) * squeeze, north - south
    figure = Figure(figsize=(8, 8 * np.clip(height / width, 0.4, 1.2)))
    axes = figure.add_axes((0, 0, 1, 1), frameon=False)
    edge = min(0.4, 12 / np.sqrt(len(zones)))
    zones.plot(
        ax=axes, color=zones["label"].map(palette).to_numpy(), edgecolor="white", linewidth=edge, aspect=1 / squeeze
    )
    margin = 0.02 * (east - west)
    axes.set(xlim=(west - margin, east + margin), ylim=(south - 0.08 * height, north + 0.02 * height))
    axes.set_axis_off()
    km = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, width * _KM_PER_DEGREE)[1]
    end, level = west + km / _KM_PER_DEGREE / squeeze, south - 0.05 * height
    axes.plot([west, end], [level, level], color="#333333", linewidth=2, solid_capstyle="butt")
    axes.text(end, level, f"  {km:g} km", va="center", color="#333333")
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=170, metadata={"Software": None})
    return image.getvalue()


def confusion_and_roc(details: dict[str, Any]) -> str:
    """An SVG of a run's confusion matrix and each class's ROC curve."""
    names = [figures["label"] for figures in details["classes"]]
    confusion, palette = np.array(details["confusion"]), colours(names)
    shares = confusion / confusion.sum(axis=1, keepdims=True)
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(11, 5))
        matrix, roc = figure.subplots(1, 2, gridspec_kw={"left": 0.14, "right": 0.98, "bottom": 0.22, "top": 0.96})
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


def as_svg(figure: Figure) -> str:
    image = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return image.getvalue()
