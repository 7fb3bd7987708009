"""`region_weeks`: a tensor for each region and week, as a Petastorm dataset."""

from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import RDD

from citytide.conf.tables import CROWD_CHANNELS, FLOW_CHANNELS
from citytide.jobs.context import Built, Job
from citytide.jobs.local_days import LocalDays
from citytide.jobs.parts import by_user_and_time, read_by_part
from citytide.jobs.shuffle import sum_by_region
from citytide.storage.store import Draft
from citytide.udfs import crowds
from citytide.udfs.columns import filled, positions_in, run_bounds, seconds
from citytide.udfs.timeline import SLOTS

TYPICAL_MONDAY = 4  # 1970-01-05 stands for the week of flows that have no dates
_ROW_GROUP = 512


def build(job: Job, draft: Draft) -> tuple[Built]:
    if job.config.inputs.signalling:
        facts = job.store.committed("stays").facts
        days = LocalDays.from_facts(job.config, facts["inputs"]["signalling"])
        users = read_by_part(job, "stays", "anchors").map(lambda part: (by_user_and_time(part[1]), part[2]))
        weeks = crowd_weeks(users, pa.array(facts["regions"], pa.string()), days)
        shape: dict[str, Any] = {"channels": CROWD_CHANNELS, "slots": SLOTS, "support": "people"}
    else:
        weeks = _flow_weeks(job)
        shape = {"channels": FLOW_CHANNELS, "slots": 24, "support": "events"}
    written = weeks.map(lambda part: draft.write(part[1], part[0], _ROW_GROUP) if len(part[1]) else {}).collect()
    files = {name: rows for part in written for name, rows in part.items()} or draft.write_empty()

    from citytide.storage.petastorm_adapter import add_metadata

    add_metadata(draft, files, {"x": len(shape["channels"]) * 7 * shape["slots"], "covered": 7 * shape["slots"]})
    return (Built(files, shape),)


def crowd_weeks(users: RDD, regions: pa.Array, days: LocalDays) -> RDD:
    """From (stays by user and time, anchors) pairs that hold whole users, to (part, table) pairs."""
    timeline, covered = days.timeline, days.covered.reshape(-1, 7 * SLOTS)
    firsts, long_s = days.periods["first"], round(days.config.crowds.long_hours * 3600)
    period_of_day = np.maximum(np.searchsorted(firsts, np.arange(timeline.days), side="right") - 1, 0)

    def count(stays: pa.Table, anchors: pa.Table) -> np.ndarray:
        user = filled(stays["user"], 0)
        bounds, visits = run_bounds(user), np.empty(len(user), crowds.VISIT)
        visits["start"], visits["end"] = seconds(stays["start"]), seconds(stays["end"])
        visits["lon"], visits["lat"] = filled(stays["lon"], np.nan), filled(stays["lat"], np.nan)
        visits["region"] = positions_in(stays["region"], regions)
        people = np.full((len(bounds) - 1, len(firsts)), np.array((-1, -1, 0, np.nan, np.nan), crowds.PERSON))
        row = positions_in(anchors["user"], pa.array(user[bounds[:-1]]))
        anchors = anchors.filter(row >= 0)
        first_day = filled(anchors["period"].cast(pa.int32()), 0) - timeline.monday
        own = row[row >= 0], period_of_day[np.clip(first_day, 0, timeline.days - 1)]
        people["local"][own] = filled(anchors["local"].cast(pa.int8()), 0)
        for anchor in ("home", "work"):
            people[anchor][own] = positions_in(anchors[f"{anchor}_region"], regions)
        for axis in ("home_lon", "home_lat"):
            people[axis][own] = filled(anchors[axis], np.nan)
        return crowds.crowd_increments(visits, bounds, people, period_of_day, long_s, timeline)

    def finish(first: int, sums: np.ndarray) -> tuple[str, pa.Table]:
        x, people = crowds.finish(sums.reshape(len(sums), len(covered), crowds.CELLS_PER_WEEK), timeline)
        return f"part-{first:07}", _rows(regions[first:], timeline.monday, x, covered, people)

    increments = users.map(lambda pair: count(*pair))
    return sum_by_region(increments, len(regions), len(covered) * crowds.CELLS_PER_WEEK, finish)


def _flow_weeks(job: Job) -> RDD:
    facts = job.store.committed("flows").facts
    if "span" in facts:
        days = LocalDays.from_facts(job.config, facts)
        monday, covered = days.timeline.monday, days.covered.reshape(-1, 7 * 24, 2).max(axis=2)
    else:
        monday, covered = TYPICAL_MONDAY, np.isin(np.arange(7 * 24) // 24, facts["weekdays"])[None]

    def tensors(part: str, flows: pa.Table) -> tuple[str, pa.Table]:
        regions = flows["region"].combine_chunks().dictionary_encode()
        week = (filled(flows["date"].cast(pa.int32()), monday) - monday) // 7
        hour = filled(flows["weekday"], 0) * 24 + filled(flows["hour"], 0)
        x: np.ndarray = np.zeros((len(regions.dictionary), len(covered), len(FLOW_CHANNELS), 7 * 24), np.float32)
        for channel, name in enumerate(FLOW_CHANNELS):
            x[filled(regions.indices, 0), week, channel, hour] = filled(flows[name], 0)
        x = x.reshape(*x.shape[:2], len(FLOW_CHANNELS) * 7 * 24)
        return part, _rows(regions.dictionary, monday, x, covered, x.sum(axis=2))

    return read_by_part(job, "flows").map(lambda part: tensors(*part))


def _rows(regions: pa.Array, monday: int, x: np.ndarray, covered: np.ndarray, support: np.ndarray) -> pa.Table:
    """`x` is region × week × cell. A week in which nobody is counted gets no row."""
    region, week = np.nonzero(x.any(axis=2))

    def lists(values: np.ndarray) -> pa.Array:
        offsets = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
        return pa.ListArray.from_arrays(offsets, values.astype(np.float32, copy=False).ravel())

    return pa.table(
        {
            "region": regions.take(region),
            "week": pa.array((monday + 7 * week).astype(np.int32), pa.date32()),
            "x": lists(x[region, week]),
            "covered": lists(covered[week]),
            "support": support[region, week],
        }
    )
