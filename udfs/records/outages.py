"""Which towers fell silent, and which regions that leaves uncovered. Counts are tower × day × hour."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

_LEAST_USERS, _LEAST_RECORDS = 8, 100  # on its usual day, and missing in one silence: fewer may be a family away
_AMONG_OTHERS = 0.25  # of those, where other towers are certainly out at the same time
_NEIGHBOURS, _RISE, _SAME_MAST_M = 12, 1.2, 50
_MASTS_NEAR, _DISTURBED_SHARE = 4, 0.1


def usual_counts(counts: np.ndarray, observed: np.ndarray, working: np.ndarray) -> np.ndarray:
    """The median of that hour on like days on which the tower was heard, and 0 where the feed as a whole was down.

    Without a like day it is half the quietest hour of the others, since offices may be empty for a whole weekend.
    """
    heard = np.ma.array(counts, mask=~(counts.any(axis=2, keepdims=True) & observed))
    by_kind = [
        np.ma.median(heard[:, days], axis=1) if days.any() else np.ma.masked_all((len(counts), 24))
        for days in (~working, working)
    ]
    usual = [
        own.filled(0) + np.ma.getmaskarray(own) * other.filled(0).min(axis=1, keepdims=True) / 2
        for own, other in (by_kind, by_kind[::-1])
    ]
    return (np.stack(usual, axis=1)[:, working.astype(int)] * observed).astype(np.float32)


def find_silences(
    counts: np.ndarray, users: np.ndarray, twins: np.ndarray, observed: np.ndarray, working: np.ndarray
) -> np.ndarray:
    """Whether each hour lies in a run without records, in which many were due.

    Towers with one number in `twins` stand and point alike. If the others made up for one, it was only renumbered.
    """
    quiet = np.flatnonzero(((counts == 0) & observed).any(axis=(1, 2)) & (users >= _AMONG_OTHERS * _LEAST_USERS))
    silent, own = np.zeros(counts.shape, bool), counts[quiet]
    if not len(quiet):
        return silent
    due, together = (
        usual_counts(own, observed, working),
        (_members(twins) @ counts.reshape(len(counts), -1))[twins[quiet]],
    )
    together = together.reshape(own.shape)
    lost = usual_counts(together * own.any(axis=2, keepdims=True), observed, working) - together
    is_zero = (own == 0) & (((2 * lost - due) * (own == 0)).sum(axis=2, keepdims=True) >= 0)
    flat = is_zero.reshape(len(own), -1)
    run = np.cumsum(flat & ~np.pad(flat, ((0, 0), (1, 0)))[:, :-1]).reshape(own.shape) * is_zero

    def in_run(values: np.ndarray) -> np.ndarray:
        return np.bincount(run.ravel(), (values * is_zero).ravel())[run]

    missing = in_run(due)
    certain = (missing >= _LEAST_RECORDS) & (users[quiet] >= _LEAST_USERS)[:, None, None]
    is_widespread = certain.sum(axis=0) >= max(3, len(counts) / 100)
    likely = (missing >= _AMONG_OTHERS * _LEAST_RECORDS) & (2 * in_run(due * is_widespread) >= missing)
    silent[quiet] = (certain | likely) & observed
    return silent


def twins_of(xy: np.ndarray, azimuth: np.ndarray) -> np.ndarray:
    """One number for towers that stand and point alike, give or take a new survey."""
    pointing = np.nan_to_num(_SAME_MAST_M * 2 * np.exp(1j * np.radians(azimuth)))  # 29 degrees count as much
    pairs = KDTree(np.column_stack([xy, pointing.real, pointing.imag])).query_pairs(_SAME_MAST_M, output_type="ndarray")
    return connected_components(csr_array((np.ones(len(pairs)), pairs.T), (len(xy),) * 2), directed=False)[1]


def days_to_name(counts: np.ndarray, silent: np.ndarray, observed: np.ndarray, working: np.ndarray) -> np.ndarray:
    """`silent`, less the days on which a run only takes in the quiet hours before or after an outage."""
    towers, named = np.flatnonzero(silent.any(axis=(1, 2))), np.zeros_like(silent)
    missing = (usual_counts(counts[towers], observed, working) * silent[towers]).sum(axis=2, keepdims=True)
    is_sure = (missing >= _AMONG_OTHERS * _LEAST_RECORDS) | (silent[towers].sum(axis=2, keepdims=True) >= 12)
    named[towers] = silent[towers] & (is_sure | (missing == missing.max(axis=1, keepdims=True)))
    return named


def find_relief(
    counts: np.ndarray, silent: np.ndarray, xy: np.ndarray, observed: np.ndarray, working: np.ndarray
) -> np.ndarray:
    """The hours in which a tower served a silent neighbour's phones, judged day by day."""
    near = KDTree(xy).query(xy, np.arange(1, min(_NEIGHBOURS, len(xy)) + 1))[1]
    towers = np.flatnonzero(np.isin(near, np.nonzero(silent)[0]).any(axis=1))
    beside, relief = silent[near[towers]].any(axis=1), np.zeros(counts.shape, bool)
    calm = counts[towers] * ~beside.any(axis=2, keepdims=True)
    usual = usual_counts(np.where(calm.any(axis=(1, 2), keepdims=True), calm, counts[towers]), observed, working)
    rise = ((counts[towers] - _RISE * usual) * beside).sum(axis=2, keepdims=True)
    relief[towers] = beside & (rise > _AMONG_OTHERS * _LEAST_RECORDS)
    return relief


def uncovered_regions(
    disturbed: np.ndarray, volume: np.ndarray, mast: np.ndarray, xy: np.ndarray, holder: np.ndarray, centres: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The regions that rest on disturbed towers for a tenth of their records at some time, and those hours.

    `holder` is the region in which each tower stands, or -1. One with few masts of its own rests on those nearest.
    """
    first = np.unique(mast, return_index=True)[1]
    by_mast = _members(mast) * volume
    totals, holder = by_mast.sum(axis=1), holder[first]
    metres, near = KDTree(xy[first]).query(centres, np.arange(1, min(_MASTS_NEAR, len(first)) + 1))
    is_large = np.bincount(holder[holder >= 0], minlength=len(centres)) >= _MASTS_NEAR
    inside, small = np.flatnonzero((holder >= 0) & is_large[holder]), np.flatnonzero(~is_large)
    nearness = 1 / (metres[small] + 100) ** 2 / totals[near[small]].clip(1)
    weights = (
        csr_array(
            (
                np.append(np.ones(len(inside)), nearness),
                (np.append(holder[inside], small.repeat(near.shape[1])), np.append(inside, near[small])),
            ),
            (len(centres), len(first)),
        )
        @ by_mast
    )
    regions = np.flatnonzero(weights @ disturbed.any(axis=(1, 2)).astype(float))
    lost = weights[regions] @ disturbed.reshape(len(disturbed), -1).astype(np.float32)
    uncovered = lost >= _DISTURBED_SHARE * weights[regions].sum(axis=1)[:, None]
    return regions, uncovered.reshape(-1, *disturbed.shape[1:])


def _members(group: np.ndarray) -> csr_array:
    return csr_array((np.ones(len(group), np.float32), (group, np.arange(len(group)))))
