"""CPL-DS: tests of the features' law and of the classifier, and EM when either has drifted."""

from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from bayeszoo.errors import InputError
from bayeszoo.inference.kernels.drift.linear import Learner, class_chances, logistic
from bayeszoo.inference.kernels.drift.resampling import (
    TIE,
    conditional_divergences,
    feature_divergences,
    with_pairs,
)
from bayeszoo.models.networks._drift import learners
from bayeszoo.models.networks._drift.detector import FEWEST_ROWS, Alarm, Detector, Nodes, Verdict

MOST_STATES = 2000
"""Of all the features; for the logistic learner, times the labels."""

_HOPELESS = 1e-4  # the chance that p is under the level, at which a test gives up


class Outcome(NamedTuple):
    """Of a test by resampling."""

    statistic: float
    threshold: float
    p: float

    @classmethod
    def of(cls, values: np.ndarray, limits: np.ndarray) -> "Outcome":
        """From the statistic and then its resamples. A test that gave up has no threshold."""
        threshold = np.sort(values[1:])[-limits[-1]] if len(values) == len(limits) else np.inf
        return cls(float(values[0]), float(threshold), float(_p_values(values)))

    @property
    def drift(self) -> bool:
        """Whether the test rejects."""
        return self.statistic > self.threshold + TIE


def _p_values(values: np.ndarray) -> np.ndarray:
    return (values >= values[0] - TIE).sum(0) / len(values)


def stopping_limits(level: float, resamples: int) -> np.ndarray:
    """By the resamples so far, from none: how many must reach the statistic to end a test.

    Giving up early can only lower a test's level, and an alarm always rests on all the resamples.
    """
    if not (most := int(level * (resamples + 1) + 1e-9)):
        raise InputError(f"No test at level {level} can reject with {resamples} 'resamples'.")
    # Under an even prior on p, this binomial tail is its posterior chance of being under the level.
    hopeless = binom.isf(_HOPELESS, np.arange(resamples) + 1, level)
    return np.append(hopeless.clip(1, most), most).astype(np.int64)


class CplDs(Detector):
    """Compares each batch with the one that the classifier last learnt from."""

    measure = "log p over the log of its level"

    def __init__(
        self,
        nodes: Nodes,
        codes: np.ndarray,
        rng: np.random.Generator,
        *,
        logistic: bool,
        level: float,
        resamples: int,
        shape: float,
        window: int,
    ) -> None:
        if len(nodes.classes) > 1:
            raise InputError(f"Detector 'cpl_ds' takes one class, not {len(nodes.classes)}.")
        self.nodes, self.groups, self.rng, self.logistic = nodes, nodes.names, rng, logistic
        self.level, self.resamples, self.shape, self.window = level, resamples, float(shape), window
        self._limits = stopping_limits(level, resamples)
        self._starts = np.cumsum([0, 1, *nodes.sizes[:-1]])
        self.weights = np.zeros((nodes.sizes[-1], self._starts[-1]))
        if (size := self.weights.size if logistic else self._starts[-1]) > MOST_STATES:
            raise InputError(
                f"Detector 'cpl_ds' takes at most {MOST_STATES:,} states"
                f"{' times labels' * logistic}, not {size:,}; use fewer features or bins."
            )
        self.dag = np.zeros((len(nodes.sizes),) * 2, bool)
        (self.dag.T if logistic else self.dag)[-1, :-1] = True
        self._labelled = codes[:0]
        self._relearn(codes)

    def _cells(self, codes: np.ndarray) -> np.ndarray:
        cells = np.zeros(codes.shape, np.int64)
        cells[:, 1:] = np.where(codes[:, :-1] < 0, -1, codes[:, :-1] + self._starts[1:-1])
        return cells

    def chances(self, codes: np.ndarray) -> list[np.ndarray]:
        """See `Detector.chances`."""
        return [class_chances(self.weights, self._cells(codes))]

    def _relearn(self, codes: np.ndarray) -> None:
        """By EM. Labels that were too few to be tested are joined to the old ones."""
        known, others = codes[codes[:, -1] >= 0], self._cells(codes[codes[:, -1] < 0])
        if min(len(known), len(self._labelled)) < FEWEST_ROWS:
            known = np.vstack([self._labelled, known])
        cells, labels = self._cells(known), known[:, -1].astype(np.int64)
        if self.logistic:
            self.weights = learners.hard_em(np.zeros_like(self.weights), cells, labels, others)
        else:
            shares = np.eye(len(self.weights))[labels]
            self.weights = learners.soft_em(self._starts, self.shape, cells, shares, others)
        self._reference, self._labelled = codes[-self.window :].copy(), known[-self.window :].copy()

    def feature_test(self, old: np.ndarray, new: np.ndarray) -> tuple[Outcome, np.ndarray]:
        """Of the sum of the KL divergences of features and linked pairs; and each feature's p."""
        cells, starts = with_pairs(self._cells(np.vstack([old, new])), self._starts)
        values = np.empty((self.resamples + 1, cells.shape[1]))
        done = feature_divergences(self.rng, cells, len(old), starts, 0.5, self._limits, values)
        own = values[:done, : old.shape[1] - 1]
        return Outcome.of(values[:done].sum(1), self._limits), _p_values(own)

    def conditional_test(self, old: np.ndarray, new: np.ndarray) -> Outcome:
        """Of the mean KL divergence between the classifiers of two sets of labelled rows."""
        codes = np.vstack([old, new])
        cells, labels = self._cells(codes), codes[:, -1].astype(np.int64)
        # Naive Bayes is too sure of itself to redraw labels from, wherever features are related.
        weights = logistic(cells, labels, np.zeros_like(self.weights))

        def against(pooled: np.ndarray) -> Outcome:
            learner = self._learner(weights, cells, len(old), shuffled=not len(pooled))
            given = learner, cells, labels, len(old), pooled, self._limits
            values = np.empty(self.resamples + 1)
            done = conditional_divergences(self.rng, *given, values)
            return Outcome.of(values[:done], self._limits)

        outcome = against(pooled := class_chances(weights, cells))
        if not outcome.drift:
            return outcome
        # With many features the pooled fit is too sure as well, and its labels agree too often.
        # Shuffling is exact where nothing has drifted, so an alarm must stand against both.
        return Outcome(*map(max, outcome, against(pooled[:0])))

    def _learner(
        self, weights: np.ndarray, cells: np.ndarray, split: int, *, shuffled: bool
    ) -> Learner:
        bases, steps = np.empty((0, *weights.shape)), np.empty((0, 0, 0))
        if self.logistic and shuffled:
            # These suit any split, so that the real one is fitted no better than the others.
            shares = [split / len(cells), 1 - split / len(cells)]
            bases = np.array([weights, weights])
            steps = learners.inverse_curvatures(cells, weights, shares)
        elif self.logistic:
            each = (learners.newton_step(part, weights) for part in (cells[:split], cells[split:]))
            bases, steps = map(np.array, zip(*each, strict=True))
        return Learner(self._starts, self.shape, bases, steps, not shuffled)

    def learn(self, codes: np.ndarray, batch: int) -> Verdict:
        """See `Detector.learn`."""
        known, alarm = codes[codes[:, -1] >= 0], None
        features, chances = self.feature_test(self._reference, codes)
        testable = min(len(known), len(self._labelled)) >= FEWEST_ROWS
        conditional = self.conditional_test(self._labelled, known) if testable else None
        each = max(self.level / len(chances), 1 / (self.resamples + 1))
        levels = np.append(np.full(len(chances), each), self.level)
        chances = np.append(chances, conditional.p if conditional else np.nan)
        named = chances <= levels
        named[:-1] &= features.drift
        if conditional and conditional.drift:
            kind = "dual" if features.drift else "conditional"
            alarm = Alarm(kind, tuple(self.groups[named]), *conditional[:2], batch)
        elif features.drift:
            alarm = Alarm("feature", tuple(self.groups[named]), *features[:2], batch)
        if alarm or (len(known) and len(self._labelled) < FEWEST_ROWS):
            self._relearn(codes)
        return Verdict(np.minimum(np.abs(np.log(chances) / np.log(levels)), 1), testable, alarm)
