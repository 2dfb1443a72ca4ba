"""Copula densities at pairs of normal scores, with their derivatives.

The `link` is atanh(rho), or log(theta - 1) for Gumbel's. The `shape` is the t's degrees of freedom,
or the share of the mixture that has its dependence in the upper tail.
"""

import math

import numpy as np

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.copula import tails
from bayeszoo.inference.kernels.jit import Floats, inline, kernel, routine

NORMAL, STUDENT, GUMBEL = range(3)

DENSITY, BY_FIRST, BY_SECOND, BY_LINK, BY_SHAPE = range(5)
"""The rows of a result."""


@inline
def _ellipse(x: float, y: float, link: float) -> tuple[float, float, float, float, float, float]:
    """-log(1 - rho^2) / 2 and rho; the quadratic form, and its derivatives in x, y and the link."""
    odds = special.exp(2 * abs(link))
    sign, inverse = math.copysign(1.0, link), 1 / odds
    along, across = x + sign * y, x - sign * y
    wide, narrow = along * (1 + inverse) / 2, across * (1 + odds) / 2
    return (
        abs(link) + special.log((1 + inverse) / 2),
        sign * (1 - inverse) / (1 + inverse),
        (along * wide + across * narrow) / 2,
        wide + narrow,
        sign * (wide - narrow),
        sign * (across * across * odds - along * along * inverse) / 2,
    )


@routine
def _normal(first: Floats, second: Floats, link: Floats, out: Floats) -> None:
    density, by_first, by_second, by_link = out[0], out[1], out[2], out[3]
    for t in range(len(link)):
        x, y = first[t], second[t]
        height, rho, form, by_x, by_y, turn = _ellipse(x, y, link[t])
        density[t] = height + (x * x + y * y - form) / 2
        by_first[t], by_second[t], by_link[t] = x - by_x / 2, y - by_y / 2, rho - turn / 2


@routine
def _student_constant(df: float) -> float:
    return 2 * tails.log_beta(df) + math.log(df / (2 * math.pi))


@routine
def _student(df: float, one: Floats, other: Floats, link: Floats, out: Floats) -> None:
    """`one` and `other` are as `to_roots` leaves them."""
    constant, step = _student_constant(df), df * tails.NUDGE
    by_df = (_student_constant(df + step) - _student_constant(df - step)) / (2 * step)
    for t in range(len(link)):
        r, s = one[0, t], other[0, t]
        (x, x_by_r), (y, y_by_s) = tails.value_of(r), tails.value_of(s)
        height, rho, form, by_x, by_y, turn = _ellipse(x, y, link[t])
        log_form, pull, squares = special.log1p(form), (df + 2) / (2 + 2 * form), r * r + s * s
        by_first = ((df + 1) * r - pull * by_x * x_by_r) / one[2, t]
        by_second = ((df + 1) * s - pull * by_y * y_by_s) / other[2, t]
        density = constant + height + ((df + 1) * squares - (df + 2) * log_form) / 2
        # Past 1e65 a t value is not computed; its score is over 24.
        out[DENSITY, t] = density if max(r * r, s * s) < special.EXP_LIMIT else -math.inf
        out[BY_FIRST, t], out[BY_SECOND, t] = by_first, by_second
        out[BY_LINK, t] = rho - pull * turn
        own = by_df + (squares - log_form) / 2
        out[BY_SHAPE, t] = own - by_first * one[3, t] - by_second * other[3, t]


@routine
def _log_logs(scores: Floats, sign: float, out: Floats, slope: Floats) -> None:
    """log(-log u) for u = Phi(sign score), and its derivative in the score."""
    for t in range(len(scores)):
        score = sign * scores[t]
        ratio = special.mills_ratio(abs(score))
        log_tail = special.log(ratio) - score * score / 2 - tails.LOG_ROOT_TAU
        tail = special.exp(max(log_tail, -100.0))
        factor = -special.log1p(-tail) / tail if score > 0 else -log_tail
        out[t] = special.log(factor) + (log_tail if score > 0 else 0.0)
        slope[t] = -sign / (ratio * factor * (1 - tail if score > 0 else 1.0))


@routine
def _gumbel(first: Floats, second: Floats, link: Floats, sign: float, out: Floats) -> None:
    """Gumbel's copula, or with a `sign` of -1 its mirror image. `out` has four more rows."""
    density, by_first, by_second, by_link = out[0], out[1], out[2], out[3]
    log_x, x_slope, log_y, y_slope = out[4], out[5], out[6], out[7]
    _log_logs(first, sign, log_x, x_slope)
    _log_logs(second, sign, log_y, y_slope)
    for t in range(len(link)):
        a, b, excess = log_x[t], log_y[t], special.exp(link[t])
        theta, gap, x, y = 1 + excess, abs(a - b), special.exp(a), special.exp(b)
        lesser = special.exp(-theta * gap)
        lift, share = special.log1p(lesser) / theta, lesser / (1 + lesser)
        log_norm = max(a, b) + lift
        norm, apart = special.exp(log_norm), gap + 2 * lift
        density[t] = x + y - norm - excess * apart - log_norm + special.log(norm + excess)
        by_norm = norm / (norm + excess) - norm - 1 - 2 * excess
        by_first[t] = x + excess + by_norm * (share if a < b else 1 - share)
        by_second[t] = y + excess + by_norm * (1 - share if a < b else share)
        by_link[t] = excess * (1 / (norm + excess) - apart - by_norm * (share * gap + lift) / theta)
    for t in range(len(link)):
        by_first[t] *= x_slope[t]
        by_second[t] *= y_slope[t]


@routine
def _mix(share: float, upper: Floats, lower: Floats, out: Floats) -> None:
    for t in range(out.shape[1]):
        top = max(upper[0, t], lower[0, t])
        up, down = special.exp(upper[0, t] - top), special.exp(lower[0, t] - top)
        total = share * up + (1 - share) * down
        out[DENSITY, t], out[BY_SHAPE, t] = top + special.log(total), (up - down) / total
        upper[4, t] = share * up / total
    for row in range(BY_FIRST, BY_SHAPE):
        for t in range(out.shape[1]):
            out[row, t] = lower[row, t] + upper[4, t] * (upper[row, t] - lower[row, t])


@kernel
def log_copula(family: int, shape: float, first: Floats, second: Floats, link: Floats) -> Floats:
    """By pair: the log density, and its derivatives."""
    out = np.zeros((5, len(link)))
    if family == NORMAL:
        _normal(first, second, link, out)
    elif family == STUDENT:
        table, work = np.empty((3, tails.TERMS)), np.empty((2, 4, len(link)))
        tails.tabulate(shape, table)
        tails.to_roots(shape, table, first, work[0])
        tails.to_roots(shape, table, second, work[1])
        _student(shape, work[0], work[1], link, out)
    else:
        work = np.empty((2, 8, len(link)))
        _gumbel(first, second, link, 1.0, work[0])
        _gumbel(first, second, link, -1.0, work[1])
        _mix(shape, work[0], work[1], out)
    return out
