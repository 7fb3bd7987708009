"""The paper's four activity types, told from a cluster's curve. The paper describes them; the numbers are ours."""

from collections.abc import Sequence

import numpy as np

TYPES = BALANCED, RESIDENTIAL, EMPLOYMENT, NIGHT_LIFE = "balanced", "residential", "employment", "night life"
_MORNING = range(6, 12)
_NIGHT = (18, 19, 20, 21, 22, 23, 0, 1, 2, 3, 4)
_TURNS = (3, 4, 5, 6)  # a night out turns from arriving to leaving between 21:00 and midnight
_LEAST_TIDE, _CLEAR_TIDE = 0.02, 0.05  # of a day's trip ends
_WEAK = 1 / 3  # of the city's strong tides; relative, since taxis show far weaker tides than phones


def name_clusters(net: np.ndarray, hours: np.ndarray, members: np.ndarray) -> np.ndarray:
    """`net` is clusters × `hours`: arrivals less departures, as a share of a day's trip ends."""

    def inflow(window: Sequence[int]) -> np.ndarray:
        return net[:, np.isin(hours, window)].sum(axis=1)

    morning = inflow(_MORNING)
    night = np.max([np.minimum(inflow(_NIGHT[:turn]), -inflow(_NIGHT[turn:])) for turn in _TURNS], axis=0)
    strong = np.quantile(np.repeat(np.abs(morning), members), 0.9)
    least = np.clip(_WEAK * strong, _LEAST_TIDE, _CLEAR_TIDE)
    return np.select(
        [(night >= _LEAST_TIDE) & (2 * night >= np.abs(morning)), morning <= -least, morning >= least],
        [NIGHT_LIFE, RESIDENTIAL, EMPLOYMENT],
        BALANCED,
    )


def can_name(hours: np.ndarray) -> bool:
    """Without the morning, every site would pass for balanced."""
    return bool(np.isin(_MORNING, hours).sum() >= 3)
