"""Tiny cities written by hand: positions in metres from a point in Beijing, times as local text."""

import numpy as np
import pandas as pd

import citytide

ZONE = "Asia/Shanghai"
LON, LAT = 116.4, 39.9
MONDAY = pd.Timestamp("2019-03-04")
METRES_PER_DEGREE = 111_195


def place(east, north=0):
    return LON + east / METRES_PER_DEGREE / np.cos(np.radians(LAT)), LAT + north / METRES_PER_DEGREE


def at(hours, zone=ZONE, monday=MONDAY):
    """The instant that many hours after the first Monday begins."""
    return (monday.tz_localize(zone) + pd.Timedelta(seconds=round(hours * 3600))).tz_convert("UTC")


def dwell(start, end, east, north=0, every=0.5):
    """(hour, east, north) records from `start` to `end`, both included."""
    return [(hour, east, north) for hour in np.arange(start, end + every / 2, every)]


def records(traces, **clock):
    rows = [
        (user, at(hour, **clock), *place(east, north)) for user, trace in traces.items() for hour, east, north in trace
    ]
    return pd.DataFrame(rows, columns=["user", "time", "lon", "lat"])


def trips_of(rows):
    """From (user, start hour, end hour, metres east at the origin, and at the destination)."""
    columns = ["user", "start", "end", "origin_lon", "origin_lat", "destination_lon", "destination_lat"]
    return pd.DataFrame([(u, at(s), at(e), *place(o), *place(d)) for u, s, e, o, d in rows], columns=columns)


def configure(folder, settings=None, **inputs):
    """Write each frame as an input, and return the configuration."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = {}
    for name, frame in inputs.items():
        paths[name] = frame
        if isinstance(frame, pd.DataFrame):
            paths[name] = folder / f"{name}.parquet"
            frame.to_parquet(paths[name], index=False, coerce_timestamps="us", allow_truncated_timestamps=True)
    return {"timezone": ZONE, "output": folder / "out", "inputs": paths} | (settings or {})


def build(folder, *targets, settings=None, **inputs):
    return citytide.run(configure(folder, settings, **inputs), *targets)


def rows_of(output, table, user):
    rows = citytide.read(output, table)
    return rows[rows["user"] == citytide.pseudonyms(output, [user])[0]]


def hours(instants, **clock):
    return ((instants - at(0, **clock)) / pd.Timedelta(hours=1)).round(3).tolist()


def spans(output, user, **clock):
    stays = rows_of(output, "stays", user).sort_values("start")
    return list(zip(hours(stays["start"], **clock), hours(stays["end"], **clock), strict=True))


def totals(output, name="signalling"):
    quality = citytide.read(output, "quality")
    return quality[quality["input"] == name].groupby("measure")["value"].sum().to_dict()
