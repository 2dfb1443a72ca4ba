"""The truncated Indian buffet process, with the features' shares integrated out."""

import math

from numpy.random import Generator

from bayeszoo.inference.kernels.draws import slice_sample
from bayeszoo.inference.kernels.jit import Floats, routine
from bayeszoo.inference.kernels.laws import log_powered


@routine
def log_column(size: float, rows: float, shape: float) -> float:
    """Log prior probability of a feature with `size` of the rows, over that of an unused one."""
    taken = math.lgamma(size + shape) - math.lgamma(shape)
    return taken + math.lgamma(rows - size + 1) - math.lgamma(rows + 1)


@routine
def _given_sizes(log_alpha: float, context: tuple[Floats, Floats, float]) -> float:
    law, sizes, rows = context
    shape = math.exp(log_alpha) / len(sizes)
    value = len(sizes) * (math.lgamma(1 + shape) - math.lgamma(rows + 1 + shape))
    alone = math.lgamma(shape)
    for size in sizes:
        value += math.lgamma(size + shape) - alone if size else 0.0
    return value + log_powered(law, log_alpha)


@routine
def redraw_alpha(rng: Generator, law: Floats, alpha: float, sizes: Floats, rows: float) -> float:
    """Update alpha given how many of the `rows` have each feature."""
    return math.exp(slice_sample(rng, _given_sizes, math.log(alpha), (law, sizes, rows)))
