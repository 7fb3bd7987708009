import numpy as np
import pandas as pd
import pytest
import shapely
from cities import place
from scipy.spatial import KDTree

from citytide.udfs.geo.footprints import Footprints

NOTHING = np.nan


def footprints(rows):
    """From (east, north, azimuth, beam, range)."""
    east, north, *antennas = np.array(rows, float).T
    return Footprints.of(np.column_stack(place(east, north)), *antennas)


def offsets(found):
    return (found.centres - found.masts) * found.scale


@pytest.mark.parametrize(
    ("azimuth", "beam", "east", "north"), [(90, NOTHING, 331, 0), (180, 60, 0, -382), (0, 360, 0, 0)]
)
def test_a_lone_sector_is_a_slice_of_its_range(azimuth, beam, east, north):
    """Its centroid lies at 2r sin(a) / 3a, for half the beam a."""
    found = footprints([(0, 0, azimuth, beam, 600)])
    assert offsets(found)[0] == pytest.approx([east, north], abs=1)
    area = shapely.area(found.polygons[0]) * found.scale.prod()
    assert area == pytest.approx(np.pi * 600**2 * np.nan_to_num(beam, nan=120) / 360, rel=0.01)


def test_towers_without_azimuths_share_the_ground_halfway():
    lattice = [(500 * x, 500 * y, NOTHING, NOTHING, NOTHING) for x in range(7) for y in range(7)]
    found = footprints(lattice)
    assert shapely.area(found.polygons[24]) * found.scale.prod() == pytest.approx(500**2, rel=0.02)
    assert offsets(found)[24] == pytest.approx([0, 0], abs=0.1)
    assert not offsets(footprints([(0, 0, *[NOTHING] * 3), (300, 900, *[NOTHING] * 3)])).any()


def test_real_antennas_place_a_phone_better_than_their_masts(real_data):
    """In Sussex, for phones within 3 km of a mast that take the antenna with the best shaded signal."""
    antennas = pd.read_csv(real_data / "sussex" / "antennas.csv")
    antennas = antennas[antennas["plmn"] == antennas["plmn"].mode()[0]].drop_duplicates(["lon", "lat", "azimuth"])
    unknown, random = np.full(len(antennas), np.nan), np.random.default_rng(0)
    found = Footprints.of(antennas[["lon", "lat"]].to_numpy(), antennas["azimuth"].to_numpy(float), unknown, unknown)
    assert shapely.is_valid(found.polygons).all()
    masts = found.masts * found.scale
    phones = random.choice(masts, 20_000) + random.normal(0, 700, (20_000, 2))
    apart, near = KDTree(masts).query(phones, 18)
    east, north = np.moveaxis(phones[:, None] - masts[near], -1, 0)
    aside = (np.degrees(np.arctan2(east, north)) - antennas["azimuth"].to_numpy()[near] + 180) % 360 - 180
    loss_db = 35 * np.log10(apart + 30) + np.minimum(12 * (aside / 65) ** 2, 20) + random.normal(0, 4, apart.shape)
    serving = near[np.arange(len(phones)), loss_db.argmin(axis=1)]
    by_mast, by_footprint = (
        np.median(np.hypot(*(phones - own[serving]).T)) for own in (masts, found.centres * found.scale)
    )
    print(f"Sussex: a median {by_mast:.0f} m from the mast, {by_footprint:.0f} m from the footprint's centre")
    assert by_footprint < 0.75 * by_mast
