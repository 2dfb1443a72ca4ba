"""The pull of a heard opinion: the share of the gap to it that a listener closes.

A listener has a `logit` and a `log_width`, and all share a `shape`. Under the Bayesian rules these
are of p, of the first uncertainty, and the speaker's uncertainty over the listener's. Under the
rivals they are of the weight, of the radius, and the softness of its edge.
"""

import math

import numpy as np

from bayeszoo.inference.kernels.jit import Floats, Ints, inline, kernel
from bayeszoo.inference.kernels.special import exp

MEANS, VARIANCES, DEGROOT, BOUNDED = range(4)

_LEAST = 1e-24  # of a variance, over the span squared; agreement would halve it without end


@inline
def first_state(rule: int, log_width: float) -> float:
    """A variance, or a radius."""
    return exp(2 * log_width if rule <= VARIANCES else log_width)


@inline
def _weigh(
    logit: float, variance: float, ratio: float, gap: float, stated: float, span: float
) -> tuple[float, float, float]:
    """The chance that the speaker knows something, the gain if so, and 1 / the gap's variance."""
    precision = 1 / (variance + ratio * ratio * (stated * stated if stated > 0 else variance))
    odds = exp(logit - gap * gap * precision / 2) * span * math.sqrt(precision / (2 * math.pi))
    return odds / (1 + odds), variance * precision, precision


@inline
def _updated(variance: float, w: float, gain: float, gap: float, span: float) -> float:
    return variance * (1 - w * gain) + w * (1 - w) * (gain * gap) ** 2 + _LEAST * span * span


@inline
def bayesian(
    rule: int, logit: float, variance: float, ratio: float, gap: float, stated: float, span: float
) -> tuple[float, float]:
    """The pull and the next variance. `stated` is the speaker's own sd, or 0 if it is not known."""
    w, gain, _ = _weigh(logit, variance, ratio, gap, stated, span)
    later = _updated(variance, w, gain, gap, span)
    return w * gain, later if rule == VARIANCES else variance


@inline
def rival(rule: int, logit: float, radius: float, softness: float, gap: float) -> float:
    """A constant pull, or one that fades beyond the radius."""
    beyond = exp((abs(gap) - radius) / softness)
    return 1 / ((1 + exp(-logit)) * (1 + (beyond if rule == BOUNDED else 0.0)))


@inline
def respond(
    rule: int, logit: float, state: float, shape: float, gap: float, stated: float, span: float
) -> tuple[float, float]:
    """The pull and the next state, under any rule."""
    if rule <= VARIANCES:
        return bayesian(rule, logit, state, shape, gap, stated, span)
    return rival(rule, logit, state, shape, gap), state


@kernel
def bayesian_pulls(
    logit: Floats,
    log_width: Floats,
    ratio: float,
    gap: Floats,
    stated: Floats,
    who: Ints,
    fresh: Ints,
    span: float,
    rule: int,
) -> tuple[Floats, Floats, Floats, Floats]:
    """Each row's pull, and its derivatives in its listener's two terms and in `ratio`.

    A conversation's rows are adjacent and in order, and its first is `fresh`.
    """
    pulls, slopes = np.empty(len(gap)), np.empty((3, len(gap)))
    variance, by = 1.0, np.zeros(3)
    for i in range(len(gap)):
        if fresh[i]:
            variance = first_state(rule, log_width[who[i]])
            by[0], by[1], by[2] = 0.0, 2 * variance, 0.0
        w, gain, precision = _weigh(logit[who[i]], variance, ratio, gap[i], stated[i], span)
        pulls[i], square, doubt = w * gain, gap[i] ** 2, w * (1 - w)
        spoken, follows = (stated[i] ** 2, 0.0) if stated[i] > 0 else (variance, ratio * ratio)
        for k in range(3):
            by_total = by[k] * (1 + follows) + (2 * ratio * spoken if k == 2 else 0.0)
            by_w = doubt * ((k == 0) + by_total * (square * precision - 1) * precision / 2)
            by_gain = (by[k] - gain * by_total) * precision
            slopes[k, i] = by_w * gain + w * by_gain
            if rule == VARIANCES:
                surprise = square * gain * ((1 - 2 * w) * by_w * gain + 2 * doubt * by_gain)
                by[k] = by[k] * (1 - pulls[i]) - variance * slopes[k, i] + surprise
        if rule == VARIANCES:
            variance = _updated(variance, w, gain, gap[i], span)
    return pulls, slopes[0].copy(), slopes[1].copy(), slopes[2].copy()


@kernel
def courses(
    logit: Floats,
    log_width: Floats,
    shape: Floats,
    gap: Floats,
    stated: Floats,
    who: Ints,
    fresh: Ints,
    span: float,
    rule: int,
) -> Floats:
    """By (2, draw, row), the pull and the state before it. The terms are by (draw, listener)."""
    found = np.empty((2, len(shape), len(gap)))
    for d in range(len(shape)):
        state = 1.0
        for i in range(len(gap)):
            if fresh[i]:
                state = first_state(rule, log_width[d, who[i]])
            found[1, d, i] = state
            pull, state = respond(rule, logit[d, who[i]], state, shape[d], gap[i], stated[i], span)
            found[0, d, i] = pull
    return found
