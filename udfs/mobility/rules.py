"""The thresholds of the search for stays, as kernels take them."""

from typing import NamedTuple

import numpy as np

from citytide.conf.settings import Stays
from citytide.udfs.jit import inlined
from citytide.udfs.time.timeline import Timeline, seconds_within

_SPARSE_S = 2400
_SECONDS_FOR_A_KM = 780


class Rules(NamedTuple):
    radius2: float  # squared metres, like the next
    ping_pong2: float
    min_s: int
    max_m_per_s: float
    max_gap_s: int
    max_night_gap_s: int
    max_per_day: int


def rules_from(stays: Stays) -> Rules:
    return Rules(
        float(stays.radius_m) ** 2,
        float(max(stays.ping_pong_m, stays.radius_m)) ** 2,
        round(stays.min_minutes * 60),
        stays.max_speed_kmh / 3.6,
        round(stays.max_gap_hours * 3600),
        round(stays.max_night_gap_hours * 3600),
        stays.max_records_per_day,
    )


@inlined
def usual_silence(interval_s: int, rules: Rules) -> int:
    """The longest that says nothing, for a phone that is heard this often."""
    return rules.max_gap_s * max(interval_s, _SPARSE_S) // _SPARSE_S


@inlined
def is_cut(heard: int, heard_again: int, max_gap_s: int, rules: Rules, timeline: Timeline) -> bool:
    """Whether a silence is too long to bridge."""
    silence = heard_again - heard
    return silence > max_gap_s and not (
        silence <= rules.max_night_gap_s
        and 2 * seconds_within(timeline.home_before, timeline.origin, heard, heard_again) >= silence
    )


@inlined
def default_travel_s(metres: float) -> float:
    """From door to door, where nothing better is known. Longer journeys are made by faster means."""
    return _SECONDS_FOR_A_KM * np.sqrt(metres / 1000)
