"""The two similarity matrices, each held as a thin factor F of F Fᵀ. The definitions are ours."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from citytide.conf.tables.aggregates import PERIODS

_DOUBT_POIS = 5
_DOUBT_NOISES = 3
_SHORTEST_MINUTES = 1
_USUAL_MINUTES_PER_KM = 3


def attribute_factor(pois: sparse.csr_array, rank: int) -> np.ndarray:
    """The cosine of the roots of POI densities, in which a node's area cancels, shrunk for nodes with few POIs."""
    if not pois.nnz:
        return np.zeros((pois.shape[0], 1), np.float32)
    return _thin(sparse.diags_array((pois.sum(axis=1) + _DOUBT_POIS) ** -0.5) @ pois.sqrt(), rank)


def timing_factor(edges: pd.DataFrame, known: np.ndarray) -> np.ndarray:
    """The cosine of how two nodes' departures and arrivals through the day differ from the mean node's.

    It is shrunk where chance could explain the difference. Trips without times give zeros.
    """
    ends = [
        np.bincount(edges[end], edges[period], len(known)) for end in ("origin", "destination") for period in PERIODS
    ]
    counts = np.column_stack(ends)[known]
    roots = np.sqrt(normalize(counts, "l1"))
    unusual = roots - normalize(roots.mean(axis=0, keepdims=True))
    noise = counts.shape[1] / 4 / counts.sum(axis=1).clip(1)  # the root of a share of n has a variance near 1 / 4n
    return (unusual / np.sqrt(np.square(unusual).sum(axis=1) + _DOUBT_NOISES * noise)[:, None]).astype(np.float32)


def pattern_profiles(edges: pd.DataFrame, nodes: int, time_power: float) -> sparse.csr_array:
    """A node's shares of its outflow, each weighted by the destination's attraction: inflow / minutes ** time_power.

    The same for its inflow follows, so that a place where trips only end has a pattern too. Roots are taken, and rows
    have unit length. An edge without times takes them from its distance, at the city's mean pace.
    """
    count, km, minutes = (edges[name].to_numpy() for name in ("count", "km", "minutes"))
    timed = np.isfinite(minutes)
    pace = minutes[timed].sum() / far if (far := km[timed].sum()) else _USUAL_MINUTES_PER_KM
    nearness = np.where(timed, minutes, km * pace).clip(_SHORTEST_MINUTES) ** -time_power
    origin, destination = edges["origin"].to_numpy(), edges["destination"].to_numpy()
    halves = []
    for own, other in ((origin, destination), (destination, origin)):
        weight = count * np.bincount(other, count, nodes).astype(np.float32)[other] * nearness
        halves.append(normalize(sparse.csr_array((np.sqrt(weight), (own, other)), (nodes, nodes)), copy=False))
    return normalize(sparse.hstack(halves, format="csr"), copy=False)


def pattern_factor(edges: pd.DataFrame, known: np.ndarray, time_power: float, rank: int) -> np.ndarray:
    """The mean of likeness in where trips go and in when they do.

    Profiles are compared within their leading directions, since two sparse ones may share no destination.
    """
    where = normalize(_thin(pattern_profiles(edges, len(known), time_power)[known], rank))
    when = timing_factor(edges, known)
    return mean_factor(where, when) if when.any() else where


def mean_factor(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The factor of the mean of two matrices."""
    return np.hstack((first, second)) / np.float32(np.sqrt(2))


def row_coordinates(factor: np.ndarray) -> np.ndarray:
    """The rows of F Fᵀ in an orthonormal basis of their span.

    Lengths and distances are kept, so a linear layer and a squared error do here all that they could on the N columns.
    """
    values, vectors = np.linalg.eigh(factor.T.astype(float) @ factor)
    return (factor @ (vectors * np.sqrt(values.clip(0)))).astype(np.float32)


def standardised(rows: np.ndarray) -> np.ndarray:
    """Centred, with a total variance of 1."""
    centred = rows - rows.mean(axis=0)
    return centred / (np.sqrt(centred.var(axis=0).sum()) or 1)


def _thin(rows: sparse.csr_array, rank: int) -> np.ndarray:
    if rows.shape[1] <= rank:
        return rows.toarray().astype(np.float32)
    left, values, _ = randomized_svd(rows, min(rank, rows.shape[0]), n_iter=4, random_state=0)
    return (left * values).astype(np.float32)
