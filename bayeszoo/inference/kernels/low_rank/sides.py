"""One side of the product given the other: a small regression for each row, or each column.

A line is a row or a column of the table. The lines share one Gram matrix, corrected for the cells
that each hides, so a line costs nothing by the cell beyond one matrix product.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels import blas
from bayeszoo.inference.kernels.jit import Floats, Ints, inline, kernel, routine
from bayeszoo.inference.kernels.linalg import cholesky, copy

HELD, EXPONENTIAL, NORMAL = range(3)
"""A side's prior. The last two are the `power` in a density `exp(-|x / scale|^power / power)`."""


class Lines(NamedTuple):
    """The table, as one side sees it."""

    cells: Floats  # (line, other line), 0 where hidden
    starts: Ints  # (line + 1,) into `listed`
    listed: Ints  # each line's hidden cells or, if they are fewer, its known ones
    signs: Floats  # (line,) -1 if it lists the hidden cells, and 1 if the known

    @classmethod
    def of(cls, table: Floats) -> Self:
        """From (line, other line), NaN where hidden."""
        hidden = np.isnan(table)
        scarce = hidden.mean(1) > 0.5
        lines, listed = np.nonzero(hidden ^ scarce[:, None])
        starts = np.searchsorted(lines, np.arange(len(table) + 1))
        cells = np.ascontiguousarray(np.where(hidden, 0.0, table))
        return cls(cells, starts, listed.copy(), np.where(scarce, 1.0, -1.0))


class Side(NamedTuple):
    """The scores, or the transposed loadings."""

    values: Floats  # (line, feature)
    power: int
    scale: Floats  # (1,)
    law: Floats  # of the scale


@inline
def positive_normal(rng: Generator, slope: float, precision: float) -> float:
    """A positive draw from `exp(slope x - precision x^2 / 2)`, where the precision may be 0."""
    while slope > 0:
        x = (slope + math.sqrt(precision) * rng.standard_normal()) / precision
        if x > 0:
            return x
    # The exponential envelope that is refused least often (Robert, 1995).
    mean = 2 / (math.sqrt(slope * slope + 4 * precision) - slope)
    while True:
        x = mean * rng.standard_exponential()
        if 2 * rng.standard_exponential() > precision * (x - mean) ** 2:
            return x


@routine
def _draw_exponential(rng: Generator, gram: Floats, pull: Floats, rate: float, x: Floats) -> None:
    """One feature at a time."""
    for k in range(len(x)):
        x[k], slope = 0.0, pull[k] - rate
        for j in range(len(x)):
            slope -= gram[k, j] * x[j]
        x[k] = positive_normal(rng, slope, max(gram[k, k], 0.0))


@routine
def _factorise(gram: Floats, scale: float, factor: Floats) -> None:
    copy(gram, factor)
    for k in range(len(gram)):
        factor[k, k] += 1 / scale**2
    cholesky(factor, len(gram))


@routine
def _draw_normal(rng: Generator, factor: Floats, pull: Floats, x: Floats) -> None:
    """All features at once, given the lower Cholesky `factor` of their precision."""
    for k in range(len(x)):
        rest = pull[k]
        for j in range(k):
            rest -= factor[k, j] * x[j]
        x[k] = rest / factor[k, k]
    for k in range(len(x)):
        x[k] += rng.standard_normal()
    for k in range(len(x) - 1, -1, -1):
        x[k] /= factor[k, k]
        for j in range(k):
            x[j] -= factor[k, j] * x[k]


@kernel
def redraw(
    rng: Generator, side: Side, lines: Lines, others: Floats, sigma: float
) -> tuple[float, float]:
    """Draw each line of `side`. Return the known cells' sums of `x mean` and of `mean^2`."""
    rank, design = others.shape[1], others / sigma
    whole, pulls = design.T @ design, lines.cells @ design / sigma
    own, factor = np.empty((rank, rank)), np.empty((rank, rank))
    cross, square, shared = 0.0, 0.0, False
    for i in range(len(pulls)):
        x, pull, gram = side.values[i], pulls[i], whole
        complete = lines.signs[i] < 0 and lines.starts[i] == lines.starts[i + 1]
        if not complete:
            gram = own
            for k in range(rank):
                for j in range(rank):
                    own[k, j] = whole[k, j] if lines.signs[i] < 0 else 0.0
            for at in range(lines.starts[i], lines.starts[i + 1]):
                blas.add_outer(lines.signs[i], design[lines.listed[at]], rank, own)
        if side.power == NORMAL:
            if not (complete and shared):
                _factorise(gram, side.scale[0], factor)
            shared = complete
            _draw_normal(rng, factor, pull, x)
        elif side.power == EXPONENTIAL:
            _draw_exponential(rng, gram, pull, 1 / side.scale[0], x)
        for k in range(rank):
            cross += pull[k] * x[k]
            for j in range(rank):
                square += x[k] * gram[k, j] * x[j]
    return cross * sigma**2, square * sigma**2
