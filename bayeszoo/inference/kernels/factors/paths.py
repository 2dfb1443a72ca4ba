"""Whole paths of features, redrawn given the loadings with the shares of the counts summed out.

One year at a time, a decade of a feature could go only by passing through far worse paths.
"""

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.draws import shuffle
from bayeszoo.inference.kernels.factors.series import Series, gather, log_year
from bayeszoo.inference.kernels.factors.state import Cells, Flags
from bayeszoo.inference.kernels.hidden_markov import filter_forward, markov, sample_backward
from bayeszoo.inference.kernels.jit import Floats, Ints, kernel, routine

START = 2
"""In a feature's log probabilities by (state before, state), the line of a series' first year."""


@routine
def _joint_moves(moves: Floats, block: Ints, out: Floats) -> None:
    """Of a block of features, whose states are the bits of one. The last line is the start."""
    out[:] = 0.0
    for before in range(len(out)):
        for state in range(out.shape[1]):
            for bit, k in enumerate(block):
                line = START if before == len(out) - 1 else before >> bit & 1
                out[before, state] += moves[k, line, state >> bit & 1]


@routine
def _weigh(series: Series, z: Flags, block: Ints, on: Flags, logs: Floats) -> None:
    """Each year's log likelihood under each state of the block."""
    for t in range(len(z)):
        for k in range(len(on)):
            on[k] = z[t, k]
        for state in range(logs.shape[1]):
            for bit, k in enumerate(block):
                on[k] = state >> bit & 1
            logs[t, state] = log_year(series, t, on)


@routine
def _adopt(path: Ints, block: Ints, z: Flags, sizes: Ints) -> None:
    """Take up the path, unless it would leave a feature unused: no later path could undo that."""
    for bit, k in enumerate(block):
        size = sizes[k]
        for t in range(len(z)):
            size += (path[t] >> bit & 1) - np.int64(z[t, k])
        if not size:
            return
    for bit, k in enumerate(block):
        for t in range(len(z)):
            sizes[k] += (path[t] >> bit & 1) - np.int64(z[t, k])
            z[t, k] = path[t] >> bit & 1


@kernel
def redraw_paths(
    rng: Generator, cells: Cells, edges: Ints, z: Flags, loadings: Floats, moves: Floats, width: int
) -> None:
    """Redraw every path of the used features, in random blocks of `width`.

    `edges` bound the series' rows. The first columns of `z` and lines of `loadings` are the
    features, which have `moves`, and the rest are fixed terms. A pair's four states let one feature
    replace another; they also cost no more than the two features' separate updates.
    """
    order, on = np.arange(len(moves)), np.empty(z.shape[1], np.uint8)
    sizes, sums = np.zeros(z.shape[1], np.int64), np.zeros(len(loadings))
    for n in range(len(z)):
        for k in range(len(sizes)):
            sizes[k] += z[n, k]
    for k in range(len(sums)):
        sums[k] = loadings[k].sum()
    for i in range(len(edges) - 1):
        series, own = (
            gather(cells, edges[i], edges[i + 1], loadings, sums),
            z[edges[i] : edges[i + 1]],
        )
        path, terms = np.empty(len(own), np.int64), np.empty(len(own))
        shuffle(rng, order)
        for first in range(0, len(order), width):
            block = order[first : first + width]
            states = 1 << len(block)
            joint, logs = np.empty((states + 1, states)), np.empty((len(own), states))
            _joint_moves(moves, block, joint)
            _weigh(series, own, block, on, logs)
            chain, filtered = markov(joint), np.empty(logs.shape)
            filter_forward(chain, logs, filtered, terms)
            sample_backward(rng, chain, filtered, path)
            _adopt(path, block, own, sizes)
