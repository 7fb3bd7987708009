"""The tables of regions and nodes, and of what the small inputs say about them."""

from typing import TYPE_CHECKING

import pyarrow as pa

from citytide.conf.tables.declaration import REAL, TEXT, Metadata, Step, Table, no_activity, place_inputs

if TYPE_CHECKING:
    from citytide.conf.settings import Config


class NodesMetadata(Metadata):
    by_stops: bool = False
    reason: str | None = None  # why not, in a city that has stops


class UnusedMetadata(Metadata):
    is_whole: bool = False  # among the regions in use; it is not where those lie too far apart


def _mapped(config: Config) -> list[str]:
    return ["regions", "served_regions"] if config.shares_towers and config.is_tiled else ["regions"]


_SHAPES = {"region": TEXT, "geometry": pa.binary()}
_BY_CATEGORY = {"region": TEXT, "category": TEXT, "count": REAL}

STEPS = [
    Step(
        (Table("regions", _SHAPES),),
        missing=lambda c: no_activity(c) if c.is_tiled and not c.inputs.transfers else None,
        needs=lambda c: c.tables_naming_regions if c.is_tiled else [],
        inputs=place_inputs,
        settings=("regions",),
    ),
    Step(
        (Table("tower_shares", {"source": TEXT, "region": TEXT, "share": REAL}), Table("served_regions", _SHAPES)),
        missing=lambda c: (
            None
            if c.shares_towers
            else "towers with signalling, presence or flows, regions of another kind, and share_towers"
        ),
        needs=lambda c: [c.curves_table, "regions"],
        inputs=lambda c: ["towers"],
        version=2,
    ),
    Step(
        (
            Table("labels", {"region": TEXT, "label": TEXT, "share": REAL, "fold": TEXT}),
            Table("label_shares", {"region": TEXT, "label": TEXT, "share": REAL}),
            Table("unused_labels", {"region": TEXT, "label": TEXT, "geometry": pa.binary()}, UnusedMetadata),
        ),
        missing=lambda c: None if c.inputs.labels else "labels",
        needs=_mapped,
        inputs=lambda c: ["labels"],
        settings=("label_map",),
    ),
    Step(
        (Table("pois", _BY_CATEGORY),),
        missing=lambda c: None if c.inputs.pois else "pois",
        needs=_mapped,
        inputs=lambda c: ["pois"],
        settings=("categories",),
    ),
    Step(
        (Table("attributes", _BY_CATEGORY),),
        missing=lambda c: None if c.inputs.attributes else "attributes",
        needs=lambda c: ["regions"],
        inputs=lambda c: ["attributes"],
    ),
    Step(
        (
            Table(
                "nodes", {"region": TEXT, "lon": REAL, "lat": REAL, "km2": REAL, "geometry": pa.binary()}, NodesMetadata
            ),
            Table("squares", {"square": TEXT, "region": TEXT}),
        ),
        needs=lambda c: ["trips", "regions"],
        inputs=lambda c: ["stops", "pois", "boundary", "exclude"] if c.inputs.stops else [],
        settings=("nodes", "trips.source"),
    ),
    Step((Table("node_pois", _BY_CATEGORY),), needs=lambda c: ["nodes", "pois"]),
]
