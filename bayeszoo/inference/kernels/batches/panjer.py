"""Panjer's recursion for a count in which batches of size j arrive at `scale * rates[j - 1]`.

A mass p(n) has the derivative p(n - j) - p(n) in the rate of size j, and so has the cdf.
"""

import math

import numpy as np

from bayeszoo.inference.kernels.draws import log_normalise
from bayeszoo.inference.kernels.jit import Floats, Ints, inline, kernel

_TINY, _HUGE = 1e-60, 1e60


@inline
def _recur(
    scale: float, rates: Floats, width: int, count: int, summed: bool, q: Floats
) -> tuple[float, float]:
    """Fill `q` up to `count` with p(n) / p(0), of which the last `width + 1` share one unit.

    Returns the log of that unit and, in it, the last of them or, if `summed`, the sum of all.
    """
    q[0], log_unit, total = 1.0, 0.0, 1.0
    for n in range(1, count + 1):
        weighted = 0.0
        for j in range(min(width, n), 0, -1):
            weighted += j * rates[j - 1] * q[n - j]
        q[n] = scale / n * weighted
        total = total + q[n] if summed else q[n]
        if total > _HUGE or 0 < total < _TINY:
            for m in range(max(n - width, 0), n + 1):
                q[m] /= total
            log_unit, total = log_unit + math.log(total), 1.0
    return log_unit, total


@kernel
def log_masses(
    scale: Floats, rates: Floats, widths: Ints, counts: Ints, summed: int
) -> tuple[Floats, Floats, Floats]:
    """Each row's log mass, or log cdf if `summed`, and its derivatives in `scale` and `rates`.

    A row has batches no larger than its entry in `widths`.
    """
    rows = len(counts)
    logs, by_scale, by_rates = np.full(rows, -np.inf), np.zeros(rows), np.zeros((rows, len(rates)))
    q = np.empty(max(int(counts.max()), 0) + 1 if rows else 1)
    for i in range(rows):
        count, width = counts[i], min(widths[i], len(rates))
        if count < 0:
            continue
        log_unit, total = _recur(scale[i], rates, width, count, summed > 0, q)
        logs[i], change = log_unit + math.log(total), 0.0
        for j in range(1, width + 1):
            if j > count:
                change = -1.0
            elif summed:
                change -= q[count - j + 1] / total
            else:
                change = q[count - j] / total - 1
            logs[i] -= scale[i] * rates[j - 1]
            by_scale[i] += rates[j - 1] * change
            by_rates[i, j - 1] = scale[i] * change
    return logs, by_scale, by_rates


@kernel
def some_order(mean: Floats, log_prior: Floats, counts: Ints) -> tuple[float, Floats, Floats]:
    """The joint log mass of counts that share an order k, which is summed out.

    Also its derivatives in `mean` and `log_prior`; the latter are the chances of k = 1, 2, ...
    """
    orders, rows = len(log_prior), len(counts)
    if counts.min() < 0:
        return -np.inf, np.zeros(rows), np.zeros(orders)
    busy, expected = np.flatnonzero(counts), mean.sum()
    q, ones, gains = np.empty(counts.max() + 1), np.ones(orders), np.empty((orders, len(busy)))
    logs = log_prior.copy()
    for k in range(1, orders + 1):
        share, product, log_sum = 2 / (k * (k + 1)), 1.0, 0.0
        for at, i in enumerate(busy):
            count, earlier = counts[i], 0.0
            log_unit, last = _recur(share * mean[i], ones, k, count, False, q)
            for j in range(1, min(k, count) + 1):
                earlier += q[count - j]
            gains[k - 1, at] = share * earlier / last
            log_sum, product = log_sum + log_unit, product * last
            if not _TINY < product < _HUGE:  # one logarithm serves many rows
                log_sum, product = log_sum + math.log(product), 1.0
        logs[k - 1] += log_sum + math.log(product) - k * share * expected
    total = log_normalise(logs)
    chances, loss = np.exp(logs), 0.0
    for k in range(1, orders + 1):
        loss += chances[k - 1] * 2 / (k + 1)
    by_mean = np.full(rows, -loss)
    for k in range(orders):
        for at, i in enumerate(busy):
            by_mean[i] += chances[k] * gains[k, at]
    return total, by_mean, chances
