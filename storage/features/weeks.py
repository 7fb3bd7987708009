"""`region_weeks` a file at a time, and each region's usual week."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa

from citytide.conf.tables.aggregates import WeeksMetadata
from citytide.storage.store import Store, read_parts
from citytide.udfs.aggregates.week_sums import TensorShape, WeekSums
from citytide.udfs.columns import filled, positions_in, run_bounds

TABLE = "region_weeks"


@dataclass(frozen=True)
class Week:
    """Some regions' rows of one week."""

    monday: date
    region: np.ndarray  # positions among the ids
    x: np.ndarray  # region × channel × 7 × slots
    covered: np.ndarray  # 7 × slots
    support: np.ndarray


@dataclass(frozen=True)
class UsualWeek:
    channels: list[str]
    sums: np.ndarray  # region × channel × 7 × slots, over the weeks that cover each slot
    weeks: np.ndarray  # 7 × slots: how many do
    support: np.ndarray  # the people of the busiest week, or else all trip ends
    counts_people: bool


def read_weeks(store: Store, ids: pd.Series) -> Iterator[Week]:
    names, slots = pa.array(ids, pa.string()), store.metadata(TABLE, WeeksMetadata).slots
    for path in store.paths(TABLE):
        rows = read_parts(TABLE, [path])
        rows = rows.filter(positions_in(rows["region"], names) >= 0).sort_by("week")
        bounds = run_bounds(filled(rows["week"].cast(pa.int32()), 0))
        for own in map(rows.slice, bounds[:-1], np.diff(bounds)):
            x = filled(own["x"].combine_chunks().flatten(), 0).reshape(len(own), -1, 7, slots)
            covered = np.reshape(own["covered"][0].as_py(), (7, slots)) > 0.5
            yield Week(
                own["week"][0].as_py(), positions_in(own["region"], names), x, covered, filled(own["support"], 0)
            )


def usual_week(store: Store, ids: pd.Series) -> UsualWeek:
    metadata = store.metadata(TABLE, WeeksMetadata)
    people, shape = metadata.unit == "people", TensorShape(metadata.channels, metadata.slots)
    total, covered = WeekSums(shape, len(ids), people), {}
    for week in read_weeks(store, ids):
        covered[week.monday] = week.covered
        total.add(week.region, week.x, shape.valid(week.covered), week.support)
    weeks = sum(covered.values(), np.zeros((7, shape.slots)))
    return UsualWeek(list(shape.channels), total.sums, weeks, total.support, people)
