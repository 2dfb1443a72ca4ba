"""A chain that steps on stand-ins for very many rows, and lets the rows accept or refuse."""

import math

from numpy.random import Generator

from bayeszoo.inference.kernels.draws import accept
from bayeszoo.inference.kernels.shifted.chain import Chain, Problem, State, mean_and_sd
from bayeszoo.inference.kernels.shifted.state import SIGMA
from bayeszoo.inference.strata_sketch import StrataSketch

MANY = 300_000
"""Individuals, below which stand-ins would seldom be much fewer than the rows."""

SAVING = 2
"""How many times fewer the stand-ins must be, to pay for the correction."""

WIDTH = 0.25
"""Of a stratum's cells, in sigmas."""


class ScreenedChain:
    """Visits the rows once a step, where a plain `Chain` does so some fifteen times.

    A step or its reversal, at even odds, is reversible under the stand-ins' posterior. The ratio
    of the two likelihoods then corrects it exactly.
    """

    def __init__(self, rng: Generator, problem: Problem, state: State) -> None:
        self._chain = Chain(rng, problem, state)
        self._width = WIDTH * (mean_and_sd(*problem.rows[:2])[1] or 1.0) / 4
        self.move_to(problem, state)

    def move_to(self, problem: Problem, state: State) -> None:
        """Go on from this state, with what was tuned."""
        self._rows = rows = problem.rows
        self._error: float | None = None
        self._many = rows.counts.sum() > MANY
        self._chain.problem, self._chain.state = problem, state
        if self._many:
            sketch = StrataSketch.of(rows.values, rows.counts, rows.stratum, rows.values)
            sketch = sketch.pooled(self._width)
            values, counts, cell = sketch.nodes()
            if SAVING * len(values) <= len(rows.values):
                few = rows._replace(values=values, counts=counts, stratum=sketch.stratum[cell])
                self._chain.problem = problem._replace(rows=few)

    def _tune(self, thin: int) -> State:
        state, self._error = self._chain.advance(thin, True), None
        wanted = WIDTH * state.components.scales[SIGMA]
        if self._many and abs(math.log(wanted / self._width)) > 0.2:
            self._width = wanted
            self.move_to(self._chain.problem._replace(rows=self._rows), state)
        return state

    def _present_error(self) -> float:
        chain = self._chain
        return chain.log_likelihood(self._rows) - chain.log_likelihood(chain.problem.rows)

    def advance(self, thin: int, tuning: bool) -> State:
        """The state `thin` steps on. Tuning steps go uncorrected."""
        chain = self._chain
        if tuning:
            return self._tune(thin)
        if chain.problem.rows is self._rows:
            return chain.advance(thin, False)
        if self._error is None:
            self._error = self._present_error()
        for _ in range(thin):
            before = chain.state.copy()
            if chain.rng.random() < 0.5:
                chain.advance(1, False)
            else:
                chain.retreat()
            if accept(chain.rng, (error := self._present_error()) - self._error):
                self._error = error
            else:
                chain.state = before
        return chain.state
