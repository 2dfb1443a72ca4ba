"""The features of a new row: their prior, and its likelihood with them summed out."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, gammaln, log_expit, logsumexp
from threadpoolctl import threadpool_limits

from bayeszoo.inference.kernels.factors.row_search import SEARCHES, Draw, Rows, sum_patterns
from bayeszoo.models.factors._matrix import Matrix

LEAST_LOG = -69.0
"""Log loadings are raised to this, since single precision goes subnormal, and slow, soon below."""

_CERTAIN = 1e6  # stands for infinite log odds


@dataclass(frozen=True)
class RowPrior:
    """p(z | parameters) of new rows, at each kept draw.

    A row has a context, such as its stratum. It picks one of that context's components, and takes
    each slot independently at the component's odds. A restriction then reweighs by the count::

        p(z) = sum_m exp(log_weights[m]) prod_k Bernoulli(z[k] | expit(log_odds[m, k]))
        p(z) = exp(log_counts[sum(z)]) p(z | sum(z), log_odds)       if restricted

    Attributes
    ----------
    log_odds
        (draw, context, component, slot). They may be infinite, unless there are `log_counts`.
    context
        (row,); by default the first.
    log_weights
        (draw, component), summing to 1; by default there is one component.
    log_counts
        (draw, slot + 1): the law of a row's number of features, which may have gaps of -inf.
        It needs one context and one component.
    """

    log_odds: np.ndarray
    context: np.ndarray | None = None
    log_weights: np.ndarray | None = None
    log_counts: np.ndarray | None = None

    def _contexts(self, rows: int) -> np.ndarray:
        return np.zeros(rows, np.int64) if self.context is None else self.context.astype(np.int64)

    def _odds(self, draw: int) -> np.ndarray:
        return np.clip(self.log_odds[draw].astype(float), -_CERTAIN, _CERTAIN)

    def _weights(self, draw: int) -> np.ndarray:
        return np.zeros(1) if self.log_weights is None else self.log_weights[draw]

    @cached_property
    def _tails(self) -> np.ndarray:
        """(draw, slot + 1, count): the log chance, unrestricted, of so many from that slot on."""
        odds = self.log_odds[:, 0, 0, :, None]
        tails = np.full((len(odds), odds.shape[1] + 1, odds.shape[1] + 1), -np.inf)
        tails[:, -1, 0] = 0
        for k in reversed(range(odds.shape[1])):
            tails[:, k] = tails[:, k + 1] + log_expit(-odds[:, k])
            on = tails[:, k + 1, :-1] + log_expit(odds[:, k])
            tails[:, k, 1:] = np.logaddexp(tails[:, k, 1:], on)
        return tails

    def tables(self, draw: int, order: np.ndarray) -> dict[str, np.ndarray]:
        """The prior's fields of a `Draw`, with the slots in this `order`."""
        odds, weights = np.ascontiguousarray(self._odds(draw)[..., order]), self._weights(draw)
        off, on = (logsumexp(log_expit(o) + weights[:, None], axis=1) for o in (-odds, odds))
        by_count = np.zeros(0)
        if self.log_counts is not None:
            by_count = np.maximum(self.log_counts[draw] - self._tails[draw, 0], -_CERTAIN)
        empty = weights + log_expit(-odds).sum(-1)
        return {"log_odds": odds, "log_empty": empty, "rough_odds": on - off, "by_count": by_count}

    def draw(self, rng: np.random.Generator, draw: int, rows: int) -> np.ndarray:
        """(row, slot) features under one draw of the parameters."""

        def choices(logs: np.ndarray) -> np.ndarray:
            return rng.choice(len(logs), rows, p=np.exp(logs - logsumexp(logs)))

        odds = self._odds(draw)[self._contexts(rows), choices(self._weights(draw))]
        luck = rng.random(odds.shape)
        if self.log_counts is None:
            return luck < expit(odds)
        z, left, tails = (
            np.zeros(odds.shape, bool),
            choices(self.log_counts[draw]),
            self._tails[draw],
        )
        for k in range(odds.shape[1]):
            off = log_expit(-odds[:, k]) + tails[k + 1, left] - tails[k, left]
            z[:, k] = (luck[:, k] >= np.exp(off)) & (left > 0)
            left -= z[:, k]
        return z


@dataclass(frozen=True)
class NewRows:
    """Rows whose features are unknown, and the kept draws of all that their cells depend on."""

    matrix: Matrix
    prior: RowPrior
    backgrounds: np.ndarray  # (draw, kind, column)
    kind: np.ndarray  # (row,)
    log_loadings: np.ndarray  # (draw, slot, column)
    size: np.ndarray  # (draw, slot), among the fitted rows
    binary: bool

    @cached_property
    def _rows(self) -> Rows:
        matrix, present = self.matrix, self.matrix.values > 0
        starts = np.append(0, present.sum(1).cumsum())
        cells = starts, np.nonzero(present)[1].copy(), matrix.values[present]
        places = self.kind.astype(np.int64), self.prior._contexts(len(present))
        return Rows(*cells, np.array(matrix.exposure, float), *places, self.binary)

    def sum_out(
        self, rng: np.random.Generator, beam: int, draws: range
    ) -> tuple[np.ndarray, np.ndarray]:
        """By (draw, row): the log likelihood, and a draw of the features given the cells."""
        values, rows, slots = self.matrix.values, self._rows, self.size.shape[1]
        # The cells whose rates come straight off the log likelihood.
        charged = (values == 0 if self.binary else ~np.isnan(values)) * rows.exposure[:, None]
        # The search's luck is drawn first and shared, so a row scores the same in any company.
        luck, picks = (
            1 - rng.random((len(draws), SEARCHES, slots)),
            rng.random((len(draws), len(values))),
        )
        out, z = np.empty(picks.shape), np.empty((*picks.shape, slots), np.uint8)

        def run(i: int) -> None:
            draw = draws[i]
            loadings = np.exp(np.maximum(self.log_loadings[draw], LEAST_LOG), dtype=float)
            used = self.size[draw] > 0
            order = np.lexsort((-loadings.sum(1), ~used))
            loadings, backgrounds = loadings[order], np.array(self.backgrounds[draw], float)
            costs, prior = charged @ loadings.T, self.prior.tables(draw, order)
            shared = Draw(loadings, backgrounds, costs, used=int(used.sum()), luck=luck[i], **prior)
            chosen = np.empty_like(z[i])
            sum_patterns(rows, shared, beam, picks[i], out[i], chosen)
            out[i] -= np.einsum("nd,nd->n", charged, backgrounds[rows.kind])
            z[i][:, order] = chosen

        with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(run, range(len(draws))))
        return out - gammaln(np.nan_to_num(values) + 1).sum(1), z
