from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import yaml
from checkout import ROOT
from cities import ZONE, at, build, place

import citytide
from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.jobs.shared.local_days import LocalDays
from citytide.jobs.tables.transfers import empty_runs, packed_fares
from citytide.storage.datasets.petastorm_adapter import read_batches
from citytide.storage.store import Store
from citytide.udfs.columns import instants

EXAMPLE = ROOT / "conf" / "attstfn.yaml"
EAST = {"a": 0, "b": 2000, "c": 4000, "outside": 9000}


def table(output):
    rows = pd.concat(map(pd.DataFrame, read_batches(Store(output), "transfers")))
    return rows.sort_values(["hour", "origin", "destination"])[["hour", "origin", "destination", "rate", "count"]]


def test_a_transfer_runs_from_a_drop_off_to_the_same_taxis_next_pick_up(spark, tmp_path):
    fares = {  # (pick-up hour, place, drop-off place); each takes 12 minutes
        "one": [(8.5, "b", "a"), (9.1, "b", "a"), (9.5, "c", "a"), (11.5, "b", "c")],  # the last wait is a break
        "two": [(8.4, "c", "a"), (8.8, "b", "outside"), (9.2, "a", "b")],
        "three": [(8.0, "c", "a"), (8.4, "a", "b")],
    }
    fixes = [
        (taxi, at(start + later), *place(EAST[where]), occupied)
        for taxi, own in fares.items()
        for start, origin, destination in own
        for later, where, occupied in ((-0.02, origin, 0), (0, origin, 1), (0.2, destination, 0))
    ]
    (west, south), (east, north) = (place(np.array([0, 2000, 4000]) + margin, margin) for margin in (-500, 500))
    corners = {"lon1": west, "lat1": south, "lon2": east, "lat2": south, "lon3": east, "lat3": north}
    pd.DataFrame({"region": [*"abc"], **corners, "lon4": west, "lat4": north}).to_csv(tmp_path / "r.csv", index=False)
    taxis = pd.DataFrame(fixes, columns=["vehicle", "time", "lon", "lat", "occupied"])
    output = build(tmp_path, "transfers", settings={"regions": {"path": tmp_path / "r.csv"}}, taxis=taxis)
    assert table(output).to_numpy().tolist() == [[8, "a", "a", 1 / 3, 1], [8, "a", "b", 2 / 3, 2], [9, "a", "c", 1, 1]]


def test_empty_runs_agree_with_a_plain_loop_across_an_outage():
    random, names, first = np.random.default_rng(0), [*"abc"], int(at(0).timestamp())
    start, end = (first + np.sort(random.integers(0, 2 * 86_400, (4, 160)), axis=1)).reshape(-1, 2).T
    user, (origin, destination) = np.repeat(range(4), 80), random.choice([*names, None], (2, 320)).tolist()
    days = LocalDays(Config(timezone=ZONE, output="unused"), (first, first + 2 * 86_400), outages=(30, 31))
    expected = Counter()
    for i in range(319):
        left, reached = (end[i] - first) // 3600, (start[i + 1] - first) // 3600
        near = user[i] == user[i + 1] and start[i + 1] - end[i] <= 1800 and (reached < 30 or left > 31)
        if near and destination[i] and origin[i + 1]:
            expected[(names.index(destination[i]) * 24 + left % 24) * 3 + names.index(origin[i + 1])] += 1
    fares = pa.table(
        {"user": user, "start": instants(start), "end": instants(end), "origin": origin, "destination": destination}
    )
    fares = packed_fares(fares, pa.array(names))
    assert dict(empty_runs(fares, len(names), days.timeline, days.covered.ravel(), 30).tolist()) == expected
    assert expected.total() > 100


def gaia(folder, lines):
    """The example configuration, beside three hexagons and these transfers."""
    angle = np.arange(6) * np.pi / 3
    hexagons = [
        ",".join(
            [name, *map(str, np.column_stack([104 + i / 50 + np.cos(angle) / 200, 30 + np.sin(angle) / 200]).flat)]
        )
        for i, name in enumerate(["00123e4567890123", "c151c79af5585f6a", "3a1ce6f60c8696eb"])
    ]
    (folder / "hexagon_grid_table.csv").write_text("\n".join(hexagons))
    (folder / "idle_transition_probability").write_text("\n".join(lines))
    city = yaml.safe_load(EXAMPLE.read_bytes())
    del city["inputs"]["labels"]
    (folder / "CITY.yaml").write_text(yaml.safe_dump(city | {"quality": {"max_unreadable_share": 0.4}}))
    return folder / "CITY.yaml"


def test_the_gaia_files_are_read_as_distributed_and_every_row_is_accounted_for(spark, tmp_path):
    a, b = "00123e4567890123", "c151c79af5585f6a"
    lines = [f"0,{a},{b},0.25", f"23,{b},{a},1", f"0,{a},{a},7.5e-1", f"0,{a},{b},0.25"]
    output = citytide.run(gaia(tmp_path, [*lines, f"24,{a},{b},0.5", f"3,{a},{b},1.5", f"3,{a},ff,1"]), "transfers")
    rows, metadata = table(output), Store(output).committed("transfers").metadata
    assert rows.iloc[:, :4].to_numpy().tolist() == [[0, a, a, 0.75], [0, a, b, 0.25], [23, b, a, 1]]
    assert rows["count"].isna().all()
    assert metadata["regions"] == [a, b]
    counts = {measure: value for _, measure, value in metadata["inputs"]["transfers"]["quality"]}
    assert counts == {"records": 7, "used": 4, "bad_value": 2, "unknown_place": 1}


def test_percentages_are_refused(spark, tmp_path):
    city = gaia(tmp_path, [f"{hour},c151c79af5585f6a,3a1ce6f60c8696eb,40" for hour in range(24)])
    with pytest.raises(CitytideError, match=r"idle_transition_probability.*24 bad_value"):
        citytide.run(city, "transfers")
