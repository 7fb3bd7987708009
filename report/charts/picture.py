"""A map for print, as PNG or SVG."""

import io

import matplotlib
import numpy as np
import shapely
from geopandas import GeoDataFrame
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from citytide.conf.errors import CitytideError
from citytide.report.charts.figures import as_svg, plain_text
from citytide.storage.results import UNKNOWN

_A4_INCHES, _DPI = (11.69, 8.27), 300
_INK = "#222222"


def picture(rows: GeoDataFrame, palette: dict[str, str], title: str, as_png: bool) -> bytes:
    """On A4, north up, framed on the regions that have a label."""
    rows = rows.to_crs(_centred(rows))
    known = rows[rows["label"] != UNKNOWN]
    palette = {name: colour for name, colour in palette.items() if (rows["label"] == name).any()}
    west, south, east, north = (known if len(known) else rows).total_bounds
    fonts = _fonts("".join([title, *palette])) if as_png else ["sans-serif"]
    with plain_text(), matplotlib.rc_context({"font.family": fonts}):
        figure = Figure(figsize=_A4_INCHES)
        axes = figure.add_axes((0.04, 0.05, 0.72, 0.86))
        edge = min(0.4, 8 / np.sqrt(len(rows)))
        rows.plot(ax=axes, color=rows["label"].map(palette).to_numpy(), edgecolor="white", linewidth=edge)
        margin = 0.03 * max(east - west, north - south)
        axes.set(xlim=(west - margin, east + margin), ylim=(south - 2 * margin, north + margin))
        axes.set_axis_off()
        metres, level = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, east - west)[1], south - 1.3 * margin
        axes.plot([west, west + metres], [level, level], color=_INK, linewidth=2.5, solid_capstyle="butt")
        axes.text(west + metres, level, f"  {metres / 1000:g} km", va="center", color=_INK)
        figure.text(0.04, 0.94, title, size=17, color=_INK)
        arrow = {"arrowstyle": "-|>", "color": _INK}
        axes.annotate("N", (0.8, 0.15), (0.8, 0.07), "figure fraction", arrowprops=arrow, ha="center", size=12)
        handles = [Patch(color=colour) for colour in palette.values()]
        names = [f" {name}" for name in palette]  # a leading underscore would hide an entry
        figure.legend(handles, names, loc="upper left", bbox_to_anchor=(0.77, 0.91), frameon=False, fontsize=12)
        if not as_png:
            return as_svg(figure).encode()
        figure.savefig(image := io.BytesIO(), format="png", dpi=_DPI, metadata={"Software": None})
        return image.getvalue()


def _centred(rows: GeoDataFrame) -> str:
    lon, lat = np.median(shapely.get_coordinates(rows.geometry.to_numpy()), axis=0)
    return f"+proj=tmerc +lon_0={lon} +lat_0={lat} +datum=WGS84"


def _fonts(text: str) -> list[str]:
    """matplotlib's own, then installed ones until every character has a glyph."""
    missing, names = {ord(character) for character in text if character.isprintable()}, []
    for path in [font_manager.findfont("DejaVu Sans"), *sorted(font_manager.findSystemFonts(), key=_plainest)]:
        if missing and (found := missing & font_manager.get_font(path).get_charmap().keys()):
            font_manager.fontManager.addfont(path)
            names.append(font_manager.get_font(path).family_name)
            missing -= found
    if missing:
        raise CitytideError(
            f"No installed font has the character '{chr(min(missing))}'. Install one, as with "
            "`apt install fonts-noto-cjk`, or export an SVG, whose text the viewer draws."
        )
    return names


def _plainest(path: str) -> tuple[bool, bool, str]:
    return "Sans" not in path, "Regular" not in path, path
