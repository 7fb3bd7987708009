"""Which regions a region is tied to: by lying near, by trips, and by sharing visitors."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.spatial import KDTree

from citytide.training.folds import on_sphere
from citytide.training.fusion.evidence import Evidence

# By phrase: the width of a bell curve in regions' widths, and how many regions it may take in.
SCALES = {"next door": (0.75, 16), "nearby": (1.5, 50), "in the wider area": (4, 150)}
VISITORS = "its visitors also go to …"
WHEN = {
    "mornings": " on weekday mornings",
    "days": " in working hours",
    "evenings": " on weekday evenings",
    "nights": " on weeknights",
    "weekends": " at weekends",
    "untimed": "",
}
_PRIOR_TRIPS, _NEAREST = 3, 8


class Neighbours:
    def __init__(self, evidence: Evidence) -> None:
        points, size = on_sphere(evidence.regions[["lon", "lat"]].to_numpy()), len(evidence.regions)
        width = np.sqrt(np.median(evidence.regions["km2"][evidence.enough]))
        most = min(size, max(count for _, count in SCALES.values()))
        km, other = KDTree(points).query(points, np.arange(1, most + 1))
        self.points, self.nearest = points, other[:, min(1, most - 1) : 1 + _NEAREST]
        self.near = {}  # each region's own weight is 1
        for name, (widths, count) in SCALES.items():
            weights = np.exp(-0.5 * (km[:, :count] / (widths * width)) ** 2).astype(np.float32)
            rows = np.arange(size + 1) * weights.shape[1]
            self.near[name] = csr_array((weights.ravel(), other[:, :count].ravel(), rows), (size, size))
        self._shares, self._spread = evidence.allocation.shares, evidence.spread[:, None]
        self.has_trips, self.has_people, self._links = bool(evidence.links), "people" in evidence.links, {}
        for kind, links in evidence.links.items():
            links = _without_self(links)
            if kind == "people":
                self._links[VISITORS] = links
            else:
                self._links |= {f"trips{WHEN[kind]} go to …": links, f"trips{WHEN[kind]} come from …": links.T.tocsr()}
        self._neighbours = {f"… {name}": _without_self(self.near[name]) for name in list(SCALES)[:2]}

    def linked_means(self, values: np.ndarray, usual: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """By phrase, in which … stands for the partners, the mean of `values` over them. Few leave it near `usual`."""
        at_sources = self._shares @ np.column_stack([values, np.ones(len(values))])
        for phrase, links in self._links.items():
            sums = self._shares.T @ (links @ at_sources) * self._spread
            yield phrase, (sums[:, :-1] + _PRIOR_TRIPS * usual) / (sums[:, -1:] + _PRIOR_TRIPS)

    def link_counts(self) -> dict[str, np.ndarray]:
        """By phrase, the trips that each region's mean rests on."""
        spread = self._spread[:, 0]
        return {phrase: self._shares.T @ links.sum(axis=1) * spread for phrase, links in self._links.items()}

    def neighbour_means(
        self, values: np.ndarray, has_value: np.ndarray, usual: np.ndarray
    ) -> Iterator[tuple[str, np.ndarray]]:
        for phrase, weights in self._neighbours.items():
            sums = weights @ (np.column_stack([values, np.ones(len(values))]) * has_value[:, None])
            yield phrase, (sums[:, :-1] + 0.1 * usual) / (sums[:, -1:] + 0.1)


def _without_self(weights: csr_array) -> csr_array:
    return weights - diags_array(weights.diagonal())
