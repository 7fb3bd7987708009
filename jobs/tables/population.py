"""`population`: how many people have their home, and their workplace, in each region in the latest period."""

from collections import Counter

import pyarrow as pa

from citytide.conf.tables.records import AnchorsMetadata
from citytide.jobs.context import Built, Job
from citytide.jobs.inputs.quality_counts import TaskReport, count_regions, total
from citytide.jobs.spark.table_rdd import table_rdd
from citytide.storage.store import Draft


def build(job: Job, draft: Draft) -> tuple[Built]:
    periods = [period for period, own in job.store.metadata("anchors", AnchorsMetadata).regions.items() if own]
    if not periods:
        return (Built({}),)
    anchors = table_rdd(job, "anchors", prefix=max(periods)).values()

    def counted(column: str) -> Counter[str]:
        return total(anchors.map(lambda rows: TaskReport(regions=count_regions(rows[column])))).regions

    residents, workers = counted("home_region"), counted("work_region")
    names = sorted({*residents, *workers})
    columns = {"residents": [residents[name] for name in names], "workers": [workers[name] for name in names]}
    return (Built(draft.write(pa.table({"region": names, **columns}), "part-0")),)
