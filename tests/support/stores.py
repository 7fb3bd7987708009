"""What the tests of storage and of failure share."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
from cities import dwell, records
from small_city import support_rows

import citytide
from citytide.storage.store import Manifest

KEY = "a key for the tests alone"
TARGETS = ("region_weeks", "flows", "regions", "quality")
TABLES = ("stays", "anchors", "trips", *TARGETS)


def commuters(days):
    """Twenty people who sleep in one place and work in another."""
    hours = ((0, 7, 0), (9, 17, 3000), (19, 23.5, 0))
    return records(
        {
            f"user{n}": [
                record
                for day in days
                for start, end, east in hours
                for record in dwell(24 * day + start, 24 * day + end, east + 400 * n)
            ]
            for n in range(20)
        }
    )


def tables_of(output):
    """Every table's rows as sorted text, so that neither their order nor their files matter."""
    frames = {table: pd.DataFrame(citytide.read(output, table)) for table in TABLES}
    return {
        table: sorted(
            str([getattr(value, "tolist", value.__str__)() for value in row]) for row in rows.to_numpy(object)
        )
        for table, rows in frames.items()
    }


def support(events):
    return support_rows(["r"], [float(events)])


def commit(store, parts, keep=()):
    """A version of `support` with a one-row file for each of `parts`, a mapping from its name to its events."""
    with store.drafting("support") as draft:
        files = dict.fromkeys(keep, 1)
        draft.keep(store, keep)
        for part, events in parts.items():
            files |= draft.write(support(events), part)
        store.commit(draft, Manifest("f", {}, files))


def events(store):
    return store.read("support")["events"].to_pylist()


def python(code, *arguments, **options):
    """Run code in a process of its own, with these helpers at hand."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True, timeout=300, **options)
