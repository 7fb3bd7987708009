"""`trips`: the moves between a user's stays, taxi fares, and trips that the user brings, in one table."""

import numpy as np
import pyarrow as pa

from citytide.conf.settings import Config
from citytide.conf.tables import ENDS
from citytide.jobs.accounts import Outcome, account, keep_earlier_days
from citytide.jobs.by_user import ByUser, shuffle_by_user
from citytide.jobs.context import Built, Job
from citytide.jobs.feed import open_feed
from citytide.jobs.given_trips import GivenTrips
from citytide.jobs.locating import check_overlap, city_centre, make_locator, regions_in
from citytide.jobs.parts import by_user_and_time, read_by_part
from citytide.jobs.survey import check_rhythm
from citytide.storage.store import Draft
from citytide.udfs.cleaning import Ledger
from citytide.udfs.columns import NO_TIME, filled, instants, seconds
from citytide.udfs.distance import metres
from citytide.udfs.fares import find_fares
from citytide.udfs.locators import Locator
from citytide.udfs.timeline import SLOTS, Timeline


def build(job: Job, draft: Draft) -> tuple[Built]:
    config = job.config
    total, facts, centre = Outcome({"trips": {}}), {}, None
    if config.inputs.signalling:
        centre = job.store.committed("stays").facts["centre"]
        parts = read_by_part(job, "stays").map(
            lambda part: _write(draft, trips_between(by_user_and_time(part[1]), config), f"signalling-{part[0]}")
        )
        total = sum(parts.collect(), total)
    for name in ("taxis", "trips"):
        if not config.input(name):
            continue
        feed = open_feed(job, name)
        source = shuffle_by_user(job, feed) if name == "taxis" else GivenTrips(job, feed)
        centre = centre or city_centre(job, "trips", source.survey.counts.centre)
        outcome = sum(_write_source(draft, source, make_locator(config, centre)), Outcome())
        facts[name] = account(job, source.survey, outcome.ledger) | {"users": name == "trips" and "user" in feed.roles}
        keep_earlier_days(job, "trips", name, facts[name])
        check_overlap(feed.path, outcome.located, outcome.places, source.survey)
        if source.survey.days:
            check_rhythm(config, feed.path, outcome.moves_per_hour, source.survey.days)
        outcome.ledger = None  # its days are this input's own
        total += outcome
    return (Built(total.files["trips"], {"inputs": facts, "centre": centre, "regions": sorted(total.regions)}),)


def trips_between(stays: pa.Table, config: Config) -> pa.Table:
    """One trip from each stay to the user's next, unless it is at the same place or follows a long silence."""
    user, lon, lat = (filled(stays[name], 0) for name in ("user", "lon", "lat"))
    travelled_s = seconds(stays["start"])[1:] - seconds(stays["end"])[:-1]
    moved = metres(lon[:-1], lat[:-1], lon[1:], lat[1:]) > config.stays.radius_m / 2
    index = np.flatnonzero((user[1:] == user[:-1]) & moved & (travelled_s <= config.trips.max_hours * 3600))
    left, reached = stays.take(index), stays.take(index + 1)
    columns = {"user": left["user"], "start": left["end"], "end": reached["start"]}
    for end, stay in zip(ENDS, (left, reached), strict=True):
        columns |= {end: stay["region"], f"{end}_lon": stay["lon"], f"{end}_lat": stay["lat"]}
    return _from_source(columns, "signalling")


def fares_table(fares: np.ndarray, locator: Locator) -> pa.Table:
    columns = {"user": fares["user"].copy(), "start": instants(fares["start"]), "end": instants(fares["end"])}
    for end in ENDS:
        lon, lat = fares[f"{end}_lon"].copy(), fares[f"{end}_lat"].copy()
        columns |= {end: locator.locate(lon, lat), f"{end}_lon": lon, f"{end}_lat": lat}
    return _from_source(columns, "taxis")


def _from_source(columns: dict[str, pa.Array], source: str) -> pa.Table:
    size = len(columns["user"])
    label = pa.DictionaryArray.from_arrays(np.zeros(size, np.int32), [source])
    return pa.table({"count": np.ones(size), **columns, "source": label})


def _write_source(draft: Draft, source: ByUser | GivenTrips, locator: Locator) -> list[Outcome]:
    days = source.survey.days
    timeline = days.timeline if days else None
    if isinstance(source, GivenTrips):
        return source.map(
            locator, lambda part, columns: _write(draft, _from_source(columns, "trips"), f"trips-{part}", timeline)
        ).collect()
    max_per_day = source.days.config.stays.max_records_per_day

    def task(bucket: int, records: np.ndarray, bounds: np.ndarray, ledger: Ledger) -> Outcome:
        fares = fares_table(find_fares(records, bounds, max_per_day, timeline, ledger), locator)
        return _write(draft, fares, f"taxis-part-{bucket:05}", timeline) + Outcome(ledger=ledger)

    return source.map(task).collect()


def _write(draft: Draft, trips: pa.Table, part: str, timeline: Timeline | None = None) -> Outcome:
    if not len(trips):
        return Outcome()
    outcome = Outcome({"trips": draft.write(trips, part)}, set(regions_in(*(trips[end] for end in ENDS))))
    outcome.places = 2 * len(trips)
    outcome.located = outcome.places - sum(trips[end].null_count for end in ENDS)
    if timeline:
        start = seconds(trips["start"])
        timed = start != NO_TIME
        hours = timeline.slots_of(start[timed]) % SLOTS // 2
        outcome.moves_per_hour = np.bincount(hours, filled(trips["count"], 1)[timed], 24)
    return outcome
