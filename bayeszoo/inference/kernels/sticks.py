"""Weights built from Beta sticks: `w[k] = v[k] prod(1 - v[:k])`, the last taking what is left.

This covers the truncated Dirichlet and Pitman-Yor processes and the Dirichlet distribution.
"""

import math
from typing import NamedTuple

from numpy.random import Generator

from bayeszoo.inference.kernels.draws import accept, log_beta, slice_sample
from bayeszoo.inference.kernels.jit import Floats, Ints, inline, routine
from bayeszoo.inference.kernels.laws import FIXED, log_law
from bayeszoo.inference.kernels.special import log_add

ALPHA, DISCOUNT = 0, 1


class StickPrior(NamedTuple):
    """`v[k] ~ Beta(a[k], b[k])`."""

    a: Floats
    b: Floats
    laws: Floats  # of alpha and the discount; FIXED unless the kernel samples them
    pitman_yor: bool  # a = 1 - discount and b[k] = alpha + (k + 1) discount
    free: bool  # the kernel samples the weights


@routine
def set_process(prior: StickPrior, process: Floats) -> None:
    """Give the sticks the shapes that `process = (alpha, discount)` implies."""
    if prior.pitman_yor:
        for k in range(len(prior.a)):
            prior.a[k] = 1 - process[DISCOUNT]
            prior.b[k] = process[ALPHA] + (k + 1) * process[DISCOUNT]


@inline
def reach(counts: Ints) -> int:
    """One past the last occupied slot."""
    stop = len(counts)
    while stop > 0 and counts[stop - 1] == 0:
        stop -= 1
    return stop


@inline
def total(counts: Ints) -> int:
    """`counts.sum()`."""
    rows = 0
    for count in counts:
        rows += count
    return rows


@routine
def log_beta_function(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


@routine
def _log_pitman_yor_labels(alpha: float, discount: float, counts: Ints) -> float:
    """`log_label_prior`, whose product of beta functions telescopes under this prior."""
    sticks, beyond = min(reach(counts), len(counts) - 1), total(counts)
    value = math.lgamma(alpha) - math.lgamma(alpha + beyond)
    product, empty = 1.0, math.lgamma(1 - discount)
    for k in range(sticks):
        b = alpha + k * discount
        product *= b / (b + beyond)
        if product < 1e-100:
            value, product = value + math.log(product), 1.0
        if counts[k]:
            value += math.lgamma(1 - discount + counts[k]) - empty
        beyond -= counts[k]
    if beyond:
        b = alpha + sticks * discount
        value += math.lgamma(b + beyond) - math.lgamma(b)
    return value + math.log(product)


@routine
def log_label_prior(prior: StickPrior, process: Floats, counts: Ints) -> float:
    """Log probability of one labelling with these counts, the sticks integrated out."""
    if prior.pitman_yor:
        return _log_pitman_yor_labels(process[ALPHA], process[DISCOUNT], counts)
    value, beyond = 0.0, total(counts)
    for k in range(min(reach(counts), len(prior.a))):
        beyond -= counts[k]
        value += log_beta_function(prior.a[k] + counts[k], prior.b[k] + beyond)
        value -= log_beta_function(prior.a[k], prior.b[k])
    return value


@routine
def log_swap_ratio(prior: StickPrior, k: int, first: int, second: int, beyond: int) -> float:
    """Change in `log_label_prior` when slots `k` and `k + 1` exchange their counts."""
    a, b = prior.a, prior.b
    if prior.pitman_yor and k + 1 < len(a):
        return math.log((b[k] + second + beyond) / (b[k] + first + beyond))
    value = log_beta_function(a[k] + second, b[k] + first + beyond)
    value -= log_beta_function(a[k] + first, b[k] + second + beyond)
    if k + 1 < len(a):
        value += log_beta_function(a[k + 1] + first, b[k + 1] + beyond)
        value -= log_beta_function(a[k + 1] + second, b[k + 1] + beyond)
    return value


@routine
def swap_counts(rng: Generator, prior: StickPrior, counts: Ints, order: Ints) -> None:
    """Offer adjacent slots a swap, down the slots and back; `order` follows the counts."""
    last, beyond = len(order) - 1, total(counts)
    for visit in range(2 * last):
        k = visit if visit < last else 2 * last - 1 - visit
        first, second = counts[k], counts[k + 1]
        if visit == 0:
            beyond -= first + second
        elif visit < last:
            beyond -= second
        elif visit > last:
            beyond += counts[k + 2]
        # The idle tenth keeps a symmetric prior from cycling through the same swaps for ever.
        offered = first != second and rng.random() < 0.9
        if offered and accept(rng, log_swap_ratio(prior, k, first, second, beyond)):
            counts[k], counts[k + 1] = second, first
            order[k], order[k + 1] = order[k + 1], order[k]


@inline
def _proposed(process: Floats, which: int, log_x: float) -> tuple[float, float]:
    x = math.exp(log_x)
    return (x, process[DISCOUNT]) if which == ALPHA else (process[ALPHA], x)


@routine
def _given_counts(log_x: float, context: tuple[Floats, Floats, int, Ints]) -> float:
    law, process, which, counts = context
    alpha, discount = _proposed(process, which, log_x)
    if discount >= 1:
        return -math.inf
    return log_law(law, log_x) + _log_pitman_yor_labels(alpha, discount, counts)


@routine
def update_process(rng: Generator, prior: StickPrior, process: Floats, counts: Ints) -> None:
    """Update alpha and the discount with the sticks, which would pin them, integrated out."""
    for which in range(2):
        if prior.laws[which, 0] != FIXED:
            context = (prior.laws[which], process, which, counts)
            start = math.log(process[which])
            process[which] = math.exp(slice_sample(rng, _given_counts, start, context))
            set_process(prior, process)


@routine
def _given_sticks(log_x: float, context: tuple[Floats, Floats, int, Floats, Floats]) -> float:
    law, process, which, log_weights, log_tails = context
    alpha, discount = _proposed(process, which, log_x)
    if discount >= 1:
        return -math.inf
    sticks = len(log_weights)
    b = alpha + sticks * discount
    value = math.lgamma(alpha) - math.lgamma(b) - sticks * math.lgamma(1 - discount)
    for k in range(sticks):
        value += math.log(alpha + k * discount) - discount * log_weights[k]
    return log_law(law, log_x) + value + b * log_tails[sticks]


@routine
def update_process_given_sticks(
    rng: Generator, prior: StickPrior, process: Floats, log_weights: Floats, log_tails: Floats
) -> None:
    """One reversible update of alpha or the discount, given only the leading `log_weights`."""
    which = int(prior.laws[DISCOUNT, 0] != FIXED and rng.random() < 0.5)
    if prior.laws[which, 0] != FIXED:
        context = (prior.laws[which], process, which, log_weights, log_tails)
        start = math.log(process[which])
        process[which] = math.exp(slice_sample(rng, _given_sticks, start, context))
        set_process(prior, process)


@routine
def break_sticks(
    rng: Generator, prior: StickPrior, counts: Ints, first: int, log_left: float, out: Floats
) -> None:
    """Draw the log weights from slot `first` on given `counts`; they share `exp(log_left)`."""
    beyond = total(counts[first:])
    for k in range(first, len(prior.a)):
        beyond -= counts[k]
        taken, left = log_beta(rng, prior.a[k] + counts[k], prior.b[k] + beyond)
        out[k] = log_left + taken
        log_left += left
    out[len(prior.a)] = log_left


@routine
def sum_tails(log_weights: Floats, first: int, last: int, log_tails: Floats) -> None:
    """Set `log_tails[k] = log(sum(w[k:]))` for `first <= k <= last`; later ones must be set."""
    for k in range(last, first - 1, -1):
        final = k == len(log_weights) - 1
        log_tails[k] = log_weights[k] if final else log_add(log_weights[k], log_tails[k + 1])


@routine
def log_weight_prior(
    prior: StickPrior, log_weights: Floats, log_tails: Floats, first: int, last: int
) -> float:
    """The terms of the weights' log density that a trade within `first..last` can change.

    The density is with respect to `prod(dw / w)`, in which even the smallest weight is harmless.
    """
    a, b = prior.a, prior.b
    value = 0.0
    for k in range(first, last + 1):
        if k == len(a):
            value += b[k - 1] * log_weights[k]
        else:
            value += a[k] * log_weights[k]
            if k > first:
                value += (b[k - 1] - a[k] - b[k]) * log_tails[k]
    return value
