import numpy as np
import pandas as pd
import pytest

from citytide.udfs.aggregates.gaps import Gaps
from citytide.udfs.records import blocks, tower_hours
from citytide.udfs.records.outages import days_to_name, find_relief, find_silences, twins_of, uncovered_regions

WORKING, OBSERVED = np.arange(28) % 7 < 5, np.ones((28, 24), bool)
XY = np.column_stack([np.arange(40) * 500.0, np.zeros(40)])


def usual(seed=0):
    return np.random.default_rng(seed).poisson(20, (40, 28, 24)).astype(np.float32)


def silences(counts, users=30, twins=None, observed=OBSERVED):
    return find_silences(counts, np.full(40, users), np.arange(40) if twins is None else twins, observed, WORKING)


def test_silent_hours_are_found_and_no_others():
    counts, expected = usual(), np.zeros((40, 28, 24), bool)
    expected[3:9, [19, 20, 26, 27]] = expected[20, 9, 10:18] = True
    counts[expected] = counts[30, 4, 3] = 0  # one empty hour may be chance
    counts[31, ~WORKING] *= 0.1  # offices
    counts[34, ~WORKING] = counts[34, :, :7] = 0  # offices that close
    counts[32, :, 1:5] = 0  # nobody there at night
    counts[33, 14:] *= 0.05  # a change of use
    np.testing.assert_array_equal(silences(counts), expected)
    assert not silences(counts, users=1).any()


def test_a_feed_that_is_down_blames_no_tower():
    counts, observed = usual(), OBSERVED.copy()
    counts[:, 10], observed[10] = 0, False
    assert not silences(counts, observed=observed).any()


def test_a_renumbered_tower_is_missed_only_while_it_is_unlisted():
    counts = usual()
    counts[0, 10:] = counts[1, :11] = 0
    found = silences(counts, twins=np.arange(40).clip(1))
    assert found[:2, 10].all() and found.sum() == 48


def test_a_new_survey_doesn_t_make_a_tower_another():
    xy = np.array([[0, 0], [4, 0], [30, 0], [0, 0], [0, 0], [10, 10], [200, 0]])
    assert twins_of(xy, np.array([358, 3, 0, 120, np.nan, np.nan, 0])).tolist() == [0, 0, 0, 1, 2, 2, 3]


def test_the_quiet_night_before_an_outage_is_not_named():
    counts = usual()
    counts[:, :, [0, 1, 2, 3, 22, 23]] = counts[5, 9] = 0
    named = days_to_name(counts, silent := silences(counts), OBSERVED, WORKING)
    assert silent[5].sum(axis=1)[8:11].tolist() == [2, 24, 4] and np.argwhere(named.any(axis=2)).tolist() == [[5, 9]]


def test_a_neighbour_that_takes_the_phones_is_disturbed_too():
    counts = usual()
    counts[11, 9] += counts[10, 9]
    counts[10, 9] = 0
    silent = silences(counts)
    relief = find_relief(counts, silent, XY, OBSERVED, WORKING)
    assert np.unique(np.nonzero(relief)[0]).tolist() == [11] and relief[11, 9].all()
    holder = np.where(np.arange(40) >= 20, 2, -1)
    centres = np.array([[5100, 0], [8000, 0], [15_000, 0]])
    for out, expected in (
        (silent, [0]),
        (np.roll(silent, 20, axis=0), []),
        (sum(np.roll(silent, 20 + n, axis=0) for n in range(3)), [2]),
    ):
        regions, uncovered = uncovered_regions(out > 0, np.full(40, 480.0), np.arange(40), XY, holder, centres)
        assert regions[uncovered[:, 9].all(axis=1)].tolist() == expected


def test_a_region_s_other_days_make_up_for_its_gap():
    hours = np.arange(24) >= 12
    gaps = Gaps.of(np.array([4]), np.array([5]), hours[None], OBSERVED[:14], ~WORKING[:14])
    region, day, hour = np.array([(4, 5, 13), (4, 5, 11), (4, 6, 13), (4, 7, 13), (3, 5, 13)]).T
    assert gaps.weights(region, 24 * day + hour) == pytest.approx([0, 1, 4 / 3, 1, 1])
    assert np.argwhere(~gaps.covered(range(3, 6), range(7))).tolist() == [[1, 5, own] for own in range(12, 24)]


@pytest.mark.parametrize("is_sorted", [True, False])
def test_counts_by_tower_equal_a_group_by(is_sorted):
    random, records = np.random.default_rng(0), np.zeros((50_000, 5), np.uint32)
    time = 1_571_900_000 + random.integers(0, 6 * 86_400, len(records))  # across a change of the clocks
    records[:, blocks.TIME], records[:, blocks.USER_LOW] = (
        np.sort(time) if is_sorted else time,
        random.integers(0, 9, len(time)),
    )
    towers, counter = random.integers(0, 300, len(records), np.int32), tower_hours.TowerCounter("Europe/Berlin")
    parts = []
    for half in np.split(np.arange(len(records)), 2):
        parts += [*counter.add(records[half], towers[half]), counter.take()]
    found = tower_hours.summed(parts)
    local = pd.to_datetime(records[:, blocks.TIME], unit="s", utc=True).tz_convert("Europe/Berlin")
    hour = np.minimum((local - local.normalize()) // pd.Timedelta(hours=1), 23)
    rows = pd.DataFrame({"day": local.date, "tower": towers, "hour": hour, "user": records[:, blocks.USER_LOW]})
    np.testing.assert_array_equal(found["records"], rows.groupby(["day", "tower", "hour"]).size().unstack(fill_value=0))
    np.testing.assert_array_equal(np.bitwise_count(found["users"]), rows.groupby(["day", "tower"])["user"].nunique())


def test_a_gps_s_fixes_are_not_counted():
    records = np.random.default_rng(0).integers(0, 2**31, (300_000, 5), np.uint32)
    records[:, blocks.TIME] = 1_571_900_000
    counter = tower_hours.TowerCounter("UTC")
    assert not sum(map(len, [*counter.add(records, np.empty(0, np.int32)), counter.take()])) and counter.has_fixes
