"""Each table's folder and columns. Times are instants, coordinates WGS84, region ids strings."""

import pyarrow as pa

FORMAT_VERSION = 2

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
ENDS = ("origin", "destination")
FLOW_CHANNELS = ("arrivals", "departures")
DAY_TYPES = ("weekday", "weekend", "all")  # the last is for trips without times
PERIODS = tuple(f"from_{hour:02}" for hour in range(0, 24, 3))  # trips by the local hour at which they leave
PARTS_OF_WEEK = ("mornings", "days", "evenings", "nights", "weekends")  # the first four are of working days
LINK_KINDS = (*PARTS_OF_WEEK, "untimed", "people")
DAY_SETS = (*((day,) for day in range(7)), (0, 1, 2, 3, 4), (5, 6), tuple(range(7)))  # that curves are made of
KM_EDGES = (0.5, 1, 2, 4, 8, 16)
DWELL_EDGES_MINUTES = (30, 60, 120, 240, 420, 660, 900)

_INSTANT = pa.timestamp("ms", tz="UTC")
_REAL = pa.float64()
_TEXT = pa.string()

PRIVATE = {
    "stays": pa.schema(
        {"user": pa.int64(), "start": _INSTANT, "end": _INSTANT, "lon": _REAL, "lat": _REAL, "region": _TEXT}
    ),
    "anchors": pa.schema(
        {
            "user": pa.int64(),
            "period": pa.date32(),
            "home_lon": _REAL,
            "home_lat": _REAL,
            "home_region": _TEXT,
            "work_lon": _REAL,
            "work_lat": _REAL,
            "work_region": _TEXT,
            "days": pa.int32(),
            "local": pa.bool_(),
        }
    ),
    "trips": pa.schema(
        {
            "user": pa.int64(),
            "start": _INSTANT,
            "end": _INSTANT,
            "origin": _TEXT,
            "destination": _TEXT,
            "origin_lon": _REAL,
            "origin_lat": _REAL,
            "destination_lon": _REAL,
            "destination_lat": _REAL,
            "count": _REAL,
            "source": _TEXT,
        }
    ),
}

_SUPPORT = pa.schema(
    {
        "region": _TEXT,
        "people": _REAL,
        "events": _REAL,
        "may_list": pa.bool_(),
        "is_backed": pa.bool_(),
        "days_backed": pa.list_(pa.bool_()),
        "runs": pa.list_(pa.int8()),
        "weights": pa.list_(pa.float32()),
    }
)

FEATURES = {
    "regions": pa.schema({"region": _TEXT, "geometry": pa.binary()}),
    "labels": pa.schema({"region": _TEXT, "label": _TEXT, "share": _REAL, "fold": _TEXT}),
    "flows": pa.schema(
        {
            "region": _TEXT,
            "date": pa.date32(),
            "weekday": pa.int32(),
            "hour": pa.int32(),
            "arrivals": _REAL,
            "departures": _REAL,
        }
    ),
    "region_weeks": pa.schema(
        {
            "region": _TEXT,
            "week": pa.date32(),
            "x": pa.list_(pa.float32()),
            "covered": pa.list_(pa.float32()),
            "support": _REAL,
        }
    ),
    "pois": pa.schema({"region": _TEXT, "category": _TEXT, "count": _REAL}),
    "visits": pa.schema({"region": _TEXT, "x": pa.list_(pa.float32())}),
    "nodes": pa.schema({"region": _TEXT, "lon": _REAL, "lat": _REAL, "km2": _REAL, "geometry": pa.binary()}),
    "squares": pa.schema({"square": _TEXT, "region": _TEXT}),
    "node_pois": pa.schema({"region": _TEXT, "category": _TEXT, "count": _REAL}),
    "attributes": pa.schema({"region": _TEXT, "category": _TEXT, "count": _REAL}),
    "od": pa.schema(
        {
            "day_type": _TEXT,
            "origin": _TEXT,
            "destination": _TEXT,
            "count": _REAL,
            "km": _REAL,
            "timed": _REAL,
            "minutes": _REAL,
            "dwelt": _REAL,
            "dwell_minutes": _REAL,
            **dict.fromkeys(PERIODS, _REAL),
            "weight": _REAL,
        }
    ),
    "node_support": pa.schema({"day_type": _TEXT, "region": _TEXT, "people": _REAL, "is_backed": pa.bool_()}),
    "profiles": pa.schema(
        {
            "region": _TEXT,
            **dict.fromkeys(("arrival_km", "departure_km", "dwell"), pa.list_(pa.float32())),
        }
    ),
    "links": pa.schema({"kind": _TEXT, "origin": _TEXT, "destination": _TEXT, "count": pa.float32()}),
    "population": pa.schema({"region": _TEXT, "residents": _REAL, "workers": _REAL}),
    "tower_shares": pa.schema({"source": _TEXT, "region": _TEXT, "share": _REAL}),
    "served_regions": pa.schema({"region": _TEXT, "geometry": pa.binary()}),
    "transfers": pa.schema({"hour": pa.int32(), "origin": _TEXT, "destination": _TEXT, "rate": _REAL, "count": _REAL}),
    "support": _SUPPORT,
    "trip_support": _SUPPORT,
    "quality": pa.schema({"input": _TEXT, "day": pa.date32(), "measure": _TEXT, "value": _REAL}),
}

SCHEMAS = PRIVATE | FEATURES


def folder_of(table: str) -> str:
    """Where the table lies under `output`."""
    return f"{'private' if table in PRIVATE else 'features'}/{table}"
