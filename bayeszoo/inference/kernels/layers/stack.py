"""Layers as one chain on their joint state, and its passes over every series.

A joint state counts the bottom layer fastest. All probabilities lie end to end in one vector of
logs: each layer's start, then each layer's moves, then the bottom states' profiles.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from bayeszoo.inference.kernels.draws import log_normalise
from bayeszoo.inference.kernels.hidden_markov import (
    Markov,
    filter_forward,
    markov,
    predicted,
    smooth_backward,
)
from bayeszoo.inference.kernels.jit import Floats, Ints, kernel, routine

_BLOCK = 256  # visits, turned so that a column's terms are found in vector registers


class Series(NamedTuple):
    """Visits in order. Each falls in a slice of time, which may have none or several."""

    values: Floats  # (visit, column), NaN where missing
    levels: Ints  # (visit, column): places in a profile, or -1
    slices: Ints  # (visit,)
    edges: Ints  # of each series' slices

    @classmethod
    def of(cls, cells: Floats, sizes: Ints, slices: Ints, follows: np.ndarray) -> Self:
        """From the value and parameters of `HiddenLayers`, checked."""
        values, codes = np.hsplit(np.asarray(cells, float), [cells.shape[1] - len(sizes)])
        if not (np.isnan(codes) | ((codes >= 0) & (codes < sizes) & (codes % 1 == 0))).all():
            raise ValueError("A categorical cell must be a level, counted from 0, or NaN.")
        if len(slices) != len(cells) or not ((slices >= 0) & (slices < len(follows))).all():
            raise ValueError("Each visit needs a slice, counted from 0.")
        levels = np.nan_to_num(codes + np.cumsum(sizes) - sizes, nan=-1)
        edges = np.r_[0, 1 + np.flatnonzero(follows[1:] == 0), len(follows)]
        whole = (np.array(part, np.int64, order="C") for part in (levels, slices, edges))
        return cls(np.array(values, order="C"), *whole)

    def part(self, first: int, stop: int) -> "Series":
        """Some of the series, if the visits are in the order of their slices."""
        edges = self.edges[first : stop + 1]
        own = slice(*np.searchsorted(self.slices, edges[[0, -1]]))
        slices = self.slices[own] - edges[0]
        return Series(self.values[own], self.levels[own], slices, edges - edges[0])


class Stack(NamedTuple):
    """One value of the parameters."""

    logs: Floats
    mu: Floats  # (bottom state, column)
    sd: Floats  # rounding included
    factors: Ints  # see `factors`
    first_profile: int  # in `logs`


def factors(layers: Sequence[int]) -> Ints:
    """By (joint state or start, next joint state, layer): where that layer's factor is."""
    states = math.prod(layers)
    own: list = [*np.unravel_index(np.arange(states), layers, order="F"), 0]
    places = np.empty((states + 1, states, len(layers)), np.int64)
    start, moves = 0, sum(layers)
    for at, (size, above) in enumerate(zip(layers, [*layers[1:], 1], strict=True)):
        places[-1, :, at] = start + own[at]
        places[:-1, :, at] = moves + (own[at + 1] * size + np.c_[own[at]]) * size + own[at]
        start, moves = start + size, moves + above * size**2
    return places


@kernel
def joint_chain(stack: Stack) -> Markov:
    """The chain on the joint state."""
    logs = np.zeros(stack.factors.shape[:2])
    for i in range(len(logs)):
        for j in range(logs.shape[1]):
            for place in stack.factors[i, j]:
                logs[i, j] += stack.logs[place]
    return markov(logs)


@routine
def _add_normal(values: Floats, mu: float, inverse: float, constant: float, out: Floats) -> None:
    for i in range(len(values)):
        gap = (values[i] - mu) * inverse
        out[i] += 0.0 if math.isnan(values[i]) else constant - gap * gap


@kernel
def weigh(series: Series, stack: Stack, out: Floats) -> None:
    """Each slice's log likelihood under each bottom state."""
    values, levels, states = series.values, series.levels, len(stack.mu)
    width = (len(stack.logs) - stack.first_profile) // states
    inverse, constant = np.empty(stack.mu.shape), np.empty(stack.mu.shape)
    for k in range(states):
        for j in range(values.shape[1]):
            inverse[k, j] = math.sqrt(0.5) / stack.sd[k, j]
            constant[k, j] = math.log(inverse[k, j] / math.sqrt(math.pi))
    for at in range(out.size):
        out.flat[at] = 0.0
    column, totals = np.empty(_BLOCK), np.empty((states, _BLOCK))
    for first in range(0, len(values), _BLOCK):
        block, slices = values[first : first + _BLOCK], series.slices[first : first + _BLOCK]
        totals[:] = 0.0
        for j in range(values.shape[1]):
            for i in range(len(block)):
                column[i] = block[i, j]
            for k in range(states):
                own = stack.mu[k, j], inverse[k, j], constant[k, j]
                _add_normal(column[: len(block)], *own, totals[k])
        for k in range(states):
            profile = stack.logs[stack.first_profile + k * width :]
            for j in range(levels.shape[1]):
                for i in range(len(block)):
                    level = levels[first + i, j]
                    totals[k, i] += profile[level] if level >= 0 else 0.0
            for i in range(len(block)):
                out[np.uint64(slices[i]), k] += totals[k, i]


@kernel
def infer(series: Series, stack: Stack, smooth: bool) -> tuple[Floats, Floats]:
    """By slice: the joint state's probabilities, and the log likelihood given earlier slices."""
    chain, edges = joint_chain(stack), series.edges
    logs, terms = np.empty((edges[-1], len(stack.mu))), np.empty(edges[-1])
    past = np.empty((edges[-1], chain.logs.shape[1]))
    found = np.empty(past.shape) if smooth else past
    weigh(series, stack, logs)
    for i in range(len(edges) - 1):
        own = slice(edges[i], edges[i + 1])
        filter_forward(chain, logs[own], past[own], terms[own])
        if smooth:
            smooth_backward(chain, past[own], found[own])
    if chain.in_logs and not smooth:
        for at in range(found.size):
            found.flat[at] = math.exp(found.flat[at])
    return found, terms


@kernel
def filtered(series: Series, stack: Stack) -> tuple[Floats, Floats]:
    """`infer` by visit, given only those before it. They must be in the order of their slices."""
    slices, width = series.slices, len(stack.mu)
    by_slice, moves = infer(series, stack, False)[0], joint_chain(stack).chances
    opens, logs = np.zeros(len(by_slice) + 1, np.bool_), np.empty((len(slices), width))
    for edge in series.edges:
        opens[edge] = True
    weigh(Series(series.values, series.levels, np.arange(len(slices)), series.edges), stack, logs)
    found, terms = np.empty((len(slices), moves.shape[1])), np.empty(len(slices))
    for n, t in enumerate(slices):
        for j in range(moves.shape[1]):
            if n and t == slices[n - 1]:
                before = found[n - 1, j]
            else:
                before = moves[-1, j] if opens[t] else predicted(moves, by_slice, t - 1, j)
            found[n, j] = math.log(before) + logs[n, j % width]
        terms[n] = log_normalise(found[n])
        for j in range(moves.shape[1]):
            found[n, j] = math.exp(found[n, j])
    return found, terms


@routine
def _best_before(best: Floats, moves: Floats, j: int) -> int:
    found = 0
    for i in range(len(best)):
        if best[i] + moves[i, j] > best[found] + moves[found, j]:
            found = i
    return found


@kernel
def likeliest(series: Series, stack: Stack) -> Ints:
    """Each slice's joint state on Viterbi's path."""
    moves, edges, width = joint_chain(stack).logs, series.edges, len(stack.mu)
    logs, best = np.empty((edges[-1], width)), np.empty((edges[-1], moves.shape[1]))
    path = np.empty(edges[-1], np.int64)
    weigh(series, stack, logs)
    for n in range(len(edges) - 1):
        for t in range(edges[n], edges[n + 1]):
            for j in range(moves.shape[1]):
                best[t, j] = moves[-1, j]
                if t > edges[n]:
                    i = _best_before(best[t - 1], moves, j)
                    best[t, j] = best[t - 1, i] + moves[i, j]
                best[t, j] += logs[t, j % width]
        path[edges[n + 1] - 1] = best[edges[n + 1] - 1].argmax()
        for t in range(edges[n + 1] - 2, edges[n] - 1, -1):
            path[t] = _best_before(best[t], moves, path[t + 1])
    return path
