"""One chain of a latent feature model."""

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.features import (
    collapsed,
    latents,
    marginal,
    moves,
    regression,
    synonyms,
)
from bayeszoo.inference.kernels.features.state import LEVELS, Cells, Prior, State, Work, make_work
from bayeszoo.inference.kernels.jit import Floats, Ints, kernel
from bayeszoo.inference.kernels.linalg import copy

SCHEDULE = {"sweep": 1, "complement": 1, "xor": 2, "split": 1, "birth": 1, "switch": 1}
SCHEDULE |= {"respell": 1, "flip": 1, "nudge": 2, "stretch": 1, "threshold": 1}
"""How often a cycle tries each move."""

SWEEP, COMPLEMENT, XOR, SPLIT, BIRTH, SWITCH, RESPELL, FLIP, NUDGE, STRETCH, THRESHOLD = range(11)

_FIRST_ROWS, _GROWTH = 16, 1.3


@kernel
def _begin(
    rng: Generator, cells: Cells, prior: Prior, state: State, work: Work, known: int
) -> None:
    """Draw the latents given a state. The rows after the `known` ones choose features first."""
    regression.set_scales(cells, prior, state, work)
    regression.tally(state, work)
    latents.set_means(cells, state, work)
    latents.set_thresholds(cells, state.gaps)
    latents.draw_winners(rng, cells, work)
    for _ in range(3):
        marginal.flip_rows(rng, cells, prior, state, work, known)
    latents.draw_latents(rng, cells, work)
    regression.tally(state, work)


@kernel
def _advance(
    rng: Generator,
    cells: Cells,
    prior: Prior,
    state: State,
    work: Work,
    room: Floats | None,
    tries: Ints,
    cycles: int,
    out: State,
) -> None:
    """Fill `out` with draws that are `cycles` apart. Without `room`, every known cell is exact."""
    for draw in range(len(out.z)):
        for _ in range(cycles):
            if prior.collapsed:
                for _ in range(tries[SWEEP]):
                    collapsed.sweep(rng, cells, prior, state, work)
                    regression.tally(state, work)
                regression.anchor_noise(prior, state, work)
                for b in range(len(state.alpha)):
                    for i in range(tries[COMPLEMENT] + tries[XOR]):
                        moves.recode(rng, cells, prior, state, work, b, i < tries[XOR])
                    for i in range(tries[SPLIT] + tries[BIRTH]):
                        moves.split_or_merge(rng, cells, prior, state, work, b, i < tries[BIRTH])
                    for _ in range(tries[SWITCH] * prior.nested[b]):
                        moves.switch(rng, cells, prior, state, work, b)
                regression.log_joint(cells, prior, state, work)  # sigma may be a refused move's
                regression.draw_weights(rng, cells, prior, state, work)
            for _ in range(tries[RESPELL]):
                synonyms.respell_rows(rng, prior, state, work)
            regression.draw_scales(rng, cells, prior, state, work)
            regression.draw_alphas(rng, prior, state, work)
            if room is not None:
                latents.set_means(cells, state, work)
                latents.read_winners(cells, work)
                for _ in range(tries[FLIP]):
                    marginal.flip_rows(rng, cells, prior, state, work, 0)
                for _ in range(tries[NUDGE] * prior.collapsed):
                    marginal.nudge_weights(rng, cells, prior, state, work)
                for _ in range(tries[STRETCH] * prior.collapsed * (len(cells.labelled) > 0)):
                    marginal.stretch_columns(rng, cells, prior, state, work)
                for _ in range(tries[THRESHOLD]):
                    marginal.move_thresholds(rng, cells, prior, state, work, room)
                latents.draw_latents(rng, cells, work)
                regression.tally(state, work)
        if prior.collapsed:
            regression.draw_unused(rng, cells, prior, state, work)
        copy(state.z, out.z[draw])
        copy(state.weights, out.weights[draw])
        copy(state.alpha, out.alpha[draw])
        copy(state.scale, out.scale[draw])
        copy(state.sigma, out.sigma[draw])
        copy(state.gaps, out.gaps[draw])


class Chain:
    """A state that moves. The rows after the `known` ones are given features as it starts."""

    def __init__(
        self, rng: Generator, cells: Cells, prior: Prior, state: State, known: int | None = None
    ) -> None:
        self.rng, self.cells, self.prior, self.state = rng, cells, prior, state
        self.work = make_work(len(state.z), *state.weights.shape)
        exact = prior.collapsed and cells.exact == len(cells.owner)
        self.room = None if exact else np.zeros((2, cells.labelled[:, LEVELS].max(initial=0)))
        _begin(rng, cells, prior, state, self.work, len(state.z) if known is None else known)

    def advance(self, draws: int, cycles: int, schedule: dict[str, int] = SCHEDULE) -> State:
        """The next `draws` states, stacked."""
        out = State._make(np.empty((draws, *part.shape), part.dtype) for part in self.state)
        tries = np.array([schedule.get(move, 0) for move in SCHEDULE])
        problem = self.cells, self.prior, self.state, self.work
        _advance(self.rng, *problem, self.room, tries, cycles, out)
        return out


def grown(rng: Generator, cells: Cells, prior: Prior, state: State, effort: int) -> Chain:
    """A chain that has met its rows a few at a time, in random order.

    This tempers the posterior: on few rows the moves cross between modes that many rows would
    wall off, and cost little. `effort` is the number of cycles on the last share of the rows.
    """
    order, known, size = rng.permutation(len(state.z)), 0, _FIRST_ROWS
    while size < len(order):
        rows = order[:size]
        part = state._replace(z=state.z[rows])
        cycles = int(effort * min((len(order) / size) ** 0.5, 8))
        Chain(rng, cells.take(rows), prior.take(rows), part, known or None).advance(1, cycles)
        state.z[rows], known, size = part.z, size, int(size * _GROWTH)
    if known:
        part = state._replace(z=state.z[order])
        Chain(rng, cells.take(order), prior.take(order), part, known)
        state.z[order] = part.z
    return Chain(rng, cells, prior, state)
