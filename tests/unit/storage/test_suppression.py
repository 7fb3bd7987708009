"""Which hours of a curve are shown."""

import numpy as np

from citytide.storage.privacy.suppression import backed_hours


def test_a_backed_hour_stands_alone_and_quiet_ones_are_pooled_or_withheld():
    people = np.zeros(24)
    people[[5, 8, 10, 12, 20]] = 1, 40, 10, 5, 14
    before = np.append(0, people.cumsum())
    until = (before[None, :] - before[:24, None] < 15).sum(axis=1)
    assert backed_hours(until[None])[0].tolist() == [-1] * 8 + [8] + [9] * 4 + [-1] * 11
