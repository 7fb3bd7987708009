"""`quality`: the counts of every large input, gathered from the manifests of the tables that read them."""

import pyarrow as pa

from citytide.conf.tables.records import Located
from citytide.jobs.context import Built, Job
from citytide.storage.store import Draft


def build(job: Job, draft: Draft) -> tuple[Built]:
    rows = [
        (name, *row)
        for table in job.config.tables_naming_regions
        for name, own in job.store.metadata(table, Located).inputs.items()
        for row in own.quality
    ]
    names = ("input", "day", "measure", "value")
    return (Built(draft.write(pa.table(list(zip(*rows, strict=True)), names), "part-0") if rows else {}),)
