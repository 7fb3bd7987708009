"""`population`: how many people have their home, and their workplace, in each region in the latest period."""

from collections import Counter

import numpy as np
import pyarrow as pa

from citytide.conf.tables.records import AnchorsMetadata
from citytide.jobs.context import Built, Job
from citytide.jobs.shared.local_days import signalling_days
from citytide.jobs.spark.table_rdd import table_rdd
from citytide.storage.store import Draft
from citytide.udfs.mobility.periods import latest_whole

_UNIT = 1 << 20  # weights are summed as whole numbers, so in any order alike


def build(job: Job, draft: Draft) -> tuple[Built]:
    """Where ids change, each person has a row in every period, so the figure is a mean over periods."""
    anchored = job.store.metadata("anchors", AnchorsMetadata).regions
    if not any(anchored.values()):
        return (Built({}),)
    days = signalling_days(job)
    periods = days.periods[[bool(anchored[days.period_partition(first)]) for first in days.periods["first"]]]
    periods = periods[latest_whole(periods, days.span, job.config.anchors.period_days)]
    working = np.array([days.working[first:end].mean() for first, end in periods[["first", "end"]].tolist()])
    partitions = [days.period_partition(first) for first in periods["first"]]
    chosen = {
        "home_region": tuple(partitions),
        "work_region": tuple(np.array(partitions)[working >= 0.9 * working.max()].tolist()),
    }

    def count(name: str, rows: pa.Table) -> Counter[tuple[str, str]]:
        rows = rows.append_column("units", pa.array(np.rint(rows["weight"].to_numpy() * _UNIT).astype(int)))
        return Counter(
            {
                (column, row[column]): row["units_sum"]
                for column, own in chosen.items()
                if name.startswith(own)
                for row in rows.group_by(column).aggregate([("units", "sum")]).drop_null().to_pylist()
            }
        )

    anchors = table_rdd(job, "anchors", prefix=chosen["home_region"], columns=[*chosen, "weight"])
    sums = anchors.map(lambda part: count(*part)).reduce(Counter.__iadd__)
    names = sorted({name for _, name in sums})
    residents, workers = ([sums[column, name] / _UNIT / len(own) for name in names] for column, own in chosen.items())
    return (Built(draft.write(pa.table({"region": names, "residents": residents, "workers": workers}), "part-0")),)
