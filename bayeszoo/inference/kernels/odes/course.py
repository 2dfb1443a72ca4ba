"""Adaptive solutions, from one stop of an experiment to the next.

Why these are ours: a fit needs a stiff solver with sensitivities, which cached Numba code can call
and which comes in a wheel. CVODES is the nearest, but sundials4py offers it through Python, and a
multistep method starts afresh at every dose and at every reading of a filter. SciPy and CyRK have
no sensitivities, heyoka has no stiff method, and numbalsoda and sunode have no current wheel. AMICI
needs a C++ compiler for each model, and diffrax needs JAX. The tests hold our methods to SciPy.
"""

import math

import numpy as np
from numba.extending import register_jitable

from bayeszoo.inference.kernels.jit import Floats, Ints, inline, kernel, routine
from bayeszoo.inference.kernels.linalg import copy
from bayeszoo.inference.kernels.odes import linkage as at
from bayeszoo.inference.kernels.odes.linkage import call, entry_of, tally
from bayeszoo.inference.kernels.odes.steps import (
    ERROR,
    LAST,
    NEW,
    ROWS,
    TRIAL,
    Solver,
    dormand_prince,
    exponentiate,
    leap,
    rate,
    rosenbrock,
)

OPEN, SET, BEGIN, READ, DOSE = range(5)
"""The kinds of stop, in their order at one time. A stop is (time, kind, which, amount)."""

AUTO, EXPLICIT, ROSENBROCK, EXPONENTIAL = range(4)

MOST_STEPS = 20_000
"""Between two stops. A solve that needs more has failed."""

_METHOD, _STEP, _STRAINED, _LEAP = range(4)  # of `Solver.memory`
_PATIENCE = 15  # explicit steps that stability has held back, before they are given up
_SHORTEST, _MOST_FORCED = 1e-12, 50  # steps that no error estimate refuses, to pass a jump


@register_jitable
def _solver(entry: Ints, settings: Floats, slopes: int) -> Solver:
    n, blocks = entry[at.SIZE], slopes + 1
    p = np.zeros(blocks * (entry[at.PARAMETERS] + at.CONDITION + entry[at.CONDITIONS]))
    powers = np.zeros((3, blocks, n * entry[at.LINEAR], n + 1))
    work, pivots = np.zeros((ROWS, blocks * n)), np.zeros(n, np.int64)
    floor, matrix, memory = np.zeros(n), np.zeros((n, n)), np.zeros(4)
    return Solver(
        entry, slopes, settings[1], settings[2], p, work, floor, matrix, pivots, powers, memory
    )


@inline
def _reset(s: Solver, settings: Floats) -> None:
    s.floor.fill(0.0)
    s.memory.fill(0.0)
    s.memory[_METHOD] = settings[3]


@routine
def _finite(y: Floats) -> bool:
    total = 0.0
    for value in y:
        total += value * 0.0
    return total == 0


@inline
def _set_floors(s: Solver, y: Floats, span: float) -> None:
    """The size under which each state's error is absolute. One at 0 borrows from the others."""
    least = least_change = math.inf
    for i in range(len(s.floor)):
        if y[i] != 0:
            least = min(least, abs(y[i]))
        if s.work[0, i] != 0:
            least_change = min(least_change, abs(s.work[0, i]) * span)
    least = least if least < math.inf else least_change if least_change < math.inf else 1.0
    for i in range(len(s.floor)):
        if s.floor[i] == 0:
            s.floor[i] = s.depth * abs(y[i]) if y[i] != 0 else 1e-8 * least


@inline
def _error(s: Solver, y: Floats) -> float:
    """In tolerances. A slope is for a relative change, so it is measured against its state too."""
    n, new, error, total = len(s.floor), s.work[NEW], s.work[ERROR], 0.0
    for i in range(n):
        size = max(abs(y[i]), abs(new[i])) + s.floor[i]
        total += (error[i] / size) ** 2 + 0.0 * new[i]
        for j in range(i + n, len(y), n):
            total += (error[j] / (size + abs(new[j]))) ** 2
    return math.sqrt(total / len(y)) / s.tolerance


@inline
def _strained(s: Solver, h: float) -> bool:
    """Whether the last two stages show the step to be near the edge of stability."""
    w, rates, states = s.work, 0.0, 0.0
    for i in range(len(s.floor)):
        weight = 1 / (abs(w[NEW, i]) + s.floor[i])
        rates += (weight * (w[LAST, i] - w[LAST - 1, i])) ** 2
        states += (weight * (w[NEW, i] - w[TRIAL, i])) ** 2
    return h * h * rates > states


@routine
def _advance(s: Solver, y: Floats, span: float) -> bool:
    """Move `y` on by `span`, and say whether that could be done."""
    memory, new = s.memory, s.work[NEW]
    rate(s, y, s.work[0])
    if not _finite(s.work[0]):
        return False
    _set_floors(s, y, span)
    done, forced, wanted = 0.0, 0, memory[_STEP] if memory[_STEP] else span / 50
    for _ in range(MOST_STEPS):
        method, left = memory[_METHOD], span - done
        if method == EXPONENTIAL and s.entry[at.LINEAR]:
            if abs(memory[_LEAP] - left) > 1e-13 * left:
                exponentiate(s, left)
                memory[_LEAP] = left
            leap(s, y)
            copy(new, y)
            return _finite(y)
        h = left if 1.05 * wanted >= left else wanted
        if method == ROSENBROCK:
            rosenbrock(s, y, h)
        else:
            dormand_prince(s, y, h)
        error = _error(s, y)
        ideal = 0.9 * error ** (-0.25 if method == ROSENBROCK else -0.2)
        factor = min(ideal, 6.0) if ideal > 0.2 else 0.2
        if not error <= 1:
            if h > _SHORTEST * done and h > 1e-30 * span:
                wanted = h * factor
                continue
            forced, factor = forced + 1, 1.0
            if forced > _MOST_FORCED or not _finite(new):
                return False
        if method == AUTO and left > _PATIENCE * h:
            memory[_STRAINED] = max(memory[_STRAINED] + (1 if _strained(s, h) else -1), 0)
            if memory[_STRAINED] > _PATIENCE:
                memory[_METHOD] = EXPONENTIAL if s.entry[at.LINEAR] else ROSENBROCK
        for i in range(len(y)):
            y[i], s.work[0, i] = new[i], s.work[LAST, i]
        for i in range(len(s.floor)):
            s.floor[i] = max(s.floor[i], s.depth * abs(y[i]))
        if h == left:
            memory[_STEP] = max(wanted, h * factor)
            return True
        done, wanted = done + h, h * factor
    return False


@kernel
def course(
    theta: Floats, stops: Floats, values: Floats, sds: Floats, settings: Floats, derive: int
) -> tuple[Floats, Floats]:
    """The readings that (draw, experiment, parameter) imply, and their slopes if asked to `derive`.

    They are shaped (draw, reading, 1), and NaN after a solve has failed. A filter takes in `values`
    with any known `sds`, and gives each its forecast and the forecast's sd.
    """
    entry = entry_of(settings[0])
    draws, experiments, count = theta.shape
    if count != entry[at.PARAMETERS] or len(sds) != len(values):
        raise ValueError("The arrays do not fit the equations.")
    n, slopes, width = entry[at.SIZE], count * derive, 1 + entry[at.FILTERS]
    s = _solver(entry, settings, slopes)
    p, y, out = s.p, np.zeros(n * (slopes + 1)), np.zeros((n + 2) * (slopes + 1))
    stride, read = len(p) // (slopes + 1), 2 + n if entry[at.FILTERS] else 1
    found = np.zeros((draws, len(values), width))
    found.fill(np.nan)
    derivatives = np.zeros((draws, len(values), width, slopes))
    now, alive = 0.0, False
    for draw in range(draws):
        for i in range(len(stops)):
            time, kind, which, amount = stops[i, 0], stops[i, 1], int(stops[i, 2]), stops[i, 3]
            if kind == OPEN and 0 <= which < experiments:
                for j in range(count):
                    p[j] = theta[draw, which, j]
                for j in range(slopes):
                    p[(j + 1) * stride + j] = abs(p[j]) if abs(p[j]) > 1e-100 else 1.0
                _reset(s, settings)
                now, alive = time, True
                tally(entry, at.SOLVES)
            if alive and time > now:
                now, alive = time, _advance(s, y, time - now)
                if not alive:
                    tally(entry, at.FAILURES)
            if not alive:
                continue
            p[count + at.WHICH], p[count + at.AMOUNT] = which, amount
            if kind == SET and 0 <= which < entry[at.CONDITIONS]:
                p[count + at.CONDITION + which], s.memory[_LEAP] = amount, 0.0
            elif kind == BEGIN or kind == DOSE:  # noqa: SIM109
                call(entry[at.BEGIN if kind == BEGIN else at.DOSE], y, p, y, out, slopes)
                for j in range(len(y)):
                    y[j] = out[j]
            elif kind == READ and 0 <= amount < len(values):
                row, source, first, apart = int(amount), y, which, n
                if not 0 <= which < entry[at.PLAIN]:
                    p[count + at.AMOUNT], p[count + at.KNOWN_SD] = values[row], sds[row]
                    call(entry[at.READ], y, p, y, out, slopes)
                    source, first, apart = out, 0, read
                for k in range(width):
                    found[draw, row, k] = source[first + k]
                    for j in range(slopes):
                        slope = source[(j + 1) * apart + first + k]
                        derivatives[draw, row, k, j] = slope / p[(j + 1) * stride + j]
                if entry[at.FILTERS] and not math.isnan(values[row]):
                    for j in range(len(y)):
                        y[j] = out[j // n * read + 2 + j % n]
    return found, derivatives


@kernel
def pulled_back(
    theta: Floats, stops: Floats, derivatives: Floats, weights: Floats
) -> tuple[Floats]:
    """The gradient in `theta` of the `course`'s readings, summed with these `weights`."""
    gradient, experiment = np.zeros(theta.shape), 0
    draws, readings, width, slopes = derivatives.shape
    for i in range(len(stops)):
        if stops[i, 1] == OPEN and 0 <= stops[i, 2] < theta.shape[1]:
            experiment = int(stops[i, 2])
        elif stops[i, 1] == READ and 0 <= stops[i, 3] < readings:
            row = int(stops[i, 3])
            for draw in range(draws):
                for k in range(width):
                    for j in range(slopes):
                        term = weights[draw, row, k] * derivatives[draw, row, k, j]
                        gradient[draw, experiment, j] += term
    return (gradient,)


@kernel
def propagate(states: Floats, p: Floats, span: float, settings: Floats) -> None:
    """Move (path, 1 + slope, state) on in place, under (path, input); NaN where that fails."""
    entry = entry_of(settings[0])
    s = _solver(entry, settings, states.shape[1] - 1)
    for path in range(len(states)):
        copy(p[path], s.p)
        _reset(s, settings)
        y = states[path].reshape(-1)
        tally(entry, at.SOLVES)
        if not _advance(s, y, span):
            tally(entry, at.FAILURES)
            y.fill(np.nan)


@kernel
def apply(address: int, states: Floats, p: Floats, out: Floats) -> None:
    """One of the equations' functions at each of (path, 1 + slope, state)."""
    inputs = np.zeros(p.shape[1] * states.shape[1])
    for path in range(len(states)):
        copy(p[path], inputs)
        call(address, states[path], inputs, states[path], out[path], states.shape[1] - 1)
