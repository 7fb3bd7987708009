"""Stays from real signalling in Hangzhou, and how far they lie from where the phone's GPS was.

Data: Huang, Wang, Xu and Cai 2023, CC BY 4.0.
"""

import tempfile

import numpy as np
import pandas as pd
from measure import public_data

import citytide
from citytide.udfs.geo.distance import metres


def stays_from(path, lon, lat):
    columns = {"user": {"value": "volunteer"}, "time": ["DAYS", "TIMES"], "lon": lon, "lat": lat}
    with tempfile.TemporaryDirectory() as output:
        inputs = {"signalling": {"path": path, "columns": columns}}
        citytide.run({"timezone": "Asia/Shanghai", "output": output, "inputs": inputs}, "stays")
        return citytide.read(output, "stays")


def main():
    path = public_data("hangzhou/signalling.csv")
    stays, by_gps = stays_from(path, "CELLLNG", "CELLLAT"), stays_from(path, "LNG", "LAT")
    shared = sum(((by_gps["start"] < stay.end) & (stay.start < by_gps["end"])).any() for stay in stays.itertuples())
    print(f"{shared} of the stays from towers overlap one of the {len(by_gps)} that the same rules find in the GPS")
    raw = pd.read_csv(path)
    time = pd.to_datetime((raw["DAYS"] * 10**6 + raw["TIMES"]).astype(str), format="%Y%m%d%H%M%S").dt.tz_localize(
        "Asia/Shanghai"
    )
    truth = []
    for stay in stays.itertuples():
        during = time.between(stay.start, stay.end)
        # The GPS position of each second, so that a few dense minutes don't outweigh a silent night.
        seconds = time[during].dt.as_unit("s").astype("int64")
        every = np.arange(seconds.min(), seconds.max() + 1)
        truth.append([np.median(np.interp(every, seconds, raw.loc[during, axis])) for axis in ("LNG", "LAT")])
    away = metres(stays["lon"].to_numpy(), stays["lat"].to_numpy(), *np.array(truth).T.copy())
    towers = metres(*(raw[name].to_numpy() for name in ("CELLLNG", "CELLLAT", "LNG", "LAT")))
    print(f"{len(stays)} stays; metres from the GPS truth: {np.sort(away).round().astype(int).tolist()}")
    print(f"median {np.median(away):.0f} m; a record's tower is a median {np.median(towers):.0f} m from its GPS fix")


if __name__ == "__main__":
    main()
