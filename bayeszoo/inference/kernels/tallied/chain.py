"""One chain on a tally, at a cost that does not depend on how many rows it stands for."""

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.jit import Floats, Ints
from bayeszoo.inference.kernels.mixture import marginal_moves
from bayeszoo.inference.kernels.mixture.chain import Chain, Marginal
from bayeszoo.inference.kernels.mixture.density import Points
from bayeszoo.inference.kernels.mixture.state import AtomPrior, Mixture
from bayeszoo.inference.kernels.mixture.summary import distinct_rows
from bayeszoo.inference.kernels.sticks import StickPrior
from bayeszoo.inference.kernels.tallied.cells import Cells, run_starts
from bayeszoo.inference.kernels.tallied.glide import Glide

DRAWS_NEEDED = 400, 20
"""Draws and tuning steps that usually do."""

_SCOUTED_ROWS = 1000
_FIRST_FINENESS = 2.5
_GROWTH = 1.5
_EASING = 1.1  # undoes refinements that a passing state called for
_GUIDING_ROWS = 10
_ROUNDS = 4  # a draw
_MOVES = 4000  # a round
_WORK = 4_000_000  # the most moves times points in a round, on several columns
_EXPANSION = 30


def worth_expanding(rows: Floats, counts: Ints) -> bool:
    """Whether a tally is better written out, for the label moves."""
    return bool(counts.sum() <= max(_SCOUTED_ROWS, _EXPANSION * len(rows) * (rows.shape[1] > 1)))


def typical_rows(rows: Floats, counts: Ints, most: int = _SCOUTED_ROWS) -> Floats:
    """Up to `most` of the rows that a tally stands for, evenly spaced along it."""
    ranks = np.cumsum(counts)
    size = min(most, ranks[-1])
    return rows[np.searchsorted(ranks, (np.arange(size) + 0.5) * (ranks[-1] / size))]


class TalliedMarginal(Marginal):
    """The marginal moves on a tally, whose likelihood warm-up may raise to a `power` below 1."""

    def __init__(self, rows: Floats, counts: Ints, resolution: Floats, state: Mixture) -> None:
        self._values, place, _ = distinct_rows(rows)
        self._counts = np.bincount(place, counts).astype(np.int64)
        self._resolution, self._shape = resolution, state.mean.shape
        self.rows, self._fineness = int(self._counts.sum()), _FIRST_FINENESS
        self.moves = _MOVES if rows.shape[1] == 1 else int(np.clip(_WORK / len(rows), 300, 10_000))
        self.temper(1.0, state)

    def temper(self, power: float, state: Mixture) -> None:
        """Count each row `power` times, on nodes that suit `state`."""
        self._power, self.guide = power, state
        self.exact = self._lay_out(self._values, self._counts)
        self._summarise(max(self._fineness / _EASING, _FIRST_FINENESS))

    def _summarise(self, fineness: float) -> None:
        """Cells are narrow in rank, in value, and beside each of the guide's components."""
        self.points, self._fineness, self._strikes = self.exact, fineness, 0.0
        if self._values.shape[1] == 1:
            values, guide = self._values[:, 0], self.guide
            cells = Cells.of(values, self._counts)
            held = guide.log_weights > np.log(_GUIDING_ROWS / (self._power * self.rows))
            squares = guide.cov.ravel() + (0.2 * (values[:, None] - guide.mean.ravel())) ** 2
            sds = np.sqrt(squares.min(1, where=held, initial=np.inf))
            ranks = np.arcsin((2 * np.cumsum(self._counts) - self._counts) / self.rows - 1)
            gaps = np.diff(values)
            # The default prior widens a component with its distance from the centre.
            centred = values - np.average(values, weights=self._counts)
            distances = np.arcsinh(centred / (3 * np.sqrt(cells.variance) or 1.0))
            plain = np.diff(8 / np.pi * ranks + 7.5 * distances)
            steps = fineness * np.maximum(plain, gaps / np.minimum(sds[1:], sds[:-1]))
            position = np.append(0, np.cumsum(np.minimum(steps, 1)))
            nodes, counts = cells.pooled(run_starts(np.floor(position))).nodes()
            if len(nodes) < 0.75 * len(values):
                self.points = self._lay_out(nodes[:, None], counts)
        self._ledger = marginal_moves.empty_ledger(self.points)
        self.error = None

    def _lay_out(self, values: Floats, counts: Ints) -> Points:
        points = super()._lay_out(values, counts)
        return points._replace(weight=self._power * points.weight)


class TalliedChain(Chain):
    """Marginal moves and, on one column, paths along the ridge. Needs free weights and means."""

    _marginal: TalliedMarginal

    def __init__(
        self,
        rng: Generator,
        rows: Floats,
        counts: Ints,
        resolution: Floats,
        sticks: StickPrior,
        prior: AtomPrior,
        state: Mixture,
    ) -> None:
        known = ~np.isnan(rows).all(axis=1)
        rows, counts = rows[known], counts[known]
        self.rng, self._rows, self._resolution = rng, typical_rows(rows, counts), resolution
        self._marginal = TalliedMarginal(rows, counts, resolution, state)
        self._glide = Glide(self._rows, resolution[0]) if rows.shape[1] == 1 else None
        self._scouted = False
        self.restart(sticks, prior, state)

    def _rounds(self, count: int, tuning: bool) -> None:
        marginal = self._marginal
        for _ in range(count):
            if tuning:
                marginal.guide = self.state
            marginal.run(self, self.shares(), marginal.moves, tuning)
            if self._glide and self._glide.run(self, marginal.points, marginal.exact, tuning):
                marginal.error = None

    def _scout(self) -> None:
        """Let the rows in by degrees, so that the state is never far from a narrowing posterior."""
        super()._scout()
        marginal, rows = self._marginal, float(len(self._rows))
        while rows < marginal.rows:
            marginal.temper(rows / marginal.rows, self.state)
            self._rounds(_ROUNDS, True)
            rows *= _GROWTH
        marginal.temper(1.0, self.state)

    def advance(self, draws: int, thin: int, tuning: bool) -> Mixture:
        """See `Chain.advance`."""
        if tuning and not self._scouted:
            self._scout()
        out = self.blank(draws)
        for draw in range(draws):
            self._rounds(thin * _ROUNDS, tuning)
            for stored, part in zip(out, self.state, strict=True):
                stored[draw] = part
        return out
