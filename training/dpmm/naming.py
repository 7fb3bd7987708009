"""The paper's four activity types, told from a cluster's curve. The paper describes them; the numbers are ours."""

import numpy as np

TYPES = BALANCED, RESIDENTIAL, EMPLOYMENT, NIGHT_LIFE = "balanced", "residential", "employment", "night life"
_MORNING, _EVENING, _SMALL_HOURS = range(6, 11), range(19, 23), (23, 0, 1, 2, 3, 4)
_LEAST_TIDE = 0.02  # of a day's trip ends
_WEAK = 1 / 3  # of the city's strong tides; relative, since taxis show far weaker tides than phones


def name_clusters(net: np.ndarray, hours: np.ndarray, members: np.ndarray) -> np.ndarray:
    """`net` is clusters × `hours`: arrivals less departures, as a share of a day's trip ends."""
    morning, evening, small_hours = (
        net[:, np.isin(hours, window)].sum(axis=1) for window in (_MORNING, _EVENING, _SMALL_HOURS)
    )
    night = np.minimum(evening, -small_hours)
    strong = np.quantile(np.repeat(np.abs(morning), members), 0.9)
    least = max(_LEAST_TIDE, _WEAK * strong)
    return np.select(
        [(night >= _LEAST_TIDE) & (2 * night >= np.abs(morning)), morning <= -least, morning >= least],
        [NIGHT_LIFE, RESIDENTIAL, EMPLOYMENT],
        BALANCED,
    )


def can_name(hours: np.ndarray) -> bool:
    """Without the morning, every site would pass for balanced."""
    return bool(np.isin(_MORNING, hours).sum() >= 3)
