"""`attributes`: counts by region and category that training never sees, to score clusterings against."""

import pyarrow as pa

from citytide.conf.errors import CitytideError
from citytide.jobs.context import Built, Job
from citytide.jobs.shared.locating import make_locator
from citytide.storage.reading import open_input
from citytide.storage.store import Draft


def build(job: Job, draft: Draft) -> tuple[Built]:
    regions, source = job.store.read("regions")["region"].to_pandas(), open_input(job.config, "attributes")
    if regions.empty:
        return (Built({}),)
    table = source.table()
    resolved = make_locator(job.config, None).resolve(table["region"].combine_chunks().cast(pa.string()))
    rows = table.to_pandas().assign(region=resolved.to_pandas())
    if (rows["count"] < 0).any():
        raise CitytideError(f"{source.path} has a negative count. Attributes are compared as shares: remove it.")
    counts = rows[rows["region"].isin(regions)].groupby(["region", "category"], as_index=False)["count"].sum()
    if counts.empty:
        raise CitytideError(
            f"{source.path} describes no region. Its ids must be those of the regions (such as '{regions.iloc[0]}')."
        )
    return (Built(draft.write(pa.Table.from_pandas(counts), "part-0")),)
