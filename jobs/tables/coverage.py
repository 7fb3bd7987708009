"""`outages`: the towers that fell silent. `coverage`: the regions and hours that they leave uncovered."""

import logging

import numpy as np
import pandas as pd
import pyarrow as pa

from citytide.conf.tables.declaration import Partitioned
from citytide.conf.tables.records import StaysMetadata, TowerHoursMetadata
from citytide.jobs.context import Built, Job
from citytide.jobs.incremental.partitions import keep_partitions, stale_partitions
from citytide.jobs.shared.local_days import LocalDays
from citytide.jobs.shared.locating import make_locator, region_polygons
from citytide.storage.store import Draft, Location, read_parts
from citytide.udfs.columns import as_lists, filled, in_one_piece, positions_in
from citytide.udfs.geo.distance import metres_per_degree
from citytide.udfs.geo.shapes import measured
from citytide.udfs.geo.tower_areas import sites_of
from citytide.udfs.records.outages import days_to_name, find_relief, find_silences, twins_of, uncovered_regions

log = logging.getLogger(__name__)
_REFERENCE_DAYS = 28  # up to a week's end; so a tower that is gone for good stops being missed
_NAMED_DAYS, _NAMED_TOWERS = 8, 6


def build(job: Job, draft: Draft, outages_draft: Draft) -> tuple[Built, Built]:
    """A partition for each week."""
    counted, stays = job.store.version("tower_hours"), job.store.metadata("stays", StaysMetadata)
    by_day = TowerHoursMetadata.model_validate(counted.manifest.metadata).days
    if not (by_day and stays.regions):
        return Built({}, Partitioned()), Built({}, Partitioned())
    config, days, located = job.config, LocalDays.of(job.config, stays.inputs["signalling"]), counted.located()
    timeline, working, observed = days.timeline, days.working, days.observed.reshape(-1, 24, 2).all(axis=2)
    paths = {day: own for day in range(timeline.days) if (own := by_day.get(str(timeline.date(day))))}
    observed &= np.isin(np.arange(timeline.days), list(paths))[:, None]
    weeks = [
        (
            range(day, day + 7),
            range(max(day + 7 - _REFERENCE_DAYS, 0), min(max(day + 7, _REFERENCE_DAYS), timeline.days)),
        )
        for day in range(0, max(paths, default=-1) + 1, 7)
    ]
    stamps = {
        f"{timeline.date(week.start)}-": job.stamp(
            *(stays.places, stays.regions, [paths[day][1] for day in reference if day in paths]),
            np.packbits(np.column_stack([observed, working])[reference]).tolist(),
        )
        for week, reference in weeks
    }
    stale = sorted({n for own in (draft, outages_draft) for n in stale_partitions(job, own.table, stamps)})
    current = [name for n, name in enumerate(stamps) if n not in stale]
    files, outage_files = (keep_partitions(job, own, current) for own in (draft, outages_draft))

    def search(week: range, reference: range, own: list[Location]) -> tuple[pa.Table, pd.DataFrame, np.ndarray] | None:
        towers, counts = _counts(read_parts("tower_hours", own), timeline.monday + reference.start, len(reference))
        calendar, days = (observed[reference], working[reference]), np.array(week) - reference.start
        silent = find_silences(counts, towers["users"].to_numpy(), towers["twins"].to_numpy(), *calendar)
        if not silent[:, days].any():
            return None
        disturbed = silent | find_relief(counts, silent, _xy(towers), *calendar)
        named = days_to_name(counts, silent, *calendar)
        return _outages(towers, named[:, days], timeline.monday + week.start), towers, disturbed[:, days]

    tasks = [(*weeks[n], [located[paths[day][0]] for day in weeks[n][1] if day in paths]) for n in stale]
    found = job.context.parallelize(tasks, len(tasks)).map(lambda task: search(*task)).collect() if tasks else []
    if any(found):
        regions, locator = measured(region_polygons(config, stays.regions)), make_locator(config, stays.centre)
        names = in_one_piece(regions["region"], pa.string())
    for (week, *_), outcome in zip(tasks, found, strict=True):
        if outcome:
            (outages, towers, disturbed), part = outcome, f"{timeline.date(week.start)}-part-0"
            lon_lat, xy = towers[["lon", "lat"]].to_numpy(), _xy(towers)
            holder, centres = positions_in(locator.locate(*lon_lat.T.copy()), names), regions[["lon", "lat"]].to_numpy()
            hit, uncovered = uncovered_regions(
                disturbed,
                towers["volume"].to_numpy(),
                sites_of(lon_lat),
                xy,
                holder,
                centres * metres_per_degree(lon_lat),
            )
            row, day = np.nonzero(uncovered.any(axis=2))
            columns = {"region": names.take(hit[row]), "date": _dates(timeline.monday + week.start + day)}
            files |= draft.write(pa.table(columns | {"covered": as_lists(~uncovered[row, day], bool)}), part)
            outage_files |= outages_draft.write(outages, part)
    _tell([own[0] for own in found if own])
    return Built(files, Partitioned(stamps=stamps)), Built(outage_files, Partitioned(stamps=stamps))


def _counts(rows: pa.Table, first_day: int, days: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Each tower as it last was, and its records by day and hour."""
    records = filled(rows["records"].combine_chunks().flatten(), 0).reshape(-1, 24)
    frame = rows.drop_columns(["records", "date"]).to_pandas().assign(volume=records.sum(axis=1))
    by_tower = frame.groupby("tower")
    towers = by_tower.agg({"lon": "last", "lat": "last", "azimuth": "last", "users": "median", "volume": "median"})
    counts = np.zeros((len(towers), days, 24), np.float32)
    np.add.at(counts, (by_tower.ngroup(), filled(rows["date"].cast(pa.int32()), 0) - first_day), records)
    twins = twins_of(_xy(towers), towers["azimuth"].to_numpy(float))
    return towers.assign(twins=twins).reset_index(), counts


def _xy(towers: pd.DataFrame) -> np.ndarray:
    lon_lat = towers[["lon", "lat"]].to_numpy()
    return lon_lat * metres_per_degree(lon_lat)


def _dates(days: np.ndarray) -> pa.Array:
    return pa.array(days.astype(np.int32), pa.date32())


def _outages(towers: pd.DataFrame, silent: np.ndarray, first_day: int) -> pa.Table:
    day, tower = np.nonzero(silent.any(axis=2).T)
    columns = {name: towers[name].to_numpy()[tower] for name in ("tower", "lon", "lat")}
    hours = {"first_hour": silent[tower, day].argmax(axis=1), "hours": silent[tower, day].sum(axis=1)}
    return pa.table({"date": _dates(first_day + day), **columns, **hours})


def _tell(weeks: list[pa.Table]) -> None:
    """The days with the most silent hours."""
    days = [(day, own) for week in weeks for day, own in week.to_pandas().groupby("date")]
    for day, own in sorted(
        sorted(days, key=lambda pair: -pair[1]["hours"].sum())[:_NAMED_DAYS], key=lambda pair: pair[0]
    ):
        towers = "; ".join(own["tower"][:_NAMED_TOWERS]) + " ..." * (len(own) > _NAMED_TOWERS)
        log.info(f"  {day}: towers silent or unlisted: {len(own):,}, for up to {own['hours'].max()} h ({towers})")
    if days:
        log.info("  Their regions are left out of those hours. features/outages lists every day and tower.")
