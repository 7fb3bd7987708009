"""`region_weeks` a file at a time, and each region's usual week."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa

from citytide.storage.store import Store, read_parts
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
    names, slots = pa.array(ids, pa.string()), store.committed(TABLE).facts["slots"]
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
    facts = store.committed(TABLE).facts
    channels, people = list(facts["channels"]), facts["support"] == "people"
    histograms = np.array([name.endswith("_radius") for name in channels])[:, None, None]
    sums, support = np.zeros((len(ids), len(channels), 7, facts["slots"]), np.float32), np.zeros(len(ids))
    covered = {}
    for week in read_weeks(store, ids):
        covered[week.monday] = week.covered
        sums[week.region] += week.x * np.where(histograms, week.covered.all(axis=1, keepdims=True), week.covered)
        # The same people come back each week, so their numbers don't add up as events do.
        support[week.region] = (np.maximum if people else np.add)(support[week.region], week.support)
    return UsualWeek(channels, sums, sum(covered.values(), np.zeros(sums.shape[2:])), support, people)
