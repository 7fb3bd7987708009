"""Each kernel beside a slow and obvious twin."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyproj import Geod, Proj

from citytide.conf.settings import Anchors
from citytide.udfs.columns import in_one_piece
from citytide.udfs.geo.distance import metres
from citytide.udfs.geo.squares import squares_of
from citytide.udfs.records import blocks
from citytide.udfs.records.cleaning import SHARED_ID, new_cleaning_counts
from citytide.udfs.records.oversized_ids import without_oversized_ids
from citytide.udfs.records.pseudonyms import pseudonyms
from citytide.udfs.time.timeline import make_timeline

KEY = bytes(range(16))
MASK = 2**64 - 1


def slow_siphash(key, message):
    k = [int.from_bytes(key[i : i + 8], "little") for i in (0, 8)]
    text = b"somepseudorandomlygeneratedbytes"
    v = [int.from_bytes(text[8 * i : 8 * i + 8], "big") ^ k[i % 2] for i in range(4)]

    def mix(rounds):
        for _ in range(rounds):
            for into, other, bits, swap in ((0, 1, 13, True), (2, 3, 16, False), (0, 3, 21, False), (2, 1, 17, True)):
                v[into] = (v[into] + v[other]) & MASK
                v[other] = ((v[other] << bits | v[other] >> 64 - bits) & MASK) ^ v[into]
                if swap:
                    v[into] = (v[into] << 32 | v[into] >> 32) & MASK

    padded = message + bytes(7 - len(message) % 8) + bytes([len(message) % 256])
    for start in range(0, len(padded), 8):
        word = int.from_bytes(padded[start : start + 8], "little")
        v[3] ^= word
        mix(2)
        v[0] ^= word
    v[2] ^= 0xFF
    mix(4)
    return v[0] ^ v[1] ^ v[2] ^ v[3]


def test_pseudonyms_match_the_published_siphash_vectors():
    found = pseudonyms(pa.array(["", bytes(range(15)).decode()]), KEY).view(np.uint64)
    assert found.tolist() == [0x726FDB47DD0E0E31, 0xA129CA6149BE45E5]


def test_pseudonyms_of_mixed_lengths_equal_the_slow_hash():
    random = np.random.default_rng(0)
    ids = ["".join(random.choice(list("0123abc用户"), size)) for size in [*random.integers(0, 40, 700), 300]]
    found = pseudonyms(pa.array(["skipped", *ids])[1:], KEY).view(np.uint64)
    assert found.tolist() == [slow_siphash(KEY, text.encode()) for text in ids]


def test_integers_hash_as_their_text():
    edges = [sign * 10**power + step for power in range(19) for sign in (1, -1) for step in (-1, 0)]
    numbers = [-(2**63), 2**63 - 1, *edges, *np.random.default_rng(0).integers(-(2**63), 2**63, 300).tolist()]
    key = bytes(range(16))
    np.testing.assert_array_equal(pseudonyms(pa.array(numbers), key), pseudonyms(pa.array(map(str, numbers)), key))


def test_an_id_has_one_pseudonym_however_it_is_stored():
    numbers = [460001234567890, 7, 0, -12, 7, 2**63 - 1, -(2**63)]
    text = pa.array(map(str, numbers))
    for stored in (pa.array(numbers), text.dictionary_encode(), text.cast(pa.large_string())):
        assert pseudonyms(stored, KEY).tolist() == pseudonyms(text, KEY).tolist()
    assert not set(pseudonyms(text, KEY)) & set(pseudonyms(text, bytes(16)))


@pytest.mark.parametrize(("users", "seconds", "width"), [(9000, 10**6, 5), (3, 10**6, 6), (3, 5, 5), (1, 1, 6)])
def test_traces_equal_a_full_sort(users, seconds, width):
    random = np.random.default_rng(users)
    rows = random.integers(0, 50, (20_000, width), np.uint32)
    rows[:, :2] = random.integers(0, 2**32, (users, 2))[random.integers(0, users, len(rows))]
    rows[:, blocks.TIME] = random.integers(0, seconds, len(rows))
    user = rows[:, :2].copy().view(np.int64).ravel()
    ordered, bounds = blocks.traces(rows)
    np.testing.assert_array_equal(ordered, rows[np.lexsort((*rows[:, 2:].T[::-1], user))])
    np.testing.assert_array_equal(np.diff(bounds), np.unique(user, return_counts=True)[1])


def test_a_flood_is_dropped_while_its_blocks_arrive():
    start = 1_551_657_600
    timeline = make_timeline(start, start + 1000, "UTC", Anchors(), lambda day: True)
    block = np.zeros((101, 5), np.uint32)
    block[:, blocks.TIME], block[100, blocks.USER_LOW] = start, 1
    cleaning = new_cleaning_counts(timeline)
    kept = without_oversized_ids(((tag, block) for tag in range(50)), 5, 300, 200, timeline, cleaning)
    assert (kept[:, blocks.USER_LOW].tolist(), cleaning.by_half[0, SHARED_ID]) == ([1] * 50, 5000)


def test_distances_are_within_a_thousandth_of_the_great_circle():
    random = np.random.default_rng(0)
    lon, lat = random.uniform(-170, 170, 500), random.uniform(-60, 60, 500)
    sphere, length = Geod(a=6_371_008, f=0), random.uniform(10, 500_000, 500)
    lon2, lat2, _ = sphere.fwd(lon, lat, random.uniform(0, 360, 500), length)
    np.testing.assert_allclose(metres(lon, lat, lon2, lat2), length, rtol=1e-3)


@pytest.mark.parametrize(("west", "south", "zone"), [(116, 39.8, 50), (-0.1, -0.1, 31), (24, 69.5, 34)])
def test_interpolated_squares_are_the_projected_ones(west, south, zone):
    lon, lat = np.random.default_rng(0).uniform(0, 0.3, (2, 300_000)) + np.array([[west], [south]])
    project = Proj(proj="utm", zone=zone, ellps="WGS84")
    np.testing.assert_array_equal(squares_of(lon, lat, project, 50), np.floor(np.stack(project(lon, lat)) / 50))


def test_text_that_pandas_holds_in_pieces_comes_as_one_array():
    names = pd.concat([pd.Series(["a"], dtype="str"), pd.Series(["b"], dtype="str")])
    assert in_one_piece(names, pa.string()) == pa.array(["a", "b"])
