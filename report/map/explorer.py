"""The interactive map: its data, and the scripts that show it. Bokeh draws it."""

import gzip
import json
from base64 import b64encode
from importlib.resources import files
from typing import Any

from citytide.conf.settings import Config
from citytide.report.colours import city_uses
from citytide.report.map.layers import further_layers, method_layer, people_layer
from citytide.report.map.outlines import Outlines
from citytide.report.map.places import describe_places
from citytide.storage.privacy.support import is_usable
from citytide.storage.store import Store

_SCRIPTS = {
    "bokeh": ("server/static/js/bokeh.min.js", "server/static/js/bokeh-api.min.js"),
    "citytide.report": ("assets/elements.js", "assets/map.js", "assets/region.js", "assets/explorer.js"),
}


def explorer(config: Config, store: Store, methods: list[str]) -> dict[str, Any] | None:
    """What `frame.html` needs, or None where there is nothing to draw."""
    outlines, uses, places = Outlines(), city_uses(store), dict[str, Any]()
    layers = [method_layer(store, method, outlines, uses) for method in methods]
    if store.manifest("regions") and store.committed("regions").rows and is_usable(config, store):
        regions, places = describe_places(config, store)
        places["shapes"] = outlines.add(regions)
        if places.get("countsPeople"):
            layers.append(people_layer(places["shapes"], places["curves"], config.privacy.min_count))
    layers += [layer for method in methods for layer in further_layers(store, method, outlines)]
    if not (layers := [layer for layer in layers if layer["shapes"]]):
        return None
    data = {"outlines": outlines.packed(), "layers": layers, "places": places, "minCount": config.privacy.min_count}
    text = json.dumps(data | config.report.model_dump(), separators=(",", ":"), allow_nan=False)
    return {
        "data": b64encode(gzip.compress(text.encode(), 4, mtime=0)).decode(),  # so no label can end the script
        "scripts": [
            files(package).joinpath(name).read_text("utf-8") for package in _SCRIPTS for name in _SCRIPTS[package]
        ],
    }
