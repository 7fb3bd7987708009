"""The map's layers, from the published results. Each has shapes, a legend, and a frame per hour or kind of day."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame
from matplotlib import colormaps
from matplotlib.colors import to_hex

from citytide.conf.methods.declaration import NO_DATA, Layer
from citytide.conf.settings import METHODS
from citytide.report.colours import colours
from citytide.report.map.outlines import Outlines
from citytide.storage.results import UNKNOWN, read_result
from citytide.storage.store import Store

LayerData = dict[str, Any]  # what the page draws a layer from
_STEPS_OF_PEOPLE = np.outer(10 ** np.arange(6), [1, 2, 5]).ravel()  # in multiples of the smallest published count
_SHADES = 6


def frames_of(rows: GeoDataFrame) -> dict[str, GeoDataFrame]:
    """A result's rows by hour, by kind of day, or all in one."""
    if "from_hour" in rows:
        return {f"{hour:02}:00": rows[(rows["from_hour"] <= hour) & (hour < rows["to_hour"])] for hour in range(24)}
    return dict(list(rows.groupby("day_type"))) if "day_type" in rows and len(rows) else {"": rows}


def method_layer(store: Store, method: str, outlines: Outlines, uses: Collection[str]) -> LayerData:
    rows = read_result(store, method)
    assert rows is not None
    layer = _layer(method, METHODS[method].about, rows, colours(rows["label"].unique(), uses), outlines)
    if METHODS[method].explains:
        regions = rows.drop_duplicates("region")
        layer |= {"reasons": regions["reasons"].tolist(), "given": _optional(regions, "given_label", None)}
        layer["chances"] = {name[2:]: _percent(regions[name]) for name in regions.filter(regex="^p_")}
        layer["shares"] = {name[6:]: _percent(regions[name]) for name in regions.filter(regex="^share_")}
        layer["notes"] = _optional(regions, "note", "")
        layer["zones"] = _optional(regions, "zone", -1)
    layer |= {name: _records(store, f"{method}_{result}") for name, result in METHODS[method].shown_with.items()}
    return layer | {"isMethod": True}


def further_maps(store: Store, method: str) -> Iterator[tuple[Layer, GeoDataFrame]]:
    """The method's other layers that have anything to show, each with its rows."""
    for declared in METHODS[method].layers:
        if (result := read_result(store, f"{method}_{declared.result}")) is not None and len(result):
            yield declared, declared.rows(result, read_result(store, method))


def further_layers(store: Store, method: str, outlines: Outlines) -> Iterator[LayerData]:
    for declared, rows in further_maps(store, method):
        yield _layer(declared.name, declared.about, rows, declared.colours, outlines) | {
            "remarks": rows["remark"].tolist()
        }


def people_layer(shapes: list[int], curves: list[int], min_count: int) -> LayerData:
    """Its frames are the places' curves, cut at `steps`."""
    steps = _STEPS_OF_PEOPLE[_STEPS_OF_PEOPLE * min_count <= max(min_count, max(curves))] * min_count
    steps = steps[:: -(-len(steps) // _SHADES)].tolist()
    names = [f"under {min_count}", *(f"{step:,} or more" for step in steps)]
    inks = [NO_DATA, *map(to_hex, colormaps["YlGnBu"](np.linspace(0.25, 1, len(steps))))]
    about = "People present in a usual week, as the input counts them."
    return {"name": "People", "about": about, "shapes": shapes, "labels": names, "colours": inks, "steps": steps}


def _layer(name: str, about: str, rows: GeoDataFrame, palette: dict[str, str], outlines: Outlines) -> LayerData:
    regions, labels, frames = rows.drop_duplicates("region"), pd.Index(palette), []
    for title, own in frames_of(rows).items():
        own = own.set_index("region").reindex(index=regions["region"], columns=["label", "confidence"])
        label = own["label"].fillna(UNKNOWN)
        confidence = _percent(own["confidence"].where(label != UNKNOWN))
        frames.append({"title": title, "label": labels.get_indexer(label).tolist(), "confidence": confidence})
    legend = {"labels": list(palette), "colours": list(palette.values())}
    return {"name": name, "about": about, "shapes": outlines.add(regions), "frames": frames, **legend}


def _optional(rows: pd.DataFrame, column: str, missing: Any) -> list[Any]:
    values = rows.reindex(columns=[column])[column]
    return values.astype(object).where(values.notna(), missing).tolist()


def _percent(shares: pd.Series) -> list[int]:
    """-1 for none."""
    return (100 * shares.astype(float)).round().fillna(-1).astype(int).tolist()


def _records(store: Store, name: str) -> list[dict[str, Any]]:
    found = read_result(store, name)
    rows = pd.DataFrame(found).drop(columns="geometry", errors="ignore")
    return rows.astype(object).where(rows.notna(), None).to_dict("records")
