"""`quality`: the counts of every large input, gathered from the manifests of the tables that read them."""

from collections import Counter
from collections.abc import Iterator

import pyarrow as pa

from citytide.conf.tables.records import AnchorsMetadata, Located, StaysMetadata
from citytide.jobs.context import Built, Job
from citytide.jobs.incremental.partitions import partition_of
from citytide.jobs.inputs.quality_counts import Row
from citytide.storage.store import Draft
from citytide.udfs.time.timeline import local_date


def build(job: Job, draft: Draft) -> tuple[Built]:
    inputs = {
        name: own
        for table in job.config.tables_naming_regions
        for name, own in job.store.metadata(table, Located).inputs.items()
    }
    rows = [(name, *row) for name, own in inputs.items() for row in own.quality]
    if job.config.inputs.signalling:
        rows += [("signalling", *row) for row in _of_signalling(job) if row[2]]
    for name in inputs.keys() & {"taxis", "trips"}:
        files = job.store.committed("trips").files
        ends = 2 * sum(count for file, count in files.items() if partition_of(file).startswith(name))
        counts = {"trip_ends": ends, "trip_ends_outside": ends - sum(inputs[name].ends_per_region.values())}
        rows += [(name, None, measure, value) for measure, value in counts.items() if value]
    names = ("input", "day", "measure", "value")
    return (Built(draft.write(pa.table(list(zip(*rows, strict=True)), names), "part-0") if rows else {}),)


def _of_signalling(job: Job) -> Iterator[Row]:
    store = job.store
    stays, anchors = store.committed("stays").rows, store.metadata("anchors", AnchorsMetadata)
    yield None, "stays", stays
    yield None, "stays_outside", stays - sum(store.metadata("stays", StaysMetadata).stays_per_region.values())
    for partition, counts in anchors.counts.items():
        yield from ((partition.removesuffix("-"), measure, value) for measure, value in counts.items())
    yield from ((str(local_date(change, job.config.timezone)), "id_change", 1) for change in anchors.changes)
    yield None, "id_lifetime_days", 0 if anchors.changes else round(anchors.lifetime_s / 86_400, 1)
    for day, towers in Counter(store.read("outages")["date"].to_pylist()).items():
        yield str(day), "silent_towers", towers
