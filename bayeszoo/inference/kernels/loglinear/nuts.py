"""Multinomial NUTS, with the leapfrog steps of `orbits`."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels import blas
from bayeszoo.inference.kernels.draws import accept
from bayeszoo.inference.kernels.jit import Floats, inline, kernel, routine
from bayeszoo.inference.kernels.linalg import add_multiple, copy
from bayeszoo.inference.kernels.loglinear.density import Scratch, Target, log_density, scratch_for
from bayeszoo.inference.kernels.orbits import orbit, squares
from bayeszoo.inference.kernels.special import log_add

DEPTH = 9
LONGEST_STEP = 1.2
"""Three of these pass half an orbit, at which a trajectory turns."""

_DIVERGENCE, _ACCEPTANCE = 1000.0, 0.9


class Guess(NamedTuple):
    """A Gaussian: its mean, and the upper factor `U` of its precision `U'U`."""

    mode: Floats
    factor: Floats


class _Path(NamedTuple):
    """The points of one trajectory, which grows both ways from the middle row."""

    z: Floats
    momentum: Floats
    force: Floats  # beyond the Gaussian's
    energy: Floats
    x: Floats  # the coefficients at one point


@inline
def _coefficients(guess: Guess, z: Floats, x: Floats) -> None:
    copy(z, x)
    blas.solve(guess.factor, len(x), x)
    add_multiple(x, 1.0, guess.mode)


@routine
def _arrive(
    target: Target, guess: Guess, scratch: Scratch, path: _Path, at: int, kick: float
) -> None:
    """Set the force at a point, give its momentum that `kick`, and set its energy."""
    force, momentum = path.force[at], path.momentum[at]
    _coefficients(guess, path.z[at], path.x)
    energy = -log_density(target, path.x, scratch, force)
    blas.whiten_vector(guess.factor, len(force), force)
    add_multiple(force, 1.0, path.z[at])
    add_multiple(momentum, kick, force)
    energy += 0.5 * squares(momentum)
    path.energy[at] = math.inf if math.isnan(energy) else energy


@inline
def _depart(path: _Path, at: int, to: int, step: float) -> None:
    """Half a kick, and the Gaussian's orbit."""
    copy(path.z[at], path.z[to])
    copy(path.momentum[at], path.momentum[to])
    add_multiple(path.momentum[to], 0.5 * step, path.force[at])
    orbit(step, path.z[to], path.momentum[to])


@inline
def _closing(path: _Path, first: int, last: int) -> bool:
    early, late = 0.0, 0.0
    for k in range(len(path.x)):
        gap = path.z[last, k] - path.z[first, k]
        early, late = early + gap * path.momentum[first, k], late + gap * path.momentum[last, k]
    return early < 0 or late < 0


@routine
def _turned(path: _Path, one: int, other: int) -> bool:
    """Whether the tree with these ends turns, or either half of it with one more point."""
    first, last = min(one, other), max(one, other)
    half = (first + last) // 2
    return (
        _closing(path, first, last) or _closing(path, first, half + 1) or _closing(path, half, last)
    )


@routine
def _transition(
    rng: Generator, target: Target, guess: Guess, scratch: Scratch, path: _Path, step: float
) -> tuple[int, int, float, bool]:
    """From the middle point: the one chosen, the steps, their mean acceptance, any divergence."""
    low = high = chosen = 2**DEPTH
    energy, weight, steps, acceptance = path.energy[chosen], 0.0, 0, 0.0
    for depth in range(DEPTH):
        way = 1 if rng.random() < 0.5 else -1
        at, proposed, added = high if way > 0 else low, chosen, -math.inf
        for count in range(1, 2**depth + 1):
            _depart(path, at, at + way, way * step)
            at, steps = at + way, steps + 1
            _arrive(target, guess, scratch, path, at, 0.5 * way * step)
            gain = energy - path.energy[at]
            acceptance += math.exp(min(gain, 0.0))
            if gain < -_DIVERGENCE:
                return chosen, steps, acceptance / steps, True
            added = log_add(added, gain)
            proposed = at if accept(rng, gain - added) else proposed
            span = 2
            while count % span == 0:  # the subtrees that this point completes
                if _turned(path, at, at - way * (span - 1)):
                    return chosen, steps, acceptance / steps, False
                span *= 2
        chosen = proposed if accept(rng, added - weight) else chosen
        weight, low, high = log_add(weight, added), min(low, at), max(high, at)
        if _turned(path, low, high):
            break
    return chosen, steps, acceptance / steps, False


@routine
def _quarter_turn(
    rng: Generator, target: Target, guess: Guess, scratch: Scratch, path: _Path, at: int
) -> int:
    """One Metropolis step of a quarter orbit, into row 0, which no trajectory reaches.

    Half an orbit only mirrors a point, and so leaves its distance from the mode as it was.
    """
    momentum = path.momentum[at]
    energy = path.energy[at] - 0.5 * squares(momentum)
    for k in range(len(momentum)):
        momentum[k] = rng.standard_normal()
    energy += 0.5 * squares(momentum)
    _depart(path, at, 0, math.pi / 2)
    _arrive(target, guess, scratch, path, 0, math.pi / 4)
    return 0 if accept(rng, energy - path.energy[0]) else at


@kernel
def advance(
    rng: Generator,
    target: Target,
    guess: Guess,
    z: Floats,
    pace: Floats,
    tuning: bool,
    draws: int,
    thin: int,
) -> tuple[Floats, Floats]:
    """Draws of the coefficients, and by draw the leapfrog steps and the divergences.

    Moves `z`, and while `tuning` the `pace`: the step size and how often it has been adapted.
    """
    size, middle = len(z), 2**DEPTH
    rows = np.empty((3, 2 * middle, size))
    path = _Path(rows[0], rows[1], rows[2], np.empty(2 * middle), np.empty(size))
    scratch, drawn, stats = scratch_for(target), np.empty((draws, size)), np.zeros((draws, 2))
    for draw in range(draws):
        for _ in range(thin):
            for k in range(size):
                path.z[middle, k], path.momentum[middle, k] = z[k], rng.standard_normal()
            _arrive(target, guess, scratch, path, middle, 0.0)
            at, steps, acceptance, diverged = _transition(
                rng, target, guess, scratch, path, pace[0]
            )
            copy(path.z[_quarter_turn(rng, target, guess, scratch, path, at)], z)
            stats[draw, 0] += steps
            stats[draw, 1] += diverged
            if tuning:
                pace[1] += 1
                change = math.exp((acceptance - _ACCEPTANCE) / math.sqrt(pace[1]))
                pace[0] = min(pace[0] * change, LONGEST_STEP)
        _coefficients(guess, z, drawn[draw])
    return drawn, stats
