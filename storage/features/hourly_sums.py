"""The tables `flows` and `people_present`, summed by hour of the day."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa

from citytide.conf.tables.aggregates import Days
from citytide.conf.tables.records import HourlyMetadata
from citytide.storage.store import Store, read_parts
from citytide.udfs.columns import filled, in_one_piece, positions_in
from citytide.udfs.time.calendar import SATURDAY_AND_SUNDAY
from citytide.udfs.time.timeline import EPOCH


def hourly_sums(
    store: Store, table: str, regions: pd.Series, weekdays: Days
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """By channel, the sums (region × hour) on these days; and the days that each hour is summed over.

    Outages, holidays and hours outside the data are neither summed nor counted. Where a region's own towers were out,
    its other days make up for those hours.
    """
    metadata = store.metadata(table, HourlyMetadata)
    key, (days, covered) = "weekday" if metadata.covered is None else "date", _covered(metadata, weekdays)
    names, sums = in_one_piece(regions, pa.string()), np.zeros((len(metadata.channels), len(regions) * 24))
    for path in store.paths(table):
        rows = read_parts(table, [path], coded=["region"])
        day, region = positions_in(rows[key].cast(pa.int32()), days), positions_in(rows["region"], names)
        hour, weight = filled(rows["hour"], 0), filled(rows["weight"], 1) if "weight" in rows.column_names else 1
        kept = (region >= 0) & covered[day, hour]
        for total, column in zip(sums, metadata.channels, strict=True):
            np.add.at(total, region[kept] * 24 + hour[kept], (filled(rows[column], 0) * weight)[kept])
    return dict(zip(metadata.channels, sums.reshape(len(sums), -1, 24), strict=True)), covered.sum(axis=0)


def _covered(metadata: HourlyMetadata, weekdays: Days) -> tuple[pa.Array, np.ndarray]:
    """The chosen days and their hours, with a last, empty row for any other day."""

    def is_chosen(weekday: int, monday: date | str) -> bool:
        if not isinstance(weekdays, str):
            return weekday in weekdays
        return (weekday in metadata.weekends.get(str(monday), SATURDAY_AND_SUNDAY)) == (weekdays == "weekend")

    if metadata.covered is not None:
        dates = [(date.fromisoformat(text), flags) for text, flags in metadata.covered]
        days = {
            (day - EPOCH).days: flags
            for day, flags in dates
            if is_chosen(day.weekday(), day - timedelta(day.weekday()))
        }
    else:
        days = {day: "1" * 24 for day in metadata.weekdays if is_chosen(day, "")}
    return pa.array(days, pa.int32()), np.array([list(flags) for flags in (*days.values(), "0" * 24)]) == "1"
