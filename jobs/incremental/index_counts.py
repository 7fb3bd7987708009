"""An input's quality counts are kept in its index, so that they outlive the raw files."""

from dataclasses import replace

import numpy as np

from citytide.jobs.incremental.file_index import IndexStatus, InputIndex
from citytide.udfs.records.cleaning import CleaningCounts, new_cleaning_counts
from citytide.udfs.records.record_counts import FAULTS, QUARTER_S, Counts, RecordCounter
from citytide.udfs.time.timeline import Timeline, local_days, midnight


def replace_record_counts(status: IndexStatus, counts: Counts | None, within: tuple[int, int], timezone: str) -> None:
    index, (since, until) = status.index, within
    index.quarters = {
        quarter: row for quarter, row in index.quarters.items() if not since <= quarter * QUARTER_S < until
    }
    if counts:
        instants = counts.quarters * QUARTER_S
        own = np.isin(local_days(instants, timezone), list(status.holding)) & (instants >= since) & (instants < until)
        rows = np.column_stack((counts.records, counts.volume))[own]
        index.quarters |= dict(zip(counts.quarters[own].tolist(), rows.tolist(), strict=True))


def record_counts(status: IndexStatus, timezone: str, with_stray_dates: bool) -> Counts:
    """Of the whole input."""
    index = status.index
    undated = np.sum([[0] * (len(FAULTS) + 1), *filter(None, (own.undated for own in index.files.values()))], axis=0)
    rows = {0: [*undated[:-1], 0], **index.quarters}
    for day in status.records.keys() - status.holding.keys() if with_stray_dates else ():
        rows[midnight(day, timezone) // QUARTER_S] = [status.records[day], *[0] * len(FAULTS)]
    quarters = np.array(sorted(rows))
    table = np.array([rows[quarter] for quarter in quarters.tolist()], float)
    records, empty = table[:, :-1].astype(np.int64), RecordCounter().counts()
    return replace(empty, quarters=quarters, records=records, volume=table[:, -1], malformed=int(undated[-1]))


def replace_cleaning_counts(index: InputIndex, halves: range, counts: CleaningCounts | None, monday: int) -> None:
    """`counts` run from that Monday."""
    for half in halves:
        index.measures.pop(half, None)
        if is_morning := half % 2 == 0:
            index.intervals.pop(half // 2, None)
        if counts and 0 <= (row := half - 2 * monday) < len(counts.by_half):
            index.measures[half] = counts.by_half[row].tolist()
            if is_morning:
                minutes = np.flatnonzero(gaps := counts.intervals[row // 2])
                index.intervals[half // 2] = dict(zip(minutes.tolist(), gaps[minutes].tolist(), strict=True))


def cleaning_counts(index: InputIndex, timeline: Timeline) -> CleaningCounts:
    """Of the whole input."""
    whole = new_cleaning_counts(timeline)
    for half, measures in index.measures.items():
        if any(measures):
            whole.by_half[half - 2 * timeline.monday] = measures
    for day, counts in index.intervals.items():
        if counts:
            whole.intervals[day - timeline.monday, list(counts)] = list(counts.values())
    return whole
