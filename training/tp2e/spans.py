"""Algorithm 2 of TP2E: neighbouring hours merge into spans while their distributions are alike."""

import numpy as np

from citytide.udfs.jit import inlined, kernel


@inlined
def _entropy(a: np.ndarray, b: np.ndarray) -> float:
    """In bits, of the mean of two distributions."""
    total = 0.0
    for i in range(len(a)):
        share = np.float32(0.5) * (a[i] + b[i])
        if share > 0:
            total -= share * np.log2(share)
    return total


@kernel
def merge_hours(
    codes: np.ndarray, visits: np.ndarray, allowed: np.ndarray, threshold: float, noise: float, starts: np.ndarray
) -> None:
    """Mark in `starts` (day × hour) where spans begin, and give every hour of `codes` its span's mean.

    `codes` is day × hour × unit, each hour a distribution. Two spans may merge if no span is `allowed` to begin between
    them, or their Jensen-Shannon divergence is at most threshold + noise × (1/n₁ + 1/n₂), for n visits. Of those, the
    pair whose merging loses least goes first, so that quiet hours follow busy ones. Means are weighted by visits.
    """
    hours, units = codes.shape[1:]
    weight, entropy, cost = np.empty(hours), np.empty(hours), np.empty(hours)
    before = np.empty(hours, np.int64)
    for day in range(len(codes)):
        code, start = codes[day], starts[day]
        for hour in range(hours):
            weight[hour], entropy[hour] = visits[day, hour] + 1e-6, _entropy(code[hour], code[hour])
            start[hour], cost[hour] = True, -1.0
        while True:
            best, least, left = 0, np.inf, 0
            for right in range(1, hours):
                if start[right]:
                    if cost[right] < 0:
                        divergence = max(0.0, _entropy(code[left], code[right]) - (entropy[left] + entropy[right]) / 2)
                        chance = 1 / weight[left] + 1 / weight[right]
                        alike = divergence <= threshold + noise * chance or not allowed[day, right]
                        cost[right] = divergence / chance if alike else np.inf
                    if cost[right] < least:
                        best, least = right, cost[right]
                    before[right], left = left, right
            if best == 0:
                break
            left = before[best]
            weight[left] += weight[best]
            for unit in range(units):
                code[left, unit] += (code[best, unit] - code[left, unit]) * weight[best] / weight[left]
            start[best], cost[left], entropy[left] = False, -1.0, _entropy(code[left], code[left])
            for right in range(best + 1, hours):
                if start[right]:
                    cost[right] = -1.0
                    break
        for hour in range(1, hours):
            if not start[hour]:
                for unit in range(units):
                    code[hour, unit] = code[hour - 1, unit]
