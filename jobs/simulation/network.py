"""A simulated city's masts, and the list of towers that its operator would deliver."""

from typing import NamedTuple

import numpy as np

from citytide.jobs.simulation.frame import date_of, lon_lat
from citytide.jobs.simulation.options import Simulation
from citytide.udfs.simulation.radio import Network

_FIRST_ID, _RENUMBERED = 10_001, 5_000_000
_SURVEY_ERROR_DEGREES = 5


class Towers(NamedTuple):
    network: Network
    is_renumbered: np.ndarray  # [tower]

    def on_day(self, options: Simulation, day: int) -> dict[str, np.ndarray]:
        xy = self.network.mast_xy.repeat(np.diff(self.network.first_tower), axis=0)
        ids = np.arange(len(xy)) + _FIRST_ID + _RENUMBERED * self.is_renumbered * (day >= options.renumber_day)
        return {"tower": ids.astype(np.int32), **lon_lat(xy)}

    def listed(self, options: Simulation) -> dict[str, np.ndarray]:
        """New ids are listed from the day after they came into use, as lists lag behind networks."""
        before, after = self.on_day(options, -1), self.on_day(options, options.renumber_day)
        row = np.append(np.arange(len(self.is_renumbered)), np.flatnonzero(self.is_renumbered))
        is_new = np.arange(len(row)) >= len(self.is_renumbered)
        columns = {name: np.where(is_new, after[name][row], before[name][row]) for name in before}
        if len(azimuth := np.degrees(self.network.azimuth)):
            error = np.random.default_rng([options.seed, 2]).normal(0, _SURVEY_ERROR_DEGREES, len(azimuth))
            columns["azimuth"] = np.rint(azimuth + error).astype(int)[row] % 360
        if is_new.any():
            columns["valid_from"] = np.where(is_new, date_of(options, options.renumber_day + 1), "")
        return columns

    def faults(self, options: Simulation) -> dict[str, np.ndarray]:
        """Each tower and date without usable records, under the id that the list has for that day."""
        causes = [(day, "outage", self.network.fails) for day in options.outage_days]
        rows = [
            (date_of(options, day), tower, cause)
            for day, cause, is_hit in (*causes, (options.renumber_day, "renumbered", self.is_renumbered))
            for tower in self.on_day(options, day - 1)["tower"][is_hit & (day < options.days)]
        ]
        return dict(zip(("date", "tower", "cause"), np.array(rows, object).reshape(-1, 3).T, strict=True))


def patch(rng: np.random.Generator, mast_xy: np.ndarray, share: float) -> np.ndarray:
    """That share of the masts, round a random one: they share a power line or a controller."""
    rank = np.argsort(np.argsort(np.hypot(*(mast_xy - rng.choice(mast_xy)).T)))
    return rank < round(share * len(mast_xy))
