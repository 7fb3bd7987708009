"""The model that is logged: the learnt clusters, to which other sites are assigned. All of it is ours."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import gammaln, softmax

from citytide.conf.errors import CitytideError
from citytide.conf.methods.dpmm import Dpmm
from citytide.conf.tables.records import FLOW_CHANNELS
from citytide.storage.privacy.suppression import pooled
from citytide.storage.results import UNKNOWN
from citytide.training.dpmm.curves import Curves
from citytide.training.dpmm.model import Fit, sample_of, weighted_means
from citytide.training.dpmm.multiplier import as_counts, fit_totals
from citytide.training.outcome import LABELS, Signature


@dataclass(frozen=True)
class Clusters:
    settings: Dpmm
    alpha: float
    beta: float
    hours: np.ndarray
    unit: np.ndarray  # by hour: the training city's scale
    numbers: np.ndarray  # this and the rest by cluster
    names: np.ndarray
    sites: np.ndarray
    scaled: np.ndarray  # clusters × hours

    signature = Signature(
        {"region": "string", "hour": "long"} | {f"{name}?": "double" for name in (*FLOW_CHANNELS, "weight", "present")},
        LABELS,
    )

    @classmethod
    def of(cls, found: Fit, curves: Curves, runs: np.ndarray, city_runs: np.ndarray, settings: Dpmm) -> Clusters | None:
        """A model is published, so its curves are rounded, and pooled in `runs` of hours: each cluster's, and all's."""
        if not (shown := (runs >= 0).any(axis=1)).any():
            return None
        scaled = pooled(weighted_means(curves.scaled, curves.events, found.cluster), runs)[shown]
        scaled, unit = np.nan_to_num(scaled, nan=0.5).round(2).clip(0.01), pooled(curves.unit, city_runs)
        unit = np.nan_to_num(unit, nan=curves.unit.mean()).round(4)
        kept = (np.flatnonzero(shown), found.names[shown], np.bincount(found.cluster)[shown])
        priors = found.chosen.alpha, found.chosen.beta
        return cls(settings, *priors, curves.hours, unit, *kept, scaled)

    def __call__(self, rows: pd.DataFrame) -> pd.DataFrame:
        """`label` and `confidence` for whole days of `flows` or `people_present`. A region's rows are summed."""
        site, regions = pd.factorize(rows["region"])
        sums = {name: np.zeros((len(regions), 24)) for name in (["present"] if "present" in rows else FLOW_CHANNELS)}
        for column, total in sums.items():
            np.add.at(total, (site, rows["hour"].to_numpy()), (rows[column] * rows.get("weight", 1)).to_numpy())
        curves = self.on_own_scale(Curves.from_sums(sums, np.ones(24)))
        active = np.flatnonzero((curves.arrivals + curves.departures).any(axis=1))
        labels = self.assign(curves.of(active), 0)[["label", "confidence"]].set_index(active)
        return labels.reindex(site).fillna({"label": UNKNOWN}).set_index(rows.index)

    def on_own_scale(self, curves: Curves) -> Curves:
        if len(lacking := np.setdiff1d(self.hours, curves.hours)):
            raise CitytideError(
                f"Its curves span {len(self.hours)} hours of the day, and these flows never cover the hours "
                f"{', '.join(map(str, lacking))}. Add days, or train on flows with the same hours."
            )
        kept = np.isin(curves.hours, self.hours)
        own = curves.arrivals[:, kept], curves.departures[:, kept], self.hours, curves.days[kept]
        return Curves(*own, self.unit, curves.weekdays)

    def assign(self, curves: Curves, seed: int) -> pd.DataFrame:
        """By site: `label`, `cluster` and `confidence`.

        A curve's counts follow the scatter of these sites round the clusters, since other data has other noise.
        """
        log_shapes = np.log(self.scaled / self.scaled.sum(axis=1, keepdims=True)).T
        if self.settings.multiplier:
            totals = self.settings.multiplier * curves.scaled.sum(axis=1)
        else:
            sample = sample_of(len(curves.scaled), seed)
            nearest = (curves.scaled[sample] @ log_shapes).argmax(axis=1)
            totals = fit_totals(curves.scaled, curves.noise, sample, nearest) if len(sample) else np.empty(0)
        counts, prior = as_counts(curves.scaled, totals), self.beta * len(self.hours)
        learnt = np.log(self.sites) + counts @ log_shapes
        # As in the sampler, a site unlike every cluster would open a new one, which lowers its confidence.
        fresh = np.log(self.alpha) + gammaln(prior) - gammaln(prior + counts.sum(axis=1))
        fresh += (gammaln(counts + self.beta) - gammaln(self.beta)).sum(axis=1)
        chances = softmax(np.column_stack([learnt, fresh]), axis=1)[:, :-1] if len(counts) else learnt
        best = learnt.argmax(axis=1)
        confidence = (chances * (self.names == self.names[best, None])).sum(axis=1).clip(0, 1)
        return pd.DataFrame({"label": self.names[best], "cluster": self.numbers[best], "confidence": confidence})
