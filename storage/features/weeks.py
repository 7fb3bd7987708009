"""`region_weeks` a file at a time, and each region's usual week."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa

from citytide.conf.tables.aggregates import WeeksMetadata
from citytide.storage.store import Store, read_parts
from citytide.udfs.aggregates.week_sums import TensorShape, WeekSums, with_weekend_last
from citytide.udfs.columns import filled, in_one_piece, positions_in, run_bounds

TABLE = "region_weeks"
_REGIONS_AT_ONCE = 2000


@dataclass(frozen=True)
class Week:
    """Some regions' rows of one week."""

    monday: date
    region: np.ndarray  # positions among the ids
    x: np.ndarray  # region × channel × 7 × slots
    covered: np.ndarray  # region × 7 × slots
    support: np.ndarray


@dataclass(frozen=True)
class UsualWeek:
    channels: list[str]
    sums: np.ndarray  # region × channel × 7 × slots, over the weeks that cover each slot in the city
    weeks: np.ndarray  # 7 × slots: how many do
    support: np.ndarray  # the people of the busiest week, or else all trip ends
    counts_people: bool
    is_seen: np.ndarray  # region × 7 × slots. Where a region's towers were out, its usual value stands in the sums

    @property
    def counted_channels(self) -> int:
        """The first so many count everyone: the people present, or the trip ends."""
        return 1 if self.counts_people else len(self.channels)


def read_weeks(store: Store, ids: pd.Series, by_weekday: bool = False) -> Iterator[Week]:
    """The days are five working days and then the weekend, or `by_weekday` Monday to Sunday."""
    names, slots = in_one_piece(ids, pa.string()), store.metadata(TABLE, WeeksMetadata).slots
    for path in store.paths(TABLE):
        rows = read_parts(TABLE, [path])
        rows = rows.filter(positions_in(rows["region"], names) >= 0).sort_by("week")
        bounds = run_bounds(filled(rows["week"].cast(pa.int32()), 0))
        for own in map(rows.slice, bounds[:-1], np.diff(bounds), strict=True):
            weekend = None if by_weekday or "weekend" not in own.column_names else filled(own["weekend"], 0)
            x, covered = (
                with_weekend_last(
                    filled(own[name].combine_chunks().flatten(), 0).reshape(len(own), -1, 7, slots), weekend, slots
                )
                for name in ("x", "covered")
            )
            yield Week(
                own["week"][0].as_py(),
                positions_in(own["region"], names),
                x,
                covered[:, 0] > 0.5,
                filled(own["support"], 0),
            )


def usual_week(
    store: Store, ids: pd.Series, by_weekday: bool = False, left_out: dict[date, np.ndarray] | None = None
) -> UsualWeek:
    """`left_out` has a flag for each day of each week."""
    metadata = store.metadata(TABLE, WeeksMetadata)
    people, shape = metadata.unit == "people", TensorShape(metadata.channels, metadata.slots)
    total, city, has_row = WeekSums(shape, len(ids), people), dict[date, np.ndarray](), dict[date, np.ndarray]()
    for week in read_weeks(store, ids, by_weekday):
        valid = shape.valid(week.covered & ~left_out[week.monday][:, None] if left_out else week.covered)
        city[week.monday] = valid.max(axis=0) | city.get(week.monday, False)
        has_row.setdefault(week.monday, np.zeros(len(ids), bool))[week.region] = True
        total.add(week.region, week.x, valid, week.support)
    for monday, valid in city.items():
        total.seen[~has_row[monday]] += valid  # nobody came
    weeks = sum(city.values(), np.zeros((2, 7, shape.slots), np.float32))
    short = np.flatnonzero((total.seen < weeks).any(axis=(1, 2, 3)))
    for region in np.array_split(short, len(short) // _REGIONS_AT_ONCE + 1):
        total.sums[region] = total.usual(region) * shape.by_channel(weeks[None])
    return UsualWeek(
        list(shape.channels), total.sums, weeks[0].astype(float), total.support, people, total.seen[:, 0] > 0
    )
