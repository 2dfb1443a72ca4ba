"""The rows' factors: each one's label and, given that, its missing and rounded cells."""

import math

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.jit import Floats, kernel, routine, simd
from bayeszoo.inference.kernels.linalg import cholesky, dot, extent
from bayeszoo.inference.kernels.mixture.density import Points, list_seen, tabulate

_LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)


@simd
def _add_rows(values: Floats, start: int, shares: Floats, scaled: Floats, out: Floats) -> None:
    """Add to one block's moments those of the (width, row) `values` from `start` on."""
    width, size = len(values), len(shares)
    for i in range(width):
        x, total = values[i, start : start + size], 0.0
        for r in range(size):
            scaled[r] = shares[r] * x[r]
            total += scaled[r]
        out[width, i] += total
        for j in range(i + 1):
            out[i, j] += dot(scaled[:size], values[j, start : start + size])


@simd
def _truncate(z: Floats, half_width: float, shares: Floats) -> float:
    """Replace intervals' centres by a unit normal's means within them; sum up its variances."""
    total = 0.0
    for r in range(len(shares)):
        low, high = z[r] - half_width, z[r] + half_width
        log_mass = special.log_normal_interval(z[r], half_width) + _LOG_ROOT_2PI
        at_low = special.exp(-0.5 * low * low - log_mass)
        at_high = special.exp(-0.5 * high * high - log_mass)
        z[r] = min(max(at_low - at_high, low), high)
        total += shares[r] * min(max(1 + low * at_low - high * at_high - z[r] * z[r], 0.0), 1.0)
    return total


@routine
def _complete(
    points: Points,
    start: int,
    block: int,
    mean: Floats,
    cov: Floats,
    shares: Floats,
    work: Floats,
    out: Floats,
) -> None:
    """Set `work[0]` to the rows' expected values, and add their covariances to the moments `out`.

    In the order exact, rounded, missing, the whitened cells are independent: known, a truncated
    normal and normal. So there may be one rounded cell at most.
    """
    width, size, order, factor = len(mean), len(shares), points.seen, points.factor
    seen = listed = list_seen(points, block, start)
    for i in range(width):
        if math.isnan(points.values[block, i, start]):
            order[listed] = i
            listed += 1
    for i in range(width):
        for j in range(i + 1):
            factor[i, j] = cov[order[i], order[j]]
    cholesky(factor, width)
    for i in range(width):
        filled, z, unknown = work[0, order[i]], work[1, i], 0.0
        for r in range(size):
            filled[r] = mean[order[i]]
        for j in range(min(i, seen)):
            earlier, slope = work[1, j], factor[i, j]
            for r in range(size):
                filled[r] += slope * earlier[r]
        if i < seen:
            x, sd = points.values[block, order[i], start : start + size], factor[i, i]
            for r in range(size):
                z[r] = (x[r] - filled[r]) / sd
            step = points.resolution[block, order[i]]
            unknown = _truncate(z, 0.5 * step / sd, shares) if step > 0 else 0.0
            for r in range(size):
                filled[r] += sd * z[r]
        else:
            for r in range(size):
                unknown += shares[r]
        for j in range(i, width if unknown else i):
            for k in range(i, j + 1):
                later, first = max(order[j], order[k]), min(order[j], order[k])
                out[later, first] += unknown * factor[j, i] * factor[k, i]


@simd
def _normalise(points: Points, start: int, size: int, log_totals: Floats) -> float:
    """Turn `points.total` into what scales the table to shares of the rows' weights."""
    weight, logs, value = points.weight[start : start + size], log_totals[start:], 0.0
    for r in range(size):
        logs[r] = points.top[r] + special.log(points.total[r])
        value += weight[r] * logs[r]
        points.total[r] = weight[r] / points.total[r]
    return value


@simd
def _rescale(shares: Floats, scales: Floats) -> float:
    total = 0.0
    for r in range(len(shares)):
        shares[r] *= scales[r]
        total += shares[r]
    return total


@kernel
def update_rows(
    points: Points,
    offsets: Floats,
    mean: Floats,
    cov: Floats,
    work: Floats,
    log_totals: Floats,
    moments: Floats,
) -> float:
    """Share the points out in proportion to `exp(offsets) Normal(mean, cov)`; add up `moments`.

    Sets each point's log normaliser, and returns their weighted sum. `work` is (2, width, CHUNK).
    """
    blocks, width = extent(points.layout)
    value = 0.0
    for chunk in range(len(points.starts) - 1):
        start, size = points.starts[chunk], tabulate(points, chunk, offsets, mean, cov)
        value += _normalise(points, start, size, log_totals)
        for k in range(len(mean)):
            shares = points.table[k, :size]
            count = _rescale(shares, points.total)
            for block in range(blocks if count else 0):
                out, seen = moments[k, block], list_seen(points, block, start)
                out[width, width] += count
                values, first = points.values[block], start
                if seen < width or points.resolution[block, points.seen[seen - 1]] > 0:
                    own_mean, own_cov = mean[k, block], cov[k, block]
                    _complete(points, start, block, own_mean, own_cov, shares, work, out)
                    values, first = work[0], 0
                _add_rows(values, first, shares, points.z, out)
    return value
