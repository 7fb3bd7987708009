"""The tasks that run on Spark. Each generates its share of the records and writes the Parquet itself."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from citytide.jobs.simulation.frame import date_of, instants, lon_lat
from citytide.jobs.simulation.options import Simulation
from citytide.udfs.simulation import lives
from citytide.udfs.simulation.phones import PERSON_BITS, TOWER_BITS, Network, day_of_records
from citytide.udfs.simulation.places import DAY, Places
from citytide.udfs.simulation.streams import hex_ids
from citytide.udfs.simulation.taxis import day_of_fixes

Task = Callable[[Places, Network], None]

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
        for part, people in enumerate(_split(options.users, phones))
    ]
    if options.fleet:
        work += [partial(_write_taxis, folder, options, day) for day in range(options.days)]
    if options.truth:
        groups = _split(options.users, max(PERSON_DAYS_PER_TASK // options.days, 1))
        work += [partial(_write_truth, folder, options.days, part, people) for part, people in enumerate(groups)]
    return work


def towers(network: Network) -> dict[str, np.ndarray]:
    xy = network.mast_xy.repeat(np.diff(network.first_tower), axis=0)
    return {"tower": np.arange(len(xy), dtype=np.int32) + 10_001, **lon_lat(xy)}


def _split(count: int, most: int) -> list[range]:
    parts = -(-count // most)
    return [range(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def _users(ids: np.ndarray, rows: np.ndarray) -> pa.Array:
    offsets = np.arange(0, 32 * len(rows) + 1, 32, dtype=np.int32)
    return pa.StringArray.from_buffers(len(rows), pa.py_buffer(offsets), pa.py_buffer(ids.take(rows, axis=0)))


def _write(path: Path, groups: Iterator[pa.Table]) -> None:
    first = next(groups)
    path.parent.mkdir(parents=True, exist_ok=True)
    with pq.ParquetWriter(path, first.schema) as writer:
        for group in chain([first], groups):
            writer.write_table(group)


def _write_signalling(
    folder: Path, options: Simulation, part: int, people: range, day: int, places: Places, network: Network
) -> None:
    records = day_of_records(places, network, people.start, people.stop, day)
    records.sort()
    ids, known = hex_ids(places.seed, people.start, people.stop), towers(network)

    def unpack(packed: np.ndarray) -> pa.Table:
        tower = packed & (1 << TOWER_BITS) - 1
        return pa.table(
            {
                "user": _users(ids, packed >> TOWER_BITS & (1 << PERSON_BITS) - 1),
                "time": instants((packed >> TOWER_BITS + PERSON_BITS) + int(day * DAY)),
                **{name: known[name][tower] for name in (["tower"] if options.position == "tower" else ["lon", "lat"])},
            }
        )

    for index, rows in enumerate(_split(len(records), RECORDS_PER_FILE)):
        groups = (records[start : min(start + RECORDS_PER_GROUP, rows.stop)] for start in rows[::RECORDS_PER_GROUP])
        _write(folder / "signalling" / f"{date_of(day)}-{index:02}-{part:03}.parquet", map(unpack, groups))


def _write_taxis(folder: Path, options: Simulation, day: int, places: Places, _: Network) -> None:
    fixes = day_of_fixes(places, options.users, options.fleet, day)
    columns = {
        "vehicle": pa.array([f"T{taxi:05}" for taxi in range(options.fleet)]).take(fixes[:, 0].astype(int)),
        "time": instants(fixes[:, 1]),
        **lon_lat(fixes[:, 2:4]),
        "occupied": fixes[:, 4].astype(np.int8),
    }
    _write(folder / "taxis" / f"{date_of(day)}.parquet", iter([pa.table(columns)]))


def _write_truth(folder: Path, days: int, part: int, people: range, places: Places, _: Network) -> None:
    ids = hex_ids(places.seed, people.start, people.stop)
    person, stays = lives.true_stays(places, people.start, people.stop, days)
    kind, home, work, workdays = lives.true_people(places, people.start, people.stop).T
    tables = {
        "stays": {
            "user": _users(ids, person - people.start),
            "start": instants(stays[:, lives.START]),
            "end": instants(stays[:, lives.END]),
            **lon_lat(stays[:, [lives.X, lives.Y]]),
            "purpose": pa.array(lives.PURPOSES).take(stays[:, lives.PURPOSE].astype(int)),
        },
        "people": {
            "user": _users(ids, np.arange(len(people))),
            "kind": pa.array(lives.KINDS).take(kind),
            **{
                name: pa.array(values, mask=building < 0)
                for prefix, building in (("home_", home), ("work_", work))
                for name, values in lon_lat(places.xy[0, building], prefix).items()
            },
            "workdays": np.bitwise_count(workdays).astype(np.int32),
        },
    }
    for name, columns in tables.items():
        _write(folder / "truth" / name / f"part-{part:05}.parquet", iter([pa.table(columns)]))
