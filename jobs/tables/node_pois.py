"""`node_pois`: how many POIs of each category a node holds."""

import numpy as np
import pyarrow as pa

from citytide.jobs.context import Built, Job
from citytide.jobs.inputs.pois import map_pois, summed_counts
from citytide.jobs.shared.nodes import catchments
from citytide.storage.store import Draft
from citytide.udfs.columns import filled, positions_in


def build(job: Job, draft: Draft) -> tuple[Built]:
    names = job.store.read("nodes")["region"].combine_chunks().cast(pa.string())
    nodes = catchments(job, names)
    if nodes is None:
        pois = job.store.read("pois")
        return (Built(draft.write(pois.filter(positions_in(pois["region"], names) >= 0), "part-0")),)

    def count(pois: pa.RecordBatch) -> pa.Table:
        node = nodes.number(filled(pois["lon"], np.nan), filled(pois["lat"], np.nan))
        inside = pois.filter(node >= 0)
        region = names.take(node[node >= 0])
        return summed_counts(pa.table({"region": region, "category": inside["category"], "count": inside["count"]}))

    counts = summed_counts(pa.concat_tables(map_pois(job, count)[0]))
    return (Built(draft.write(counts.sort_by([("region", "ascending"), ("category", "ascending")]), "part-0")),)
