"""The stable-beta process on the logit scale: its intensity, its tail, and its parameters' moves.

All K atoms together pin alpha, c and sigma far more tightly than z does. So these move given the
`head` alone, the atoms that z can tell something about, and the others are then drawn afresh.
"""

import math
from typing import NamedTuple

from numpy.random import Generator

from bayeszoo.inference.kernels.draws import accept, shuffle, slice_sample
from bayeszoo.inference.kernels.jit import Floats, Ints, routine
from bayeszoo.inference.kernels.laws import FIXED, log_powered
from bayeszoo.inference.kernels.special import log_add

ALPHA, C, SIGMA, LEVEL = range(4)


class Process(NamedTuple):
    """Atoms fall at the rate `exp(log_scale - sigma logit) / (1 + exp(logit))^c`."""

    log_scale: float
    c: float
    sigma: float


@routine
def process_of(alpha: float, c: float, sigma: float) -> Process:
    """The process with these parameters."""
    log_beta = math.lgamma(1 - sigma) + math.lgamma(c + sigma) - math.lgamma(1 + c)
    return Process(math.log(alpha) - log_beta, c, sigma)


@routine
def log_intensity(process: Process, logit: float) -> float:
    """Log of the expected number of atoms per unit of logit."""
    return process.log_scale - process.sigma * logit - process.c * log_add(0.0, logit)


@routine
def tail(process: Process, logit: float) -> float:
    """The expected number of atoms above `logit`, an incomplete beta function of shape -sigma."""
    log_scale, c, sigma = process
    shape = c + sigma
    split = max(logit, math.log(2 / (shape + 2)))
    log_high, log_low = -log_add(0.0, -split), -log_add(0.0, -logit)
    # Above the split, the continued fraction; below it, the binomial series term by term.
    x, fraction = 1 / (1 + math.exp(split)), 1.0
    for n in range(40, 0, -1):
        last = shape + (2 * n - 1)
        fraction = 1 - n * (n + sigma) * x / (last * (last + 1) * fraction)
        fraction = 1 - (shape + (n - 1)) * (c + (n - 1)) * x / (
            (shape + (2 * n - 2)) * last * fraction
        )
    total = math.exp(log_intensity(process, split)) / (shape * fraction)
    if logit >= split:
        return total
    width = log_high - log_low
    series = math.expm1(sigma * width) / sigma if sigma > 0 else width
    high, low, upper, lower = math.exp(log_high), math.exp(log_low), 1.0, math.exp(sigma * width)
    for n in range(1, 50):
        upper *= high * (n - shape) / n
        lower *= low * (n - shape) / n
        series += (upper - lower) / (n - sigma)
    return total + math.exp(log_scale - sigma * log_high) * series


@routine
def next_atom(rng: Generator, process: Process, logit: float) -> float:
    """The first atom below `logit`, by thinning a power law whose tail can be inverted."""
    log_scale, c, sigma = process
    while True:
        log_bound = max(0.0, -c * log_add(0.0, logit))
        wait = rng.standard_exponential() * math.exp(sigma * logit - log_scale - log_bound)
        logit -= math.log1p(sigma * wait) / sigma if sigma > 0 else wait
        if accept(rng, -c * log_add(0.0, logit) - log_bound):
            return logit


class _Head(NamedTuple):
    """The atoms above `edge`, and the point in the space of `_parameters` that is being moved."""

    logits: Floats
    edge: float
    values: Floats  # alpha, c and sigma, of which the fixed ones are read
    laws: Floats
    level_is_free: bool
    point: Floats


@routine
def _parameters(head: _Head) -> tuple[float, float, float, float, float]:
    """Alpha, c, sigma, the logits' shift and the tail at the edge, at `head.point`.

    Its axes follow the posterior's ridges. In place of alpha it has the expected number of atoms
    in the head, and the level is measured from the bend in the intensity, which c moves.
    """
    point, values, laws = head.point, head.values, head.laws
    c = values[C] if laws[C, 0] == FIXED else math.exp(point[C])
    sigma = values[SIGMA] if laws[SIGMA, 0] == FIXED else math.exp(point[SIGMA])
    if not (sigma < 1 and c > -sigma):
        return math.nan, c, sigma, 0.0, math.nan
    shift = point[LEVEL] - math.log1p(c + sigma) if head.level_is_free else 0.0
    unit = tail(process_of(1.0, c, sigma), head.edge + shift)
    alpha = values[ALPHA] if laws[ALPHA, 0] == FIXED else math.exp(point[ALPHA]) / unit
    return alpha, c, sigma, shift, alpha * unit


@routine
def _along(x: float, context: tuple[_Head, int]) -> float:
    head, axis = context
    head.point[axis] = x
    alpha, c, sigma, shift, expected = _parameters(head)
    if not 0 < alpha < math.inf:
        return -math.inf
    process, total = process_of(alpha, c, sigma), -expected
    for logit in head.logits:
        total += log_intensity(process, logit + shift)
    for i, value in enumerate((alpha, c, sigma)):
        if head.laws[i, 0] != FIXED:
            total += log_powered(head.laws[i], math.log(value))
    return total


@routine
def redraw_parameters(
    rng: Generator,
    logits: Floats,
    edge: float,
    values: Floats,
    laws: Floats,
    level_is_free: bool,
    point: Floats,
    axes: Ints,
) -> float:
    """Move alpha, c and sigma reversibly, given that `logits` are all the atoms above `edge`.

    If `level_is_free` the logits and the edge move together too: returns by how much.
    `point` and `axes` are room for four numbers each.
    """
    alpha, c, sigma = values[ALPHA], values[C], values[SIGMA]
    point[ALPHA] = math.log(tail(process_of(alpha, c, sigma), edge))
    point[C], point[SIGMA], point[LEVEL] = math.log(c), math.log(sigma), math.log1p(c + sigma)
    head = _Head(logits, edge, values, laws, level_is_free, point)
    for axis in range(4):
        axes[axis] = axis
    shuffle(rng, axes)
    for axis in axes:
        if level_is_free if axis == LEVEL else laws[axis, 0] != FIXED:
            point[axis] = slice_sample(rng, _along, point[axis], (head, axis))
    values[ALPHA], values[C], values[SIGMA], shift, _ = _parameters(head)
    return shift
