"""`profiles` and `links`: each region's trip lengths and dwell, and a sample of its links to other regions."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyspark import RDD

from citytide.conf.tables.aggregates import LINK_KINDS
from citytide.jobs.context import Built, Job
from citytide.jobs.shared.packed_trips import has_people, packed_trips
from citytide.jobs.spark.shuffle import group_by_key, sum_by_region
from citytide.storage.store import Draft, read_parts
from citytide.udfs.aggregates.edges import by_user_and_time
from citytide.udfs.aggregates.trip_profiles import WIDTHS, profile_increments, sampled_links, summed
from citytide.udfs.columns import as_lists, in_one_piece
from citytide.udfs.geo.shapes import measured


def build(job: Job, profiles_draft: Draft, links_draft: Draft) -> tuple[Built, Built]:
    regions = measured(job.store.read_geo("regions")).drop(columns="geometry")
    if not (job.store.committed("trips").rows and len(regions)):
        return Built({}), Built({})
    names, people = in_one_piece(regions["region"], pa.string()), has_people(job)
    support = (
        read_parts("support", job.store.paths("support"), ["region", "events"])
        .to_pandas()
        .set_index("region")["events"]
    )
    events = support.reindex(regions["region"], fill_value=0).to_numpy()

    def write_profiles(first: int, sums: np.ndarray) -> dict[str, int]:
        histograms = np.split(sums, np.cumsum(list(WIDTHS.values()))[:-1], axis=1)
        columns = dict(zip(WIDTHS, map(as_lists, histograms), strict=True))
        rows = pa.table({"region": names[first : first + len(sums)], **columns})
        return profiles_draft.write(rows.filter(sums.any(axis=1)), f"part-{first:07}")

    def write_links(bucket: int, arrays: Iterable[np.ndarray]) -> Iterator[dict[str, int]]:
        for links in map(summed, arrays):
            numbers = np.unravel_index(links["link"], (len(LINK_KINDS), len(names), len(names)))
            columns = {
                column: pa.DictionaryArray.from_arrays(number.astype(np.int32), values)
                for column, number, values in zip(
                    ("kind", "origin", "destination"), numbers, (LINK_KINDS, names, names), strict=True
                )
            }
            yield links_draft.write(pa.table(columns | {"count": links["count"].copy()}), f"part-{bucket:05}")

    trips: RDD = packed_trips(job, pa.table(regions)).map(by_user_and_time if people else np.asarray)
    additions = trips.map(lambda own: profile_increments(own, people))
    profiles = sum_by_region(additions, len(names), sum(WIDTHS.values()), write_profiles, job.scratch())
    links = trips.map(lambda own: sampled_links(own, events, people))
    sampled = group_by_key(job, links, lambda own: own["link"], job.store.committed("trips").rows)
    profile_files, link_files = (
        {name: rows for files in written.collect() for name, rows in files.items()}
        for written in (profiles, sampled.mapPartitionsWithIndex(write_links))
    )
    return Built(profile_files), Built(link_files)
