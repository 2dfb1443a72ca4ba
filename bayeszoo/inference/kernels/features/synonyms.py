"""Joint flips of two or three features whose weights nearly cancel.

If one feature is the sum or difference of others, a row has two spellings that no single flip
connects, and the spare feature would never die out.
"""

import math

from numpy.random import Generator

from bayeszoo.inference.kernels.draws import accept
from bayeszoo.inference.kernels.features.moves import mirror, set_entry
from bayeszoo.inference.kernels.features.state import (
    Prior,
    State,
    Work,
    block_of,
    dot,
    list_used,
    share_shape,
)
from bayeszoo.inference.kernels.jit import Floats, routine

_FARTHEST = 48.0  # the squared distance, in noise sds, beyond which no row would change

type Combination = tuple[int, int, int, float, float]
"""Three slots, the last -1 if there are two; and the signs of the second and third."""


@routine
def _respell(rng: Generator, prior: Prior, state: State, work: Work, joint: Combination) -> None:
    """Offer the joint flip, in whichever direction it is open, to every row."""
    slots, signs, count = joint[:3], (1.0, joint[3], joint[4]), 2 + (joint[2] >= 0)
    change, overlap, distance = work.by_latent[0], work.by_slot, 0.0
    for c in range(len(change)):
        total = 0.0
        for i in range(count):
            total += signs[i] * state.weights[slots[i], c]
        change[c] = total * work.precision[c]
        distance += total * change[c]
    for slot in range(len(overlap)):
        overlap[slot] = dot(state.weights[slot], change)
    for n in range(len(state.z)):
        z = state.z[n]
        way, open_to_row = 1.0 - 2.0 * z[slots[0]], True
        for i in range(count):
            open_to_row &= 1.0 - 2.0 * z[slots[i]] == way * signs[i]
            open_to_row &= work.sizes[slots[i]] > z[slots[i]]
        if not open_to_row:
            continue
        odds = 1.0
        for i in range(count):
            b, others = block_of(prior, slots[i]), work.sizes[slots[i]] - z[slots[i]]
            own = (others + share_shape(prior, state.alpha[b], b)) / (prior.rows[b] - others)
            odds *= 1 / own if z[slots[i]] else own * prior.eligible[b, n]
        ratio = way * (dot(work.y[n], change) - dot(overlap, z)) - distance / 2
        if accept(rng, ratio + math.log(odds)):
            for i in range(count):
                set_entry(state, work, n, slots[i], not z[slots[i]])
                mirror(work, slots[i])


@routine
def _scan(
    rng: Generator, prior: Prior, state: State, work: Work, inner: Floats, count: int, rate: float
) -> float:
    """Try each combination with `rate` times its promise; return the sum of their promises."""
    total, luck = 0.0, rng.random()
    for i in range(count):
        for j in range(i):
            for second in (-1.0, 1.0):
                pair = inner[i, i] + inner[j, j] + 2 * second * inner[i, j]
                for k in range(-1, j):
                    distance, third = pair, 0.0
                    if k >= 0:
                        across = inner[i, k] + second * inner[j, k]
                        distance, third = pair + inner[k, k] - 2 * abs(across), -1.0
                        third = 1.0 if across < 0 else third
                    if distance < _FARTHEST:
                        promise = math.exp(-distance / 8)
                        total, luck = total + promise, luck - min(rate * promise, 1.0)
                        if luck < 0:
                            last, luck = work.used[k] if k >= 0 else -1, luck + 1
                            joint = work.used[i], work.used[j], last, second, third
                            _respell(rng, prior, state, work, joint)
    return total


@routine
def respell_rows(rng: Generator, prior: Prior, state: State, work: Work) -> None:
    """Given the latents and the weights. The tallies stay up to date."""
    count = list_used(prior, work) - (len(prior.factor) - len(state.alpha))
    inner, scaled = work.factor, work.by_latent[0]
    for i in range(count):
        for c in range(len(scaled)):
            scaled[c] = state.weights[work.used[i], c] * work.precision[c]
        for j in range(i + 1):
            inner[i, j] = dot(scaled, state.weights[work.used[j]])
    total = _scan(rng, prior, state, work, inner, count, 0.0)
    if total > 0:
        _scan(rng, prior, state, work, inner, count, min(count / total, 4.0))
