"""Classifiers whose log odds are sums of `weights`, (class, cell).

A row lists its cells, -1 for a missing one, and cell 0 is in every row. `starts` has the first cell
of that constant and of each feature, and then the number of cells.
"""

import math
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.jit import Floats, Ints, inline, kernel, routine
from bayeszoo.inference.kernels.linalg import dot

_REMEMBERED, _MOST_STEPS = 10, 1000  # of L-BFGS
_CLOSE = 1e-4  # a slope's square; by the prior, the mode is then under half as many nats away
_NEAR = 0.05  # a refit's last step gains fewer nats


class Learner(NamedTuple):
    """Naive Bayes with this `shape` in each cell; or if `steps` is not empty, logistic.

    The steps are those of all the classes but the last, against it. With the `same_rows` as gave
    them, the first is linear in the counts, and is taken from `bases` as if they were the slope.
    """

    starts: Ints
    shape: float
    bases: Floats  # (batch, class, cell)
    steps: Floats  # (batch, weight, weight): the inverse curvature at the pooled fit
    same_rows: bool = True


class Room(NamedTuple):
    """For `classify`. The rows come last, so that its arithmetic runs in vector registers."""

    logs: Floats  # (class, row)
    chances: Floats
    scales: Floats  # (row,)
    gaps: Floats  # (cell,)


@kernel
def room_for(classes: int, width: int, rows: int) -> Room:
    """Unset."""
    logs, chances = np.empty((classes, rows)), np.empty((classes, rows))
    return Room(logs, chances, np.empty(rows), np.empty(width))


@routine
def _mix(out: Floats, own: float, other: float, values: Floats) -> None:
    """`out = own * out + other * values`."""
    for i in range(len(out)):
        out[i] = own * out[i] + other * values[i]


@inline
def softmax(odds: Floats) -> None:
    """Turn log odds into chances, none of which is 0."""
    top, total = -math.inf, 0.0
    for k in range(len(odds)):
        top = max(top, odds[k])
    for k in range(len(odds)):
        odds[k] = math.exp(max(odds[k] - top, -400.0)) if odds[k] < top else 1.0
        total += odds[k]
    for k in range(len(odds)):
        odds[k] /= total


@inline
def _chances(weights: Floats, cells: Ints, row: int, out: Floats) -> None:
    for k in range(len(out)):
        odds = 0.0
        for slot in range(cells.shape[1]):
            if cells[row, slot] >= 0:
                odds += weights[k, cells[row, slot]]
        out[k] = odds
    softmax(out)


@kernel
def class_chances(weights: Floats, cells: Ints) -> Floats:
    """(row, class)."""
    chances = np.empty((len(cells), len(weights)))
    for row in range(len(cells)):
        _chances(weights, cells, row, chances[row])
    return chances


@kernel
def shared_counts(cells: Ints, shares: Floats, width: int) -> Floats:
    """(class, cell), from each row's share in each class."""
    counts = np.zeros((shares.shape[1], width))
    for row in range(len(cells)):
        for cell in cells[row]:
            for k in range(len(counts) if cell >= 0 else 0):
                counts[k, cell] += shares[row, k]
    return counts


@kernel
def pair_counts(cells: Ints, shares: Floats, width: int) -> Floats:
    """(cell, cell): the summed shares of the rows that have both."""
    counts = np.zeros((width, width))
    for row in range(len(cells)):
        for first in cells[row]:
            for second in cells[row]:
                if first >= 0 and second >= 0:
                    counts[first, second] += shares[row]
    return counts


@kernel
def naive_bayes(starts: Ints, shape: float, counts: Floats) -> Floats:
    """The weights, with `shape` added to each count."""
    weights = np.empty_like(counts)
    for k in range(len(counts)):
        weights[k, 0] = math.log(counts[k, 0] + shape)
        for feature in range(1, len(starts) - 1):
            total = 0.0
            for cell in range(starts[feature], starts[feature + 1]):
                total += counts[k, cell] + shape
            for cell in range(starts[feature], starts[feature + 1]):
                weights[k, cell] = math.log((counts[k, cell] + shape) / total)
    return weights


@routine
def classify(weights: Floats, cells: Ints, room: Room) -> None:
    """Set the rows' `chances` in `room`, and their `logs`."""
    last, scales, gaps = len(weights) - 1, room.scales, room.gaps
    scales[:] = 0.0
    room.logs[last, :] = 0.0
    for k in range(last):
        logs = room.logs[k]
        for i in range(len(gaps)):
            gaps[i] = weights[k, i] - weights[last, i]
        for row in range(len(cells)):
            odds = 0.0
            for slot in range(1, cells.shape[1]):
                cell = cells[row, slot]
                if cell >= 0:
                    odds += gaps[cell]
            logs[row] = odds + gaps[0]
        for row in range(len(scales)):
            scales[row] = logs[row] if logs[row] > scales[row] else scales[row]
    for k in range(last + 1):
        logs, chances = room.logs[k], room.chances[k]
        for row in range(len(scales)):
            logs[row] -= scales[row]
            chances[row] = special.exp(logs[row])
    scales[:] = 0.0
    for k in range(last + 1):
        _mix(scales, 1.0, 1.0, room.chances[k])
    for k in range(last + 1):
        chances = room.chances[k]
        for row in range(len(scales)):
            chances[row] /= scales[row]
    for row in range(len(scales)):
        scales[row] = special.log(scales[row])
    for k in range(last + 1):
        _mix(room.logs[k], 1.0, -1.0, scales)


@routine
def _loss(weights: Floats, cells: Ints, labels: Ints, room: Room, slope: Floats) -> float:
    """Minus the log posterior. Sets its `slope`."""
    classify(weights, cells, room)
    loss, last = 0.0, len(weights) - 1
    slope[:] = 0.0
    for row in range(len(cells)):
        loss -= room.logs[np.uint64(labels[row]), row]
    for k in range(last):
        own, chances, total = slope[k], room.chances[k], 0.0
        for row in range(len(cells)):
            miss = chances[row] - (labels[row] == k)
            total += miss
            for slot in range(1, cells.shape[1]):
                cell = cells[row, slot]
                if cell >= 0:
                    own[cell] += miss
        own[0] = total
    for k in range(last + 1):  # the likelihood's slopes sum to zero over the classes
        if k < last:
            _mix(slope[last], 1.0, -1.0, slope[k])
        _mix(slope[k], 1.0, 1.0, weights[k])
        loss += dot(weights[k], weights[k]) / 2
    return loss


@routine
def _descent(moves: Floats, turns: Floats, done: int, parts: Floats, step: Floats) -> None:
    """Turn a slope into a step, by the last moves and the changes of slope that they made."""
    oldest = max(done - _REMEMBERED, 0)
    for past in range(done - 1, oldest - 1, -1):
        at = past % _REMEMBERED
        parts[at] = dot(moves[at], step) / dot(moves[at], turns[at])
        _mix(step, 1.0, -parts[at], turns[at])
    at = (done - 1) % _REMEMBERED
    scale = dot(moves[at], turns[at]) / dot(turns[at], turns[at]) if done else 0.01
    _mix(step, scale, 0.0, step)
    for past in range(oldest, done):
        at = past % _REMEMBERED
        _mix(step, 1.0, parts[at] - dot(turns[at], step) / dot(moves[at], turns[at]), moves[at])


@kernel
def logistic(cells: Ints, labels: Ints, start: Floats) -> Floats:
    """The weights at the mode, under standard normal priors, by L-BFGS.

    SciPy's own steps would cost more than all the rest of a small batch.
    """
    weights, slope = start.copy(), np.zeros(start.shape)
    room = room_for(len(start), start.shape[1], len(cells))
    flat, slopes, step = weights.reshape(-1), slope.reshape(-1), np.zeros(start.size)
    moves, turns = np.zeros((_REMEMBERED, start.size)), np.zeros((_REMEMBERED, start.size))
    parts, loss = np.empty(_REMEMBERED), _loss(weights, cells, labels, room, slope)
    for done in range(_MOST_STEPS):
        if dot(slopes, slopes) < _CLOSE:
            break
        _mix(step, 0.0, 1.0, slopes)
        _descent(moves, turns, done, parts, step)
        last, at = loss, done % _REMEMBERED
        _mix(turns[at], 0.0, 1.0, slopes)
        _mix(flat, 1.0, -1.0, step)
        loss = _loss(weights, cells, labels, room, slope)
        while loss > last * (1 + 1e-12):
            _mix(step, 0.5, 0.0, step)
            _mix(flat, 1.0, 1.0, step)
            loss = _loss(weights, cells, labels, room, slope)
        _mix(moves[at], 0.0, 1.0, step)
        _mix(turns[at], 1.0, -1.0, slopes)
    return weights


@routine
def _shift(weights: Floats, scale: float, step: Floats) -> None:
    """Move the classes against the last, keeping each cell's sum, as the prior likes best."""
    for k in range(len(weights) - 1):
        own = step[k * weights.shape[1] :]
        for other in range(len(weights)):
            _mix(weights[other], 1.0, scale * (int(other == k) - 1 / len(weights)), own)


@kernel
def refit(learner: Learner, batch: int | np.integer, cells: Ints, labels: Ints) -> Floats:
    """The weights for one batch. A logistic fit takes Newton's steps, under a fixed curvature."""
    slope = np.zeros(learner.bases.shape[1:])
    counted = learner.same_rows or not len(learner.steps)
    for row in range(len(cells) if counted else 0):
        for slot in range(cells.shape[1]):
            cell = cells[row, slot]
            if cell >= 0:
                slope[np.uint64(labels[row]), cell] += 1.0
    if not len(learner.steps):
        return naive_bayes(learner.starts, learner.shape, slope)
    weights, steps, slopes = learner.bases[batch].copy(), learner.steps[batch], slope.reshape(-1)
    step, loss = np.empty(len(steps)), math.inf
    room = room_for(len(weights), weights.shape[1], len(cells))
    for done in range(_MOST_STEPS):
        for i in range(len(step)):
            step[i] = dot(steps[i], slopes)
        scale = -1.0 if done else 1.0
        _shift(weights, scale, step)
        if done and dot(step, slopes) / 2 < _NEAR:
            break
        last, loss = loss, _loss(weights, cells, labels, room, slope)
        while loss > last + 1e-9:
            scale /= 2
            _shift(weights, -scale, step)
            loss = _loss(weights, cells, labels, room, slope)
    return weights
