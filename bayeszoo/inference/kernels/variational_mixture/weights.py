"""The factor of the sticks together with their concentration and discount."""

import math

from numpy.random import Generator

from bayeszoo.inference.kernels.draws import log_normalise
from bayeszoo.inference.kernels.jit import Floats, kernel, routine
from bayeszoo.inference.kernels.sticks import (
    StickPrior,
    break_sticks,
    log_label_prior,
    set_process,
    total,
)

_NEGLIGIBLE = -25.0  # the log of a node's mass


@routine
def digamma(x: float) -> float:
    """To fourteen digits, since a bound multiplies it by the number of rows."""
    value = 0.0
    while x < 10:
        value, x = value - 1 / x, x + 1
    y = 1 / (x * x)
    series = 1 / 12 - y * (1 / 120 - y * (1 / 252 - y * (1 / 240 - y / 132)))
    return value + math.log(x) - 0.5 / x - y * series


@kernel
def update_weights(
    prior: StickPrior, nodes: Floats, counts: Floats, log_masses: Floats, expected: Floats
) -> float:
    """The best factor given the slots' expected `counts`; returns its divergence from the prior.

    `log_masses` go from the prior's to the factor's, for the `nodes` of (alpha, discount). Given a
    node the sticks are Beta. `expected`, from zeros, becomes the leading slots' mean log weights.
    """
    for node in range(len(nodes)):
        log_masses[node] += log_label_prior(prior, nodes[node], counts)  # type: ignore[arg-type]
    value, rows = -log_normalise(log_masses), total(counts)  # type: ignore[arg-type]
    for node in range(len(nodes)):
        if log_masses[node] > _NEGLIGIBLE:
            set_process(prior, nodes[node])
            mass, beyond, left = math.exp(log_masses[node]), rows, 0.0
            for k in range(len(expected)):
                if k == len(prior.a):
                    expected[k] += mass * left
                else:
                    beyond -= counts[k]
                    a, b = prior.a[k] + counts[k], prior.b[k] + beyond
                    both = digamma(a + b)
                    expected[k] += mass * (left + digamma(a) - both)
                    left += digamma(b) - both
    for k in range(len(expected)):
        value += counts[k] * expected[k]
    return value


@kernel
def draw_weights(
    rng: Generator, prior: StickPrior, process: Floats, counts: Floats, out: Floats
) -> None:
    """`out[draw]`: log weights given that draw of (alpha, discount)."""
    for draw in range(len(out)):
        set_process(prior, process[draw])
        break_sticks(rng, prior, counts, 0, 0.0, out[draw])  # type: ignore[arg-type]
