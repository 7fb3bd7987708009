"""The tasks that run on Spark. Each generates its share of the records and writes the Parquet itself."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from citytide.jobs.simulation.frame import date_of, instants, lon_lat
from citytide.jobs.simulation.ids import as_text, generation_at, split_at_changes
from citytide.jobs.simulation.network import Towers
from citytide.jobs.simulation.options import Simulation
from citytide.udfs.simulation import lives
from citytide.udfs.simulation.phones import PERSON_BITS, TOWER_BITS, Feed, day_of_records
from citytide.udfs.simulation.places import DAY, Places
from citytide.udfs.simulation.streams import hex_ids
from citytide.udfs.simulation.taxis import day_of_fixes

Task = Callable[[Places, Towers], None]

# These bound a task's memory. None depends on the cluster, so neither do the files.
RECORDS_PER_TASK = 48 << 20  # a day of a million phones, at 8 bytes a record
RECORDS_PER_FILE = 8 << 20
RECORDS_PER_GROUP = 1 << 20  # pyarrow's default row group
PERSON_DAYS_PER_TASK = 1 << 18


def tasks(folder: Path, options: Simulation) -> list[Task]:
    phones = min(int(RECORDS_PER_TASK * options.interval_minutes / 1440), 1 << PERSON_BITS)
    work: list[Task] = [
        partial(_write_signalling, folder, options, part, people, day)
        for day in range(options.days)
        for part, people in enumerate(_split(options.sims, phones))
    ]
    if options.fleet:
        work += [partial(_write_taxis, folder, options, day) for day in range(options.days)]
    if options.truth:
        groups = _split(options.users, max(PERSON_DAYS_PER_TASK // options.days, 1))
        work += [partial(_write_truth, folder, options, part, people) for part, people in enumerate(groups)]
        work += [partial(_write_machines, folder, options)] * (options.sims > options.users)
    return work


def _split(count: int, most: int) -> list[range]:
    parts = -(-count // most)
    return [range(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def _write(path: Path, groups: Iterator[pa.Table]) -> None:
    first = next(groups)
    path.parent.mkdir(parents=True, exist_ok=True)
    with pq.ParquetWriter(path, first.schema) as writer:
        for group in chain([first], groups):
            writer.write_table(group)


def _write_signalling(
    folder: Path, options: Simulation, part: int, sims: range, day: int, places: Places, towers: Towers
) -> None:
    noise = float(options.ping_pong), float(options.drift), float(options.off_at_night)
    feed = Feed(
        options.users, options.feed == "operator", 60.0 * options.interval_minutes, *noise, day in options.outage_days
    )
    records = day_of_records(places, towers.network, feed, sims.start, sims.stop, day)
    records.sort()
    person, known = np.arange(sims.start, sims.stop), towers.on_day(options, day)
    at_midnight = generation_at(options, person, day * DAY)
    ids = np.vstack([hex_ids(options.seed, person, at_midnight + later) for later in range(2)])

    def unpack(packed: np.ndarray) -> pa.Table:
        tower, sim = packed & (1 << TOWER_BITS) - 1, packed >> TOWER_BITS & (1 << PERSON_BITS) - 1
        seconds = (packed >> TOWER_BITS + PERSON_BITS) + int(day * DAY)
        has_changed = generation_at(options, sim + sims.start, seconds) > at_midnight[sim]
        return pa.table(
            {
                "user": as_text(ids.take(sim + len(sims) * has_changed, axis=0)),
                "time": instants(options, seconds),
                **{name: known[name][tower] for name in (["tower"] if options.position == "tower" else ["lon", "lat"])},
            }
        )

    for index, rows in enumerate(_split(len(records), RECORDS_PER_FILE)):
        groups = (records[start : min(start + RECORDS_PER_GROUP, rows.stop)] for start in rows[::RECORDS_PER_GROUP])
        _write(folder / "signalling" / f"{date_of(options, day)}-{index:02}-{part:03}.parquet", map(unpack, groups))


def _write_taxis(folder: Path, options: Simulation, day: int, places: Places, _: Towers) -> None:
    fixes = day_of_fixes(places, options.users, options.fleet, day)
    columns = {
        "vehicle": pa.array([f"T{taxi:05}" for taxi in range(options.fleet)]).take(fixes[:, 0].astype(int)),
        "time": instants(options, fixes[:, 1]),
        **lon_lat(fixes[:, 2:4]),
        "occupied": fixes[:, 4].astype(np.int8),
    }
    _write(folder / "taxis" / f"{date_of(options, day)}.parquet", iter([pa.table(columns)]))


def _write_truth(folder: Path, options: Simulation, part: int, people: range, places: Places, _: Towers) -> None:
    person, stays = lives.true_stays(places, people.start, people.stop, options.days)
    row, user, start, end = split_at_changes(options, person, stays[:, lives.START], stays[:, lives.END])
    stays = stays[row]
    tables = {
        "stays": {
            "user": user,
            "person": person[row],
            "start": instants(options, start),
            "end": instants(options, end),
            **lon_lat(stays[:, [lives.X, lives.Y]]),
            "purpose": pa.array(lives.PURPOSES).take(stays[:, lives.PURPOSE].astype(int)),
        }
    }
    row, user = _all_ids(options, people)
    kind, home, work, workdays = lives.true_people(places, people.start, people.stop)[row].T
    tables["people"] = {
        "user": user,
        "person": row + people.start,
        "kind": pa.array(lives.KINDS).take(kind),
        **{
            name: pa.array(values, mask=building < 0)
            for prefix, building in (("home_", home), ("work_", work))
            for name, values in lon_lat(places.xy[0, building], prefix).items()
        },
        "workdays": np.bitwise_count(workdays).astype(np.int32),
    }
    for name, columns in tables.items():
        _write(folder / "truth" / name / f"part-{part:05}.parquet", iter([pa.table(columns)]))


def _write_machines(folder: Path, options: Simulation, *_: Places | Towers) -> None:
    row, user = _all_ids(options, range(options.users, options.sims))
    _write(folder / "truth" / "machines" / "part-00000.parquet", iter([pa.table({"user": user, "machine": row})]))


def _all_ids(options: Simulation, sims: range) -> tuple[np.ndarray, pa.Array]:
    start = np.zeros(len(sims))
    return split_at_changes(options, np.arange(sims.start, sims.stop), start, start + options.days * DAY)[:2]
