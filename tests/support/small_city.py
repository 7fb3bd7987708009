"""Small tables with known labels, written without Spark."""

import datetime

import geopandas
import numpy as np
import pyarrow as pa
import shapely

from citytide.conf.settings import Config
from citytide.conf.tables.aggregates import CROWD_CHANNELS
from citytide.conf.tables.records import FLOW_CHANNELS
from citytide.storage.datasets.petastorm_adapter import add_metadata
from citytide.storage.store import Manifest, Store

PEAK_HOURS = {"residential": 21, "work": 11, "夜市 <b>": 2}


def squares(count):
    column, row = np.divmod(np.arange(count), int(np.sqrt(count)))
    west, south = 116 + column / 100, 40 + row / 100
    boxes = shapely.box(west, south, west + 0.01, south + 0.01)
    return geopandas.GeoDataFrame({"region": [f"r{i:04}" for i in range(count)]}, geometry=boxes, crs=4326)


def support_rows(ids, events, people=None):
    """Every region is listed. One with enough `people`, or without those enough `events`, is backed in every hour."""
    enough = np.broadcast_to(np.asarray(events if people is None else people) >= 15, len(ids))
    return pa.table(
        {
            "region": list(ids),
            "people": pa.nulls(len(ids)) if people is None else np.broadcast_to(people, len(ids)),
            "events": events,
            "may_list": [True] * len(ids),
            "is_backed": enough,
            "is_varied": [True] * len(ids),
            "days_backed": [[own] * 10 for own in enough],
            "runs": [[*range(24)] * 10 if own else [-1] * 240 for own in enough],
            "weights": [[0.0] * 168] * len(ids),
        }
    )


def write_support(store, ids, events, people=None):
    metadata = {"min_count": 15, "has_ids": people is not None, "trips_have_ids": people is not None}
    with store.drafting("support") as draft:
        store.commit(
            draft, Manifest("support-1", {}, draft.write(support_rows(ids, events, people), "part-0"), metadata)
        )


def write_city(
    folder, count=64, weeks=2, crowds=False, covered=None, relabel=lambda labels: labels, reverse=False, seed=0
):
    """Uses are scattered at random. The first region is empty, the second nearly so, and the last eight unlabelled.

    Returns the configuration and each region's true use.
    """
    random, store, regions = np.random.default_rng(seed), Store(folder), squares(count)
    channels, slots = (CROWD_CHANNELS, 48) if crowds else (FLOW_CHANNELS, 24)
    truth = regions[["region"]].assign(label=random.choice(list(PEAK_HOURS), count))
    peak = truth["label"].map(PEAK_HOURS).to_numpy()[:, None]
    rates = np.exp(np.cos(2 * np.pi * (np.arange(slots) / slots - peak / 24))) * random.uniform(0.5, 5, (count, 1))
    covered = np.ones((weeks, 7, slots)) if covered is None else covered
    x = random.poisson(rates[:, None, None, None], (count, weeks, len(channels), 7, slots)) * covered[:, None]
    x[1] = np.arange(slots) == 5
    x[1, :, :, 1:] = 0
    rows = pa.table(
        {
            "region": truth["region"].repeat(weeks).tolist(),
            "week": [datetime.date(2024, 3, 4) + datetime.timedelta(weeks=week) for week in range(weeks)] * count,
            "x": list(x.reshape(count * weeks, -1)),
            "covered": list(covered.reshape(weeks, -1)) * count,
            "support": x.sum(axis=(2, 3, 4)).ravel(),
        }
    )[weeks:]
    rows = rows.append_column("weekend", pa.repeat(0b1100000, len(rows)))
    rows = rows[::-1] if reverse else rows
    labels = relabel(truth[:-8].assign(share=1.0, fold=None))
    with store.drafting("regions") as draft:
        store.commit(draft, Manifest("regions-1", {}, draft.write_geo(regions)))
    write_support(store, regions["region"], x.sum(axis=(1, 2, 3, 4)))
    with store.drafting("labels") as draft:
        store.commit(draft, Manifest("labels-1", {}, draft.write(pa.Table.from_pandas(labels), "part-0")))
    with store.drafting("region_weeks") as draft:
        files = draft.write(rows, "part-0", 50)
        add_metadata(draft, files, {"x": len(channels) * 7 * slots, "covered": 7 * slots})
        store.commit(draft, Manifest("weeks-1", {}, files, {"channels": channels, "slots": slots, "support": "events"}))
    return Config(timezone="Asia/Shanghai", output=str(folder)), truth.set_index("region")["label"]
