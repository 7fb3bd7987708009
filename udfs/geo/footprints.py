"""The ground that each tower serves."""

from dataclasses import dataclass

import numpy as np
import shapely
from scipy.spatial import KDTree

from citytide.udfs.geo.distance import metres_per_degree
from citytide.udfs.geo.tower_areas import sites_of

_BEAM_DEGREES = 120
_RAYS, _NEIGHBOURS, _SIDES = 37, 12, 16
_SAME_SITE_M = 50  # masts this close share their ground, as two networks' do
_MAX_REACH_M = 3000
_OVERLAP = 1.15  # along its beam, an antenna wins ground beyond halfway
# People live near a country mast, and its sectors must stay within ping-pong of each other.
_SECTOR_OFFSET_M, _ROUND_OFFSET_M = 1000, 150
_WHOLE_NETWORK = 30  # towers; a shorter list is an extract, which doesn't tell who a tower's neighbours are
_BLOCK = 10_000  # towers at a time


@dataclass(frozen=True)
class Footprints:
    """A fan of rays from each mast: within its beam, or all round where it has no azimuth.

    A ray ends halfway to the next mast, and at `range_m`. Without that it ends at the distance of the third nearest
    mast, and half such a distance outside the outermost masts, so that they don't people the countryside.
    """

    masts: np.ndarray  # tower × (lon, lat)
    is_sector: np.ndarray
    tips: np.ndarray  # tower × ray × (east, north), in metres from the mast
    scale: np.ndarray  # metres per degree
    max_offset_m: np.ndarray  # of the centre from the mast

    @classmethod
    def of(cls, masts: np.ndarray, azimuth: np.ndarray, beam: np.ndarray, range_m: np.ndarray) -> Footprints:
        """Angles are in degrees, clockwise from north. NaN stands for what is not known."""
        beam = np.where(np.isnan(azimuth), 360, np.where(beam > 0, beam, _BEAM_DEGREES)).clip(max=360)
        angles = np.radians(np.nan_to_num(azimuth)[:, None] + beam[:, None] * np.linspace(-0.5, 0.5, _RAYS))
        rays = np.stack([np.sin(angles), np.cos(angles)], axis=-1).astype(np.float32)
        points = masts * (scale := metres_per_degree(masts))
        tree = KDTree(points[np.unique(sites_of(masts), return_index=True)[1]])
        reach = np.minimum(tree.query(points, [4])[0][:, 0], _MAX_REACH_M)
        sides = np.array([np.sin(turn := np.arange(_SIDES) * 2 * np.pi / _SIDES), np.cos(turn)])
        inside = (points @ sides).max(axis=0) + np.median(reach) / 2 - points @ sides
        for first in range(0, len(masts), _BLOCK):
            own = slice(first, first + _BLOCK)
            apart, other = tree.query(points[own], np.arange(1, min(_NEIGHBOURS, tree.n) + 1))
            towards = (tree.data[other] - points[own, None]) / apart.clip(1)[..., None]
            halfway = np.where(apart > _SAME_SITE_M, apart / 2, np.inf) * np.where(beam[own, None] < 360, _OVERLAP, 1)
            limit = np.minimum(reach[own, None], _first_wall(rays[own] @ sides, inside[own]))
            limit = np.where(range_m[own, None] > 0, range_m[own, None], limit)
            rays[own] *= np.minimum(limit, _first_wall(rays[own] @ towards.swapaxes(1, 2), halfway))[..., None]
        max_offset_m = np.where(beam < 360, _SECTOR_OFFSET_M, _ROUND_OFFSET_M * (len(masts) >= _WHOLE_NETWORK))
        return cls(masts, beam < 360, rays, scale, max_offset_m)

    def only(self, towers: np.ndarray) -> Footprints:
        return Footprints(
            self.masts[towers], self.is_sector[towers], self.tips[towers], self.scale, self.max_offset_m[towers]
        )

    @property
    def centres(self) -> np.ndarray:
        """Where a phone that the tower hears is expected: the footprint's centroid, if that is near the mast."""
        a, b = self.tips[:, :-1], self.tips[:, 1:]
        area = np.abs(a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0])[..., None]
        offset = (area * (a + b) / 3).sum(axis=1) / area.sum(axis=1)
        offset *= np.minimum(self.max_offset_m / np.linalg.norm(offset, axis=1).clip(1e-6), 1)[:, None]
        return self.masts + offset / self.scale

    @property
    def polygons(self) -> np.ndarray:
        apex = np.where(self.is_sector[:, None, None], 0, self.tips[:, :1])
        outline = np.concatenate(
            [apex, self.tips[:, :-1], np.where(self.is_sector[:, None, None], self.tips[:, -1:], apex)], axis=1
        )
        return shapely.polygons(self.masts[:, None] + outline / self.scale)


def _first_wall(cosines: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """How far each ray gets, from its cosines with the walls' normals (tower × ray × wall) and their distances."""
    return (distances[:, None] / cosines.clip(1e-9)).min(axis=2)
