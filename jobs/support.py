"""`support`: how many people and trip ends stand behind each region's flows, which decides what may be published."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from citytide.jobs.context import Built, Job
from citytide.jobs.flows import trip_facts
from citytide.jobs.packed_trips import has_people
from citytide.jobs.parts import read_by_part
from citytide.storage.store import Draft
from citytide.udfs.columns import filled, positions_in

_MOST_PEOPLE = 200  # counting stops here or at a higher threshold, so that memory doesn't grow with a region's crowd


def build(job: Job, draft: Draft) -> tuple[Built]:
    config = job.config
    source = config.trip_sources[0] if config.trip_sources and not config.inputs.flows else None
    entry = "trips" if source else "flows"
    regions = pa.array(job.store.committed(entry).facts["regions"], pa.string())
    people_known = bool(source) and has_people(job)

    most = max(_MOST_PEOPLE, config.scoring.min_people, config.privacy.min_count)

    def count(part: tuple[str, pa.Table]) -> tuple[np.ndarray, np.ndarray]:
        rows = part[1]
        if source:
            region = np.concatenate([positions_in(rows[end], regions) for end in ("origin", "destination")])
            amount, user = np.tile(filled(rows["count"], 1), 2), np.tile(filled(rows["user"], 0), 2)
        else:
            region, amount = (
                positions_in(rows["region"], regions),
                filled(rows["arrivals"], 0) + filled(rows["departures"], 0),
            )
        known = region >= 0
        # A region's number beside 40 bits of a pseudonym: one integer to sort, and collisions only ever undercount.
        pairs = (
            region[known].astype(np.int64) << 40 | user[known] & (1 << 40) - 1
            if people_known
            else np.empty(0, np.int64)
        )
        return np.bincount(region[known], amount[known], len(regions)), _distinct([pairs], most)

    def add(a: tuple[np.ndarray, np.ndarray], b: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        return a[0] + b[0], _distinct([a[1], b[1]], most)

    def finish(parts: Iterable[tuple[None, tuple[np.ndarray, np.ndarray]]]) -> Iterator[dict[str, int]]:
        for _, (events, pairs) in parts:
            people = np.bincount(pairs >> 40, minlength=len(regions)) if people_known else pa.nulls(len(regions))
            rows = pa.table({"region": regions, "people": people, "events": events})
            yield draft.write(rows.filter(events > 0), "part-0")

    parts = read_by_part(job, entry, prefix=source or "").map(count).keyBy(lambda _: None)
    written = parts.reduceByKey(add, 1, lambda _: 0).mapPartitions(finish).collect()
    return (Built(written[0] if written else {}, {"untimed": bool(source) and "span" not in trip_facts(job)}),)


def _distinct(arrays: list[np.ndarray], most: float) -> np.ndarray:
    pairs = np.sort(np.concatenate(arrays))
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    return pairs[np.arange(len(pairs)) - np.searchsorted(pairs, pairs >> 40 << 40) < most]
