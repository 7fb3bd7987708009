"""The tables that large inputs enter by, and their quality counts."""

from typing import Annotated

import pyarrow as pa
from pydantic import Field

from citytide.conf.tables.declaration import (
    CALENDAR,
    INSTANT,
    OF_TRIPS,
    REAL,
    TEXT,
    Metadata,
    Partitioned,
    Step,
    Table,
    no_activity,
    place_inputs,
)

ENDS = ("origin", "destination")


class Timed(Metadata):
    span: tuple[int, int] | None = None  # the first and last instant; None where there are no times
    outages: tuple[int, ...] = ()  # hours, counted from the span's first Monday


class InputMetadata(Timed):
    """Of one large input."""

    bookkeeping = ("index", "stale", "kept", "unknown_ids", "round", "partitions")
    quality: list[tuple[str | None, str, float]] = []  # day, measure, value
    unknown_ids: dict[str, int] = {}  # the commonest towers, stops or regions that no table lists
    has_users: bool = Field(default=False, alias="users")
    index: str = Field(default="{}", alias="book")  # an `InputIndex` as JSON, which few readers need
    made: str = ""  # a digest of what each day was made from
    stale: str = ""  # the dates that are left to make, in words
    kept: str = ""  # those that stay as they were, for want of raw files
    # Of taxis and trips alone:
    round: int = 0
    partitions: dict[str, tuple[int, int]] = Field(default={}, alias="groups")  # each one's first and last instant
    ends_per_region: dict[str, int] = {}
    forgotten: str = ""  # a digest of the people who were left out


class Located(Metadata):
    """Of a table that puts its inputs' rows in regions."""

    inputs: dict[str, InputMetadata] = {}
    regions: list[str] = []  # in use
    centre: tuple[float, float] | None = None  # of the city, which fixes the squares' UTM zone


class StaysMetadata(Located):
    bookkeeping = ("round", "partitions")
    round: int = 0
    partitions: Annotated[dict[str, tuple[int, int, int]], Field(alias="groups")] = {}  # files, first start, last end
    stays_per_region: dict[str, int] = {}
    checksums: dict[str, int] = {}  # of each day's stays
    places: str = ""  # a digest of what they were put in regions with
    forgotten: str = ""  # a digest of the people who were left out


class AnchorsMetadata(Partitioned):
    bookkeeping = ("parts",)
    parts: dict[str, int] = {}  # by period, its number of files
    regions: dict[str, list[str]] = {}  # by period


class TripsMetadata(Located, Partitioned):
    pass


class FlowsMetadata(Located, Timed):
    source: str = ""
    covered: list[tuple[str, str]] | None = None  # each date with a covered hour, and its 24 hours as 0s and 1s
    weekdays: list[int] = []  # of flows without dates


def _point(name: str) -> dict[str, pa.DataType]:
    return {f"{name}_lon": REAL, f"{name}_lat": REAL}


_SPELL = {"user": pa.int64(), "start": INSTANT, "end": INSTANT}
_ANCHORS = {"user": pa.int64(), "period": pa.date32(), **_point("home"), "home_region": TEXT, **_point("work")}
_ANCHORS |= {"work_region": TEXT, "days": pa.int32(), "local": pa.bool_()}
_TRIPS = _SPELL | dict.fromkeys(ENDS, TEXT) | _point("origin") | _point("destination") | {"count": REAL, "source": TEXT}
_HOUR = {"date": pa.date32(), "weekday": pa.int32(), "hour": pa.int32()}

STEPS = [
    Step(
        (
            Table("stays", _SPELL | {"lon": REAL, "lat": REAL, "region": TEXT}, StaysMetadata, is_private=True),
            Table("anchors", _ANCHORS, AnchorsMetadata, is_private=True),
        ),
        missing=lambda c: None if c.inputs.signalling else "signalling",
        inputs=lambda c: ["signalling", "towers", "regions", "boundary", "exclude"],
        settings=(*CALENDAR, "regions", "stays", "anchors"),
    ),
    Step(
        (Table("trips", _TRIPS, TripsMetadata, is_private=True),),
        missing=lambda c: None if c.trip_sources else "signalling, taxis or trips",
        needs=lambda c: ["stays"] if c.inputs.signalling else [],
        inputs=lambda c: ["taxis", "trips", *(["stops"] if c.inputs.trips else []), *place_inputs(c)],
        settings=(*CALENDAR, "regions", "stays.radius_m", "stays.max_records_per_day", "trips.max_hours"),
    ),
    Step(
        (Table("flows", {"region": TEXT, **_HOUR, "arrivals": REAL, "departures": REAL}, FlowsMetadata),),
        missing=no_activity,
        needs=lambda c: [] if c.inputs.flows else ["trips"],
        inputs=lambda c: ["flows", *place_inputs(c)] if c.inputs.flows else [],
        settings=(*OF_TRIPS, "regions"),
        needs_times=lambda c: not c.inputs.flows,
    ),
    Step(
        (Table("transfers", {"hour": pa.int32(), **dict.fromkeys(ENDS, TEXT), "rate": REAL, "count": REAL}, Located),),
        missing=lambda c: None if c.inputs.taxis or c.inputs.transfers else "taxis or transfers",
        needs=lambda c: [] if c.inputs.transfers else ["trips"],
        inputs=lambda c: ["transfers", *place_inputs(c)] if c.inputs.transfers else [],
        settings=(*CALENDAR, "regions", "transfers"),
    ),
    Step(
        (Table("quality", {"input": TEXT, "day": pa.date32(), "measure": TEXT, "value": REAL}),),
        missing=lambda c: None if c.inputs.transfers else no_activity(c),
        needs=lambda c: c.tables_naming_regions,
    ),
]
