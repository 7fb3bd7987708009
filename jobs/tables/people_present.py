"""`people_present`: the `presence` input by region and local hour."""

import numpy as np
import pyarrow as pa

from citytide.jobs.context import Built, Job
from citytide.jobs.inputs.given_counts import given_counts
from citytide.jobs.inputs.input_stats import check_rhythm
from citytide.storage.store import Draft
from citytide.udfs.columns import filled


def build(job: Job, draft: Draft) -> tuple[Built]:
    parts, metadata, progress, stats = given_counts(job, "people_present", "presence")
    written = parts.filter(lambda part: len(part[1]) > 0)
    results = written.map(lambda part: (draft.write(part[1], f"part-{part[0]:07}"), _moves(part[1]))).collect()
    moves = sum((own for _, own in results), np.zeros(24))
    if stats and stats.days and moves.all():  # counts that are hours apart don't show when people move
        check_rhythm(job.config, stats.path, moves, stats.days)
    return (Built({name: rows for files, _ in results for name, rows in files.items()}, metadata, progress),)


def _moves(rows: pa.Table) -> np.ndarray:
    """By hour of the day, how much the regions' counts change. Rows lie by region and time."""
    hour, change = filled(rows["hour"], 0), np.abs(np.diff(filled(rows["present"], 0)))
    is_next = (np.diff(hour) % 24 == 1) & (
        np.diff(filled(rows["region"].combine_chunks().dictionary_encode().indices, 0)) == 0
    )
    return np.bincount(hour[:-1][is_next], change[is_next], 24)
