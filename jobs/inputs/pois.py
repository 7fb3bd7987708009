"""The `pois` input, cleaned and with its categories cut or mapped."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from citytide.conf.errors import CitytideError
from citytide.jobs.context import Job
from citytide.jobs.inputs.input_rdd import open_rdd
from citytide.storage.reading import Batch
from citytide.udfs.aggregates.categories import themes
from citytide.udfs.columns import filled
from citytide.udfs.records.record_counts import is_placed


def map_pois(job: Job, function: Callable[[pa.RecordBatch], Any]) -> tuple[list[Any], Counter[str]]:
    """`function` of each batch of sound POIs, and the rows left out by cause.

    A batch has category (cut or mapped), count, and lon and lat, or else region. A shape stands for a point inside it.
    """
    raw, settings = open_rdd(job, "pois"), job.config.categories
    placed, counted = "lon" in raw.roles, "count" in raw.roles

    def task(_: int, batches: Iterator[Batch]) -> Iterator[tuple[Any, int, Counter[str]]]:
        for batch in batches:
            rows = batch.rows
            category = themes(rows["category"], settings.level, settings.separator, settings.map)
            count = filled(rows["count"], np.nan) if counted else np.ones(len(rows))
            if placed:
                where = {axis: filled(rows[axis], np.nan) for axis in ("lon", "lat")}
                readable = is_placed(where["lon"], where["lat"])
            else:
                where = {"region": rows["region"].cast(pa.string())}
                readable = rows["region"].is_valid().to_numpy(zero_copy_only=False)
            readable = readable & np.isfinite(count) & (count >= 0)
            named = category.is_valid().to_numpy(zero_copy_only=False)
            sound = pa.record_batch({"category": category, "count": count, **where}).filter(
                readable & named & (count > 0)
            )
            causes = {"unreadable": int((~readable).sum()) + batch.malformed, "no category": (readable & ~named).sum()}
            yield function(sound), len(rows) + batch.malformed, Counter({k: int(n) for k, n in causes.items()})

    parts = raw.map(task).collect()
    total, left_out = sum(part[1] for part in parts), sum((part[2] for part in parts), Counter[str]())
    if left_out["unreadable"] > job.config.quality.max_unreadable_share * total:
        raise CitytideError(
            f"{raw.path}: {left_out['unreadable']:,} of {total:,} POIs have no readable place or count. "
            f"{raw.first_fault(0) or 'Some lie at 0, 0'}. Correct them, or raise `quality.max_unreadable_share`."
        )
    return [part[0] for part in parts], left_out


def summed_counts(pois: pa.Table) -> pa.Table:
    sums = pois.group_by(["region", "category"], use_threads=False).aggregate([("count", "sum")])
    return sums.rename_columns({"count_sum": "count"})
