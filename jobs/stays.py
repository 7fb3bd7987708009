"""Signalling to `stays`, and in the same pass over each user to `anchors`."""

import logging

import numpy as np
import pyarrow as pa

from citytide.jobs.accounts import Outcome, account, keep_earlier_days
from citytide.jobs.anchors import AnchorFinder
from citytide.jobs.by_user import shuffle_by_user
from citytide.jobs.context import Built, Job
from citytide.jobs.feed import open_feed
from citytide.jobs.locating import check_overlap, city_centre, make_locator, regions_in
from citytide.jobs.survey import check_rhythm
from citytide.storage.store import Draft
from citytide.udfs.cleaning import Ledger
from citytide.udfs.columns import instants
from citytide.udfs.locators import Locator
from citytide.udfs.stays import find_stays, rules_from
from citytide.udfs.timeline import SLOTS, Timeline

log = logging.getLogger(__name__)


def build(job: Job, stays_draft: Draft, anchors_draft: Draft) -> tuple[Built, Built]:
    feed = open_feed(job, "signalling")
    by_user = shuffle_by_user(job, feed)
    centre = city_centre(job, "stays", by_user.survey.counts.centre)
    locator = make_locator(job.config, centre)
    rules, timeline = rules_from(job.config.stays), by_user.days.timeline
    anchors = AnchorFinder(by_user.days, locator)

    def task(bucket: int, records: np.ndarray, bounds: np.ndarray, ledger: Ledger) -> Outcome:
        stays = find_stays(records, bounds, rules, timeline, ledger)
        stay_rows, anchor_rows, part = stays_table(stays, locator), anchors.table(stays), f"part-{bucket:05}"
        slots = timeline.slots_of(stays["start"])
        follows_a_stay = (stays["user"][1:] == stays["user"][:-1]) & (stays["start"][1:] - stays["end"][:-1] < 7200)
        return Outcome(
            {
                "stays": _write_by_day(stays_draft, stay_rows, slots // SLOTS, timeline, part),
                "anchors": anchors_draft.write(anchor_rows, part) if len(anchor_rows) else {},
            },
            set(regions_in(stay_rows["region"], anchor_rows["home_region"], anchor_rows["work_region"])),
            len(stays),
            len(stays) - stay_rows["region"].null_count,
            np.bincount(slots[1:][follows_a_stay] % SLOTS // 2, minlength=24),
            ledger,
        )

    outcome = sum(by_user.map(task).collect(), Outcome())
    facts = account(job, by_user.survey, outcome.ledger)
    keep_earlier_days(job, "stays", "signalling", facts)
    check_overlap(feed.path, outcome.located, outcome.places, by_user.survey)
    check_rhythm(job.config, feed.path, outcome.moves_per_hour, by_user.days)
    if not outcome.places:
        stays = job.config.stays
        log.info(f"  Nobody stays within {stays.radius_m:g} m for {stays.min_minutes:g} minutes: the tables are empty.")
    elif outside := outcome.places - outcome.located:
        log.info(f"  {outside:,} stays lie outside every region")
    shared = {"inputs": {"signalling": facts}, "centre": centre, "regions": sorted(outcome.regions)}
    return Built(outcome.files["stays"], shared), Built(outcome.files["anchors"])


def stays_table(stays: np.ndarray, locator: Locator) -> pa.Table:
    lon, lat = stays["lon"].copy(), stays["lat"].copy()
    return pa.table(
        {
            "user": stays["user"].copy(),
            "start": instants(stays["start"]),
            "end": instants(stays["end"]),
            "lon": lon,
            "lat": lat,
            "region": locator.locate(lon, lat),
        }
    )


def _write_by_day(draft: Draft, rows: pa.Table, day: np.ndarray, timeline: Timeline, part: str) -> dict[str, int]:
    rows = rows.take(np.argsort(day.astype(np.int16), kind="stable"))
    sizes = np.bincount(day)
    files: dict[str, int] = {}
    for index in np.flatnonzero(sizes).tolist():
        files |= draft.write(rows.slice(sizes[:index].sum(), sizes[index]), f"day={timeline.date(index)}/{part}")
    return files
