"""Moves of a stable-beta process's logits given z, under a restriction on its rows or none.

With m[k] rows taking feature k and n[J] rows taking J features, the restricted likelihood is
`prod_k odds[k]^m[k] / prod_J e[J]^n[J]`, where e is the polynomial of `totals`.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.draws import accept, shuffle, slice_sample
from bayeszoo.inference.kernels.factors.stable_beta import (
    Process,
    log_intensity,
    next_atom,
    process_of,
    redraw_parameters,
    tail,
)
from bayeszoo.inference.kernels.factors.state import Flags
from bayeszoo.inference.kernels.factors.totals import extend, multiply, redraw_f, symmetric
from bayeszoo.inference.kernels.jit import Floats, Ints, kernel, routine
from bayeszoo.inference.kernels.special import log_add

_UNUSED_MOVED = 8  # a call; the rest are in the tail, which is drawn afresh anyway


class Atoms(NamedTuple):
    """The parameters of a buffet on a stable-beta process."""

    logits: Floats  # (feature,)
    values: Floats  # alpha, c, sigma; and a negative binomial f's mean and dispersion
    laws: Floats  # (value, 4): their priors, for `log_powered`
    log_f: Floats  # (feature + 1,), or empty if there is no restriction
    moving: bool  # whether the logits move, and with them alpha, c and sigma


class _Given(NamedTuple):
    """All that one logit's conditional density needs."""

    size: float
    rows: Floats  # by their total
    others: Floats  # the other features' polynomial
    process: Process
    lowest: float  # of the other logits
    beyond: float  # the tail there


@routine
def _conditional(logit: float, given: _Given) -> float:
    size, rows, others, process, lowest, beyond = given
    total = size * logit + log_intensity(process, logit)
    total -= tail(process, logit) if logit < lowest else beyond
    for j in range(1, len(rows)):
        if rows[j]:
            total -= rows[j] * log_add(others[j], others[j - 1] + logit)
    return total


@routine
def _truncated(atoms: Atoms) -> tuple[Process, float, float]:
    """The process, its lowest logit and the tail there. An infinite logit counts as absent."""
    process, lowest = process_of(atoms.values[0], atoms.values[1], atoms.values[2]), math.inf
    for logit in atoms.logits:
        lowest = min(lowest, logit)
    return process, lowest, tail(process, lowest)


@kernel
def _rows_by_total(atoms: Atoms, totals: Ints) -> Floats:
    """With no restriction each row costs a feature `1 + odds`, as if it had a total of 1."""
    if not len(atoms.log_f):
        return np.array([0.0, len(totals)])
    rows = np.zeros(totals.max() + 1)
    for total in totals:
        rows[total] += 1
    return rows


@kernel
def _margins(z: Flags) -> tuple[Ints, Ints]:
    sizes, totals = np.zeros(z.shape[1], np.int64), np.zeros(len(z), np.int64)
    for n in range(len(z)):
        for k in range(z.shape[1]):
            sizes[k] += z[n, k]
            totals[n] += z[n, k]
    return sizes, totals


@kernel
def _log_likelihood(logits: Floats, sizes: Ints, rows: Floats, restricted: bool) -> float:
    """log p(z | logits), but for f."""
    total = 0.0
    for k in range(len(logits)):
        total += sizes[k] * logits[k] - (0.0 if restricted else rows[1] * log_add(0.0, logits[k]))
    if restricted:
        for j, term in enumerate(symmetric(logits, len(rows))):
            total -= rows[j] * term
    return total


@kernel
def _redraw_each(rng: Generator, atoms: Atoms, sizes: Ints, rows: Floats) -> None:
    """Slice the logits of the used features, and of a few others, one at a time."""
    logits, restricted = atoms.logits, len(atoms.log_f) > 0
    order = np.arange(len(logits))
    shuffle(rng, order)
    moved, held, unused = np.empty_like(order), symmetric(logits[:0], len(rows)), 0
    count = 0
    for k in order:
        unused += sizes[k] == 0
        if sizes[k] or unused <= _UNUSED_MOVED:
            moved[count] = k
            count += 1
        else:
            extend(held, logits[k])
    # Dividing a feature out of the polynomial is unstable, so multiply those before and after it.
    later = np.empty((count, len(rows)))
    for i in range(count - 1, -1, -1):
        for j in range(len(rows)):
            later[i, j] = held[j]
        extend(held, logits[moved[i]])
    earlier, others = symmetric(logits[:0], len(rows)), np.zeros(len(rows))
    for i in range(count):
        k = moved[i]
        if restricted:
            multiply(earlier, later[i], others)
        logit, logits[k] = logits[k], math.inf
        given = _Given(sizes[k], rows, others, *_truncated(atoms))
        logits[k] = slice_sample(rng, _conditional, logit, given)
        extend(earlier, logits[k])


@kernel
def _redraw_process(rng: Generator, atoms: Atoms, sizes: Ints, rows: Floats) -> None:
    """Propose alpha, c, sigma and the common level given the head, and a tail from the prior."""
    logits, restricted = atoms.logits, len(atoms.log_f) > 0
    # The head ends near where one row would take an atom; deeper, moves are shorter but surer.
    # It must hold all the atoms that set its edge, or the move could not be reversed.
    edge, depth = logits.max(), 2 * rng.random() - 0.5
    for k in range(len(logits)):
        if sizes[k]:
            edge = min(edge, logits[k] - max(math.log(sizes[k]) + depth, 0.0))
    new, values = logits.copy(), atoms.values.copy()
    head, slots, count = np.empty_like(new), np.empty_like(sizes), 0
    for k in range(len(logits)):
        if logits[k] < edge:
            slots[count] = k
            count += 1
        else:
            head[k - count] = logits[k]
    edge, room = max(edge, logits.min()), (np.empty(4), np.empty(4, np.int64))
    shift = redraw_parameters(
        rng, head[: len(head) - count], edge, values, atoms.laws, restricted, *room
    )
    for k in range(len(logits)):
        new[k] += shift
    process, lowest = process_of(values[0], values[1], values[2]), float(edge + shift)
    shuffle(rng, slots[:count])
    for k in slots[:count]:
        new[k] = lowest = next_atom(rng, process, lowest)
    gain = _log_likelihood(new, sizes, rows, restricted)
    if accept(rng, gain - _log_likelihood(logits, sizes, rows, restricted)):
        for k in range(len(logits)):
            logits[k] = new[k]
        for i in range(len(values)):
            atoms.values[i] = values[i]


@kernel
def redraw(rng: Generator, atoms: Atoms, z: Flags) -> None:
    """Update everything in `atoms` that is not fixed."""
    sizes, totals = _margins(z)
    rows = _rows_by_total(atoms, totals)
    if atoms.moving:
        _redraw_each(rng, atoms, sizes, rows)
        _redraw_process(rng, atoms, sizes, rows)
    redraw_f(rng, atoms.values[3:], atoms.laws[3:], rows, atoms.log_f)


@routine
def _outline(given: _Given) -> tuple[float, float, float]:
    """Roughly, the conditional's mode, and how far to each side its log falls by about 1."""
    mode, step = min(given.lowest, 0.0), 2.0
    top = _conditional(mode, given)
    while abs(step) > 0.03:
        height = _conditional(mode + step, given)
        if height > top:
            mode, top, step = mode + step, height, 1.5 * step
        else:
            step *= -0.6
    left = right = 0.05
    while _conditional(mode - left, given) > top - 1.5:
        left *= 1.5
    while _conditional(mode + right, given) > top - 1.5:
        right *= 1.5
    return mode, left / 2, right / 2


@kernel
def _place(rng: Generator, atoms: Atoms, z: Flags, slots: Ints, draw: bool) -> float:
    """log p(z, logits) - log q(the logits of `slots` | z), with those drawn from q if `draw`.

    They join the others one by one, the most used first, each from a two-sided exponential that
    follows its conditional in the buffet without those still to come.
    """
    logits, restricted = atoms.logits, len(atoms.log_f) > 0
    sizes, totals = _margins(z)
    rows, before, waiting = _rows_by_total(atoms, totals), logits.copy(), np.zeros_like(sizes)
    for k in slots:
        logits[k], waiting[k] = math.inf, 1 + sizes[k]
        for n in range(len(z)):
            totals[n] -= z[n, k]
    others, total = symmetric(logits[:0], len(rows)) if restricted else np.zeros(2), 0.0
    for k in range(len(logits)):
        if restricted and not waiting[k]:
            extend(others, logits[k])
    for _ in slots:
        k = waiting.argmax()
        waiting[k] = 0
        for n in range(len(z)):
            totals[n] += z[n, k]
        given = _Given(sizes[k], _rows_by_total(atoms, totals), others, *_truncated(atoms))
        mode, left, right = _outline(given)
        logit = before[k]
        if draw:
            side = -left if rng.random() * (left + right) < left else right
            logit = mode + side * rng.standard_exponential()
        total += max((mode - logit) / left, (logit - mode) / right) + math.log(left + right)
        total += log_intensity(given.process, logit)
        logits[k] = logit
        if restricted:
            extend(others, logit)
    for j in range(len(rows) if restricted else 0):
        total += rows[j] * atoms.log_f[j] if rows[j] else 0.0
    beyond = _truncated(atoms)[2]
    return total + _log_likelihood(logits, sizes, rows, restricted) - beyond


@kernel
def refit(rng: Generator, atoms: Atoms, z: Flags, proposed: Flags, slots: Ints) -> float:
    """Propose the logits of `slots` for `proposed`, in place; see `Prior.refit` for the result."""
    slots = slots if atoms.moving else slots[:0]
    old = _place(rng, atoms, z, slots, False)
    return _place(rng, atoms, proposed, slots, True) - old
