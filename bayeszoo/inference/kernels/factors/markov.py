"""The Markov buffet as a prior of the factor sweep."""

from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.factors import switching
from bayeszoo.inference.kernels.factors.paths import START, redraw_paths
from bayeszoo.inference.kernels.factors.prior import Odds, Prior
from bayeszoo.inference.kernels.factors.state import Cells, Flags, State
from bayeszoo.inference.kernels.factors.switching import GAIN, LOSS, OFF, ON, Switching
from bayeszoo.inference.kernels.jit import Floats, Ints


@dataclass
class MarkovPrior(Prior):
    """Each feature has its own chances of a gain and of a loss, which all series share."""

    rates: Switching

    def __post_init__(self) -> None:
        follows = self.rates.follows
        # A row's context says whether it has a year before it, and one after it.
        context = follows + 2 * np.append(follows[1:], False)
        features = len(self.rates.logs)
        given = {"context": context, "follows": follows, "unary": np.zeros((4, features))}
        self._odds = Odds.of(len(follows), features, **given)
        self._edges = np.flatnonzero(np.append(~follows, True))

    def _moves(self) -> Floats:
        """Log probabilities by (feature, state before or START, state)."""
        logs = self.rates.logs
        moves = np.empty((len(logs), 3, 2))
        moves[:, 0, 1], moves[:, 1, 0] = logs.T
        moves[:, 0, 0], moves[:, 1, 1] = np.log(-np.expm1(logs.T))
        stationary = logs[:, ::-1] - np.logaddexp(*logs.T)[:, None]
        moves[:, START] = (moves[:, OFF], moves[:, ON], stationary)[self.rates.initial]
        return moves

    def odds(self) -> Odds:
        """See `Prior.odds`."""
        moves, unary = self._moves(), self._odds.unary
        after_off, after_on, at_start = (moves[..., 1] - moves[..., 0]).T
        unary[0], unary[1] = at_start, after_off
        unary[2:] = unary[:2] + (moves[:, 1, 0] - moves[:, 0, 0])
        self._odds.pair[:] = after_on - after_off
        return self._odds

    def update(self, rng: Generator, z: Flags) -> None:
        """See `Prior.update`."""
        switching.redraw(rng, self.rates, *switching.tally(self.rates, z))

    def values(self) -> dict[str, np.ndarray]:
        """See `Prior.values`."""
        logs, shapes = self.rates.logs, self.rates.shapes
        alpha = np.array(shapes[0, GAIN, 0] * len(logs))
        return {"alpha": alpha, "rarity": -logs[:, GAIN], "log loss": logs[:, LOSS].copy()}

    def refit(self, rng: Generator, z: Flags, proposed: Flags, slots: Ints) -> tuple[Self, float]:
        """See `Prior.refit`."""
        other = copy(self)
        other.rates = self.rates._replace(
            logs=self.rates.logs.copy(), shapes=self.rates.shapes.copy()
        )
        new, old = (
            switching.weigh(rng, rates, *switching.tally(rates, own.take(slots, 1)), slots, afresh)
            for rates, own, afresh in ((other.rates, proposed, True), (self.rates, z, False))
        )
        return other, new - old

    def redraw_rows(self, rng: Generator, cells: Cells, state: State) -> bool:
        """Redraw each series' paths of the used features, two at a time."""
        used = np.flatnonzero(state.z[:, : state.features].any(0))
        slots = np.append(used, np.arange(state.features, len(state.shape)))
        z, moves = state.z.take(slots, 1), self._moves()[used]
        redraw_paths(rng, cells, self._edges, z, state.loadings[slots], moves, 2)
        state.z[:, slots] = z
        return True
