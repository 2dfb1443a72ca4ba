"""Which readings to take next. Both criteria take account of the picks so far."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import complete_numbers
from bayeszoo.inference.psis import log_mean_exp
from bayeszoo.models.dynamics._ode.likelihood import log_density, quantile, variance
from bayeszoo.models.dynamics._ode.problem import Problem
from bayeszoo.models.dynamics._ode.record import Record
from bayeszoo.models.dynamics._ode.runs import controls, planned

MOST_READINGS = 20_000
_TRUTHS = 200  # draws under which each candidate's readings are simulated


def candidates_of(problem: Problem, table: pd.DataFrame) -> Record:
    """Their readings, in fitted experiments or else in a new run for each distinct setting."""
    options, fitted = problem.options, problem.record
    given = list(dict.fromkeys(name for name, *_ in controls(problem) if name in table.columns))
    if options["experiment"] in table.columns or not (given or len(fitted.labels) > 1):
        record = Record.of(table, options, problem.equations, fitted.labels, blank=True)
        return problem.with_sds(record.then(fitted.only(fitted.run < 0)))
    values = np.column_stack([np.zeros(len(table)), *(complete_numbers(table, n) for n in given)])
    distinct, run = np.unique(values, axis=0, return_inverse=True)
    plan = planned(problem, dict(zip(given, distinct.T[1:], strict=True)), len(distinct))
    bare = options | {"experiment": None}  # type: ignore[operator]
    record = Record.of(table.drop(columns=given), bare, problem.equations, [0], blank=True)
    run = len(fitted.labels) + run[record.row]
    return problem.with_sds(record._replace(labels=plan.labels, events=plan.events, run=run))


class Variance:
    """The posterior variance of a candidate's levels over that of the noise.

    A pick narrows the draws of all the levels as its readings would, if they were jointly normal.
    """

    def __init__(
        self, problem: Problem, record: Record, level: np.ndarray, sd: np.ndarray, _: object
    ) -> None:
        self._row, noise = record.row, variance(problem.family, level, sd).mean(0)
        seen = np.maximum(level, record.limit)  # nothing is learnt of what lies under a limit
        seen = np.log(np.maximum(seen, np.finfo(float).tiny)) if problem.logs else seen
        self._gaps = (seen - seen.mean(0)) / np.sqrt(np.maximum(noise, 1e-300) * len(seen))

    def scores(self, count: int) -> np.ndarray:
        """Of the candidates."""
        return np.bincount(self._row, (self._gaps**2).sum(0), count)

    def pick(self, candidate: int) -> None:
        """Take in its readings."""
        for reading in np.flatnonzero(self._row == candidate):
            own = self._gaps[:, reading].copy()
            total = 1 + own @ own
            self._gaps -= np.outer(own / (total + np.sqrt(total)), own @ self._gaps)


class Information:
    """A candidate's expected information gain in nats, by nested Monte Carlo over the draws.

    The candidates share their random numbers. A batch's total cannot exceed the log of the draws.
    """

    def __init__(
        self,
        problem: Problem,
        record: Record,
        level: np.ndarray,
        sd: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._family, self._record, self._rng = problem.family, record, rng
        self._level, self._sd = level.T.copy(), sd.T.copy()
        count = min(_TRUTHS, len(level))
        self._truths = np.tile(np.arange(count) * len(level) // count, 2)
        self._so_far = np.zeros((2 * count, len(level)))
        self._shuffle()

    def _shuffle(self) -> None:
        """Each truth gets a quantile of the noise, and the opposite one."""
        count, outcomes = len(self._truths) // 2, self._record.outcome.max() + 1
        half = (np.array([self._rng.permutation(count) for _ in range(outcomes)]) + 0.25) / count
        self._shares = np.hstack([half, 1 - half])

    def _terms(self, candidate: int) -> Iterator[np.ndarray]:
        """By (simulated outcome, draw)."""
        for i in range(*np.searchsorted(self._record.row, [candidate, candidate + 1])):
            level, sd, limit = self._level[i], self._sd[i], self._record.limit[i]
            shares = self._shares[self._record.outcome[i]]
            value = quantile(self._family, level[self._truths], sd[self._truths], limit, shares)
            yield log_density(self._family, level, sd, value[:, None], limit)

    def _gain(self, terms: np.ndarray) -> float:
        return float(np.mean(terms[np.arange(len(terms)), self._truths] - log_mean_exp(terms)))

    def scores(self, count: int) -> np.ndarray:
        """Of the candidates."""
        gains = [self._gain(sum(self._terms(i), self._so_far)) for i in range(count)]
        return np.array(gains) - self._gain(self._so_far)

    def pick(self, candidate: int) -> None:
        """Take in its readings."""
        self._so_far = sum(self._terms(candidate), self._so_far)
        self._shuffle()


CRITERIA: dict[str, type[Variance | Information]] = {
    "variance": Variance,
    "information": Information,
}


def picks(
    criterion: Variance | Information, usable: np.ndarray, size: int | None, repeats: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The places and scores of a greedy batch or, without a `size`, of all in their order."""
    left, found = usable.copy(), []
    for _ in range(size or 1):
        with np.errstate(invalid="ignore"):
            scores = np.where(left, criterion.scores(len(left)), np.nan)
        if size is None:
            order = np.argsort(-scores, kind="stable")
            return order, scores[order]
        found.append((best := int(np.nanargmax(scores)), scores[best]))
        criterion.pick(best)
        left[best] = repeats
    places, scores = np.array(found).T
    return places.astype(int), scores
