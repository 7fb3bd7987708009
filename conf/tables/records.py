"""The tables that large inputs enter by, and their quality counts."""

from typing import Annotated, Any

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
    of_trips,
    place_inputs,
)

ENDS = ("origin", "destination")
FLOW_CHANNELS = ("arrivals", "departures")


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
    bookkeeping = ("parts", "windows")
    parts: dict[str, int] = {}  # by period, its number of files
    regions: dict[str, list[str]] = {}  # by period
    counts: dict[str, dict[str, int]] = {}  # by period, measures of the quality table
    changes: tuple[int, ...] = ()  # this and the next are a `Rotation`
    lifetime_s: int = 0
    windows: dict[str, tuple[tuple[int, ...], int]] = {}  # the same of each stretch that was searched, by its stamp


class TowerHoursMetadata(Metadata):
    days: dict[str, tuple[str, int, int]] = {}  # by date: its file, a checksum and its rows

    def content(self) -> dict[str, Any]:
        return {day: own[1] for day, own in self.days.items()}


class TravelMetadata(Partitioned):
    paces: dict[str, list[float]] = {}  # by Monday and band of distance, the time over the default
    journeys: dict[str, list[int]] = {}


class TripsMetadata(Located, Partitioned):
    pass


class HourlyMetadata(Located, Timed):
    """Of `flows` and `people_present`."""

    source: str = ""
    channels: tuple[str, ...] = FLOW_CHANNELS  # the columns that have values
    given_by: str = "region"  # or stop, tower or point
    covered: list[tuple[str, str]] | None = None  # each date with a covered hour, and its 24 hours as 0s and 1s
    weekdays: list[int] = []  # of counts without dates
    weekends: dict[str, tuple[int, ...]] = {}  # each week's, by its Monday; under "" for counts without dates


def _point(name: str) -> dict[str, pa.DataType]:
    return {f"{name}_lon": REAL, f"{name}_lat": REAL}


_SPELL = {"user": pa.int64(), "start": INSTANT, "end": INSTANT}
_ANCHORS = {"user": pa.int64(), "period": pa.date32(), **_point("home"), "home_region": TEXT, **_point("work")}
_ANCHORS |= {"work_region": TEXT, "days": pa.int32(), "local": pa.bool_()}
_ANCHORS |= {"machine": pa.bool_(), "single_day": pa.bool_(), "weight": pa.float32()}
_STAYS = _SPELL | {"lon": REAL, "lat": REAL, "region": TEXT, "interval_s": pa.int32()}
_VIA = {"time": INSTANT, "lon": pa.float32(), "lat": pa.float32()}
_STAYS |= {f"via{number}_{name}": kind for number in (1, 2) for name, kind in _VIA.items()}
_STAYS |= {"via_gap_s": pa.int32()}
_TOWER_DAY = {"date": pa.date32(), "tower": TEXT, "lon": REAL, "lat": REAL}
_TOWER_HOURS = _TOWER_DAY | {"azimuth": REAL, "users": pa.int32(), "records": pa.list_(pa.int32())}
_TRIPS = _SPELL | dict.fromkeys(ENDS, TEXT) | _point("origin") | _point("destination") | {"count": REAL, "source": TEXT}
_HOUR = {"date": pa.date32(), "weekday": pa.int32(), "hour": pa.int32()}

STEPS = [
    Step(
        (
            Table("stays", _STAYS, StaysMetadata, is_private=True),
            Table("anchors", _ANCHORS, AnchorsMetadata, is_private=True),
            Table("tower_hours", _TOWER_HOURS, TowerHoursMetadata),
        ),
        missing=lambda c: None if c.inputs.signalling else "signalling",
        inputs=lambda c: ["signalling", "towers", "regions", "boundary", "exclude"],
        settings=(*CALENDAR, "regions", "stays", "anchors"),
        version=2,
    ),
    Step(
        (
            Table(
                "travel_times",
                {"week": pa.date32(), "km": REAL, "minutes": REAL, "journeys": pa.int64()},
                TravelMetadata,
            ),
        ),
        needs=lambda c: ["stays"],
    ),
    Step(
        (
            Table("coverage", {"region": TEXT, "date": pa.date32(), "covered": pa.list_(pa.bool_())}, Partitioned),
            Table("outages", _TOWER_DAY | {"first_hour": pa.int32(), "hours": pa.int32()}, Partitioned),
        ),
        needs=lambda c: ["stays", "tower_hours"],
    ),
    Step(
        (Table("trips", _TRIPS, TripsMetadata, is_private=True),),
        missing=lambda c: None if c.trip_sources else "signalling, taxis or trips",
        needs=lambda c: ["stays", "travel_times"] if c.inputs.signalling else [],
        inputs=lambda c: ["taxis", "trips", *(["stops"] if c.inputs.trips else []), *place_inputs(c)],
        settings=(*CALENDAR, "regions", "stays.radius_m", "stays.max_records_per_day", "trips.max_hours"),
        version=2,
    ),
    Step(
        (
            Table(
                "flows",
                {"region": TEXT, **_HOUR, "arrivals": REAL, "departures": REAL, "weight": pa.float32()},
                HourlyMetadata,
            ),
        ),
        missing=lambda c: None if c.has_flows else "signalling, taxis, trips or flows",
        needs=lambda c: [] if c.inputs.flows else of_trips(c),
        inputs=lambda c: ["flows", "stops", "towers", *place_inputs(c)] if c.inputs.flows else [],
        settings=(*OF_TRIPS, "regions"),
        needs_times=lambda c: not c.inputs.flows,
    ),
    Step(
        (Table("people_present", {"region": TEXT, **_HOUR, "present": REAL}, HourlyMetadata),),
        missing=lambda c: None if c.inputs.presence else "presence",
        inputs=lambda c: ["presence", "stops", "towers", *place_inputs(c)],
        settings=(*CALENDAR, "regions"),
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
        needs=lambda c: [*c.tables_naming_regions, *["anchors", "outages"] * bool(c.inputs.signalling)],
    ),
]
