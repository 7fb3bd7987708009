"""The tables that sum people's stays and trips by place."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Literal

import pyarrow as pa
from pydantic import Field

from citytide.conf.tables.declaration import (
    CALENDAR,
    OF_TRIPS,
    REAL,
    TEXT,
    Metadata,
    Partitioned,
    Step,
    Table,
    no_activity,
    of_trips,
)

if TYPE_CHECKING:
    from citytide.conf.settings import Config

CROWD_CHANNELS = (
    "present",
    "residents",
    "workers",
    "residents_and_workers",
    "brief_local",
    "brief_visiting",
    "long_local",
    "long_visiting",
    "max_radius",
    "weighted_radius",
)
DAY_TYPES = ("weekday", "weekend", "all")  # the last is for trips without times
PERIODS = tuple(f"from_{hour:02}" for hour in range(0, 24, 3))  # trips by the local hour at which they leave
PARTS_OF_WEEK = ("mornings", "days", "evenings", "nights", "weekends")  # the first four are of working days
LINK_KINDS = (*PARTS_OF_WEEK, "untimed", "people")
DAY_SETS = (*range(7), "working", "weekend", "all")  # that curves are made of; 0 is Monday
Days = Collection[int] | Literal["working", "weekend"]  # weekdays, or a kind of day by the calendar
KM_EDGES = (0.5, 1, 2, 4, 8, 16)
DWELL_EDGES_MINUTES = (30, 60, 120, 240, 420, 660, 900)


class SupportMetadata(Metadata):
    min_count: int = 0  # that it was made for; release 0.2.0 made it for none
    has_ids: bool = False  # in the stays, or without signalling in the trips
    trips_have_ids: bool = False
    weekends: list[tuple[int, ...]] = [(5, 6)]  # those that its weeks have
    untimed: bool = False  # the trips are


class VisitsMetadata(Metadata):
    categories: list[str] = []
    prior: list[list[float]] = []
    matched: float = 0  # the share of trip ends that went to a POI


class WeeksMetadata(Partitioned):
    channels: tuple[str, ...] = ()
    slots: int = 0  # a day
    unit: Literal["people", "events"] = Field(default="events", alias="support")  # of the `support` column


_OF_STAYS = ["stays", "anchors", "travel_times", "coverage"]


def _counted(config: Config) -> list[str]:
    return [*_OF_STAYS * bool(config.inputs.signalling), *["trips"] * bool(config.trip_sources)]


_FLOATS = pa.list_(pa.float32())
_SUPPORT = {"region": TEXT, "people": REAL, "events": REAL, "may_list": pa.bool_(), "is_backed": pa.bool_()}
_SUPPORT |= {
    "is_varied": pa.bool_(),
    "days_backed": pa.list_(pa.bool_()),
    "runs": pa.list_(pa.int8()),
    "weights": _FLOATS,
}
_OD = dict.fromkeys(("day_type", "origin", "destination"), TEXT)
_OD |= dict.fromkeys(("count", "km", "timed", "minutes", "dwelt", "dwell_minutes", *PERIODS, "weight"), REAL)
_NODE_SUPPORT = {"day_type": TEXT, "region": TEXT, "people": REAL, "is_backed": pa.bool_(), "is_varied": pa.bool_()}
_WEEKS = {"region": TEXT, "week": pa.date32(), "x": _FLOATS, "covered": _FLOATS, "support": REAL}
_WEEKS |= {"weekend": pa.int32()}  # a bit for each of its days, from Monday's up

STEPS = [
    Step(
        (Table("support", _SUPPORT, SupportMetadata),),
        missing=no_activity,
        needs=lambda c: [
            *_counted(c),
            *["flows"] * bool(c.inputs.flows),
            *["people_present"] * bool(c.inputs.presence),
        ],
        settings=(*OF_TRIPS, "privacy"),
        version=2,
    ),
    Step(
        (Table("trip_support", _SUPPORT, SupportMetadata),),
        missing=lambda c: None if c.inputs.flows and c.trip_sources else "flows beside signalling, taxis or trips",
        needs=_counted,
        settings=(*OF_TRIPS, "privacy"),
        built_by="support",
    ),
    Step(
        (Table("visits", {"region": TEXT, "x": _FLOATS}, VisitsMetadata),),
        needs=lambda c: [*of_trips(c), "pois"],
        settings=(*OF_TRIPS, "visits"),
        needs_times=lambda c: True,
    ),
    Step(
        (Table("od", _OD), Table("node_support", _NODE_SUPPORT, SupportMetadata)),
        needs=lambda c: [*of_trips(c), "nodes"],
        settings=(*OF_TRIPS, "privacy"),
        version=2,
    ),
    Step(
        (
            Table("profiles", {"region": TEXT, "arrival_km": _FLOATS, "departure_km": _FLOATS, "dwell": _FLOATS}),
            Table("links", {"kind": TEXT, "origin": TEXT, "destination": TEXT, "count": pa.float32()}),
        ),
        needs=lambda c: [*of_trips(c), "regions", "support"],
        settings=OF_TRIPS,
    ),
    Step((Table("population", {"region": TEXT, "residents": REAL, "workers": REAL}),), needs=lambda c: ["anchors"]),
    Step(
        (Table("region_weeks", _WEEKS, WeeksMetadata),),
        missing=no_activity,
        needs=lambda c: _OF_STAYS if c.inputs.signalling else [c.curves_table],
        settings=("crowds", *CALENDAR),
        version=2,
    ),
]
