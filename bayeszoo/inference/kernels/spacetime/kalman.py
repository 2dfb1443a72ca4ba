"""A Kalman filter that takes one reading at a time, its adjoint, and its smoother.

The state's first slots move, each as an AR(1), and the rest are constant. Only the moving ones are
filtered: each constant one is a column of regressors that is whitened along with the readings. So
`state` has a row for each moving slot. It holds the covariance less the stationary one, and then
the means due to each constant slot and to the readings.

Reading i is the sum over terms k of `columns[i, k] * slot[first[k] + spatial[k] * place[i]]`.
"""

import math
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.kernels.jit import Floats, Ints, inline, kernel, routine
from bayeszoo.inference.kernels.linalg import add_multiple, dot

_HELD = 3  # readings whose updates are made together
_TINY = 1e-100  # what decays below this is dropped, before it turns subnormal and slow


class Readings(NamedTuple):
    """Rows in the order of their `steps`."""

    steps: Ints
    place: Ints
    columns: Floats
    values: Floats


class Slots(NamedTuple):
    """Where each term lies in the state; the moving slots' law; and the noise's variance."""

    first: Ints
    spatial: Ints
    memory: Floats
    stationary: Floats
    variance: float


@routine
def _set_decay(memory: Floats, lag: int, decay: Floats) -> None:
    for j in range(len(memory)):
        decay[j] = memory[j] ** lag


@inline
def _loaded(readings: Readings, slots: Slots, i: int, vector: Floats) -> float:
    """What reading i takes from a vector's moving slots."""
    total = 0.0
    for k in range(len(slots.first)):
        slot = slots.first[k] + slots.spatial[k] * readings.place[i]
        if slot < len(slots.memory):
            total += readings.columns[i, k] * vector[slot]
    return total


@routine
def _settle(state: Floats, gains: Floats, start: int, end: int) -> None:
    """Update the state for the readings in a range, in one pass if there are three."""
    if end - start == _HELD:
        one, two, three = gains[start], gains[start + 1], gains[start + 2]
        for j in range(len(state)):
            own, x, y, z = state[j], one[j], two[j], three[j]
            for c in range(len(own)):
                own[c] -= x * one[c] + y * two[c] + z * three[c]
        return
    for i in range(start, end):
        for j in range(len(state)):
            add_multiple(state[j], -gains[i, j], gains[i])


@kernel
def forward(
    readings: Readings,
    slots: Slots,
    now: int,
    state: Floats,
    gains: Floats,
    variances: Floats,
    history: Floats,
) -> None:
    """Advance `state` from step `now`.

    A reading's row of `gains` is its covariance with the moving slots and then minus its
    innovations, all over their sd. If `history` has room, it gets the state before each jump.
    """
    steps, place, columns, values = readings
    first, spatial, memory, stationary, noise = slots
    moving, width = state.shape
    decay, jumps, settled = np.ones(width), 0, 0
    for i in range(len(steps)):
        if steps[i] != now or i - settled == _HELD:
            _settle(state, gains, settled, i)
            settled = i
        if steps[i] != now:
            _set_decay(memory, steps[i] - now, decay)
            for j in range(moving):
                own, factor = state[j], decay[j]
                if len(history):
                    for c in range(width):
                        history[jumps, j, c] = own[c]
                for c in range(width):
                    value = own[c] * factor * decay[c]
                    own[c] = 0.0 if abs(value) < _TINY else value
            now, jumps = steps[i], jumps + 1
        row = gains[i]
        for c in range(width):
            row[c] = 0.0
        row[width - 1] = -values[i]
        for k in range(len(first)):
            slot, weight = first[k] + spatial[k] * place[i], columns[i, k]
            if slot < moving:
                add_multiple(row, weight, state[slot])
                add_multiple(row[:moving], weight, stationary[slot])
            else:
                row[slot] -= weight
        for held in range(settled, i):
            add_multiple(row, -_loaded(readings, slots, i, gains[held]), gains[held])
        variance = noise + _loaded(readings, slots, i, row)
        variances[i], scale = variance, 1 / math.sqrt(variance)
        for c in range(width):
            row[c] *= scale
    _settle(state, gains, settled, len(steps))


@kernel
def backward(
    readings: Readings,
    slots: Slots,
    gains: Floats,
    variances: Floats,
    history: Floats,
    pulls: Floats,
    by_memory: Floats,
    by_stationary: Floats,
) -> float:
    """The adjoint of a `forward` from the first step, for `-sum(log(variances)) / 2` and more.

    `pulls` is the gradient of the rest by `gains`, and its last column becomes minus the whole
    gradient by the values. Returns that by the noise's variance.
    """
    steps, place, columns, _ = readings
    first, spatial, memory, _, _ = slots
    moving, width = len(memory), gains.shape[1]
    by_state, decay = np.zeros((moving, width)), np.ones(width)
    by_noise, jumps = 0.0, len(history)
    for i in range(len(steps) - 1, -1, -1):
        row, pull = gains[i], pulls[i]
        for j in range(moving):
            pull[j] -= dot(by_state[j], row)
            add_multiple(pull, -row[j], by_state[j])
        by_variance, scale = -(1 + dot(pull, row)) / (2 * variances[i]), 1 / math.sqrt(variances[i])
        by_noise += by_variance
        for c in range(width):
            pull[c] *= scale
        for k in range(len(first)):
            slot = first[k] + spatial[k] * place[i]
            if slot < moving:
                pull[slot] += by_variance * columns[i, k]
        for k in range(len(first)):
            slot, weight = first[k] + spatial[k] * place[i], columns[i, k]
            if slot < moving:
                add_multiple(by_state[slot], weight, pull)
                add_multiple(by_stationary[slot], weight, pull)
        if i and steps[i] != steps[i - 1]:
            lag, jumps = steps[i] - steps[i - 1], jumps - 1
            _set_decay(memory, lag, decay)
            before = history[jumps]
            for j in range(moving):
                total = 0.0
                for c in range(width):
                    total += by_state[j, c] * before[j, c] * decay[c]
                for c in range(moving):
                    total += by_state[c, j] * before[c, j] * decay[c]
                by_memory[j] += total * lag * memory[j] ** (lag - 1)
            for j in range(moving):
                for c in range(width):
                    by_state[j, c] *= decay[j] * decay[c]
    return by_noise


@kernel
def smooth(
    readings: Readings,
    slots: Slots,
    gains: Floats,
    variances: Floats,
    starts: Ints,
    decays: Floats,
    pulls: Floats,
) -> None:
    """By stop, the gradient of the readings' log density by a shift of the moving slots there.

    The slots start at mean 0. Stop t has the readings from `starts[t]` to `starts[t + 1]`.
    """
    _, place, columns, values = readings
    first, spatial = slots.first, slots.spatial
    stops, moving = decays.shape
    mean, pull, surprises = np.zeros(moving), np.zeros(moving), np.empty(len(values))
    for t in range(stops):
        for j in range(moving):
            mean[j] *= decays[t, j]
        for i in range(starts[t], starts[t + 1]):
            error = values[i] - _loaded(readings, slots, i, mean)
            surprises[i] = error / math.sqrt(variances[i])
            for j in range(moving):
                mean[j] += gains[i, j] * surprises[i]
    for t in range(stops - 1, -1, -1):
        for i in range(starts[t + 1] - 1, starts[t] - 1, -1):
            error = (surprises[i] - dot(pull, gains[i])) / math.sqrt(variances[i])
            for k in range(len(first)):
                slot = first[k] + spatial[k] * place[i]
                if slot < moving:
                    pull[slot] += columns[i, k] * error
        for j in range(moving):
            pulls[t, j] = pull[j]
            pull[j] *= decays[t, j]


@kernel
def accumulate(decays: Floats, shocks: Floats) -> None:
    """Turn (stop, slot) `shocks` into the autoregression that they drive."""
    for t in range(1, len(shocks)):
        for j in range(shocks.shape[1]):
            shocks[t, j] += decays[t, j] * shocks[t - 1, j]
