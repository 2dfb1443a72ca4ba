"""The GLFM authors' C++ sampler (github.com/ivaleraM/GLFM), through their extension `GLFMlib`.

It seeds itself from the clock, so no run can be repeated, and it returns only its last state.
"""

import ctypes
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtr
from scipy.stats import skew

from bayeszoo.distributions.links import Link
from bayeszoo.inference.kernels.normals import largest_shares
from benchmarks.samplers import timed

SKIPPED = "skipped: Python cannot import GLFMlib"

_LETTERS = {"real": "g", "positive": "p", "count": "n", "ordinal": "o", "categorical": "c"}
_MISSING = -1e9
_EXTRA_NOISE = 0.005  # a variance; this and the priors are those of the authors' demos
_SKEWED = 2


class State(NamedTuple):
    on: np.ndarray  # (feature, row), the bias first
    weights: np.ndarray  # (column, feature, level), in units of 1 / scale
    thresholds: np.ndarray  # (column, level)
    shift: np.ndarray
    scale: np.ndarray
    variance: np.ndarray
    seconds: float


def installed():
    return find_spec("GLFMlib") is not None


def _infer(values, kinds, sweeps, slots, log):
    import GLFMlib

    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
    rng, (rows, columns) = np.random.default_rng(), values.shape
    start = np.vstack([np.ones(rows), rng.random((2, rows)) < 0.2])
    cells = np.ascontiguousarray(np.nan_to_num(values.T, nan=_MISSING))
    letters = "".join(_LETTERS[kind] for kind in kinds)
    options = {"bias": 1, "s2u": _EXTRA_NOISE, "Nsim": sweeps, "maxK": slots, "missing": _MISSING}
    state, seconds = timed(
        lambda: GLFMlib.infer(cells, letters, start, np.ones(columns), **options)
    )
    ctypes.CDLL(None).fflush(None)
    return State(*state, seconds)


def run(values, kinds, sweeps, slots):
    """One chain on (row, column) values with labels coded from 1; None if it stopped on an error.

    It has a process of its own, since it prints, and aborts on some errors.
    """
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("fork")) as pool,
    ):
        log = Path(folder, "log")
        try:
            state = pool.submit(_infer, values, kinds, sweeps, slots, log).result()
        except BrokenProcessPool:
            return None
        return state if "After IT loop" in log.read_text() else None


class Table:
    """A case of `mixed` as the C++ takes it.

    Skewed columns become `log(1 + x)`, as in the authors' demos; without that it stops on errors.
    """

    def __init__(self, case):
        self.case, self.seen, self.logged = case, {}, set()
        self.values, self.kinds = case.codes(case.shown), list(case.types.values())
        for j, column in enumerate(self.values.T):
            known = ~np.isnan(column)
            if self.kinds[j] in ("ordinal", "categorical"):
                self.seen[j], codes = np.unique(column[known], return_inverse=True)
                column[known] = codes + 1
            elif self.kinds[j] != "real" and skew(column[known]) > _SKEWED:
                self.logged.add(j)
                column[:], self.kinds[j] = np.log1p(column), "positive"

    def _law(self, state, patterns, j):
        """(pattern, value): the probability of each of a column's distinct values."""
        kind, means = self.kinds[j], patterns @ state.weights[j]
        distinct, edges = self.case.bins(j, whole=kind == "count")
        if j in self.seen:
            levels, law = len(self.seen[j]), np.zeros((len(patterns), len(distinct)))
            if kind == "ordinal":
                below = ndtr(state.thresholds[j, : levels - 1] - means[:, :1])
                shares = np.diff(below, prepend=0, append=1)
            else:
                shares = largest_shares(np.pad(means[:, : levels - 1], [(0, 0), (0, 1)]))
            law[:, distinct.searchsorted(self.seen[j])] = shares
            return law
        edges = state.scale[j] * ((np.log1p(edges) if j in self.logged else edges) - state.shift[j])
        edges = Link(kind).latent(edges if kind == "real" else edges.clip(0))
        sigma = np.sqrt(state.variance[j] + _EXTRA_NOISE * (kind != "count"))
        return np.diff(ndtr((edges - means[:, :1]) / sigma), prepend=0, append=1)

    def scores(self, state):
        """The held-out score of a state as it stands, and with each row's features averaged over.

        The average stands in for one over draws: it weighs the state's own patterns of features by
        their frequencies and by the row's shown cells.
        """
        case, truth = self.case, self.case.codes(self.case.truth)
        patterns, own, counts = np.unique(
            state.on.T, axis=0, return_inverse=True, return_counts=True
        )
        laws = [self._law(state, patterns, j) for j in range(truth.shape[1])]
        places = [case.bins(j)[0].searchsorted(column) for j, column in enumerate(truth.T)]
        weights = np.tile(np.log(counts)[:, None], len(truth))
        for law, place, shown in zip(laws, places, ~np.isnan(self.values.T), strict=True):
            weights[:, shown] += np.log(law.clip(1e-300))[:, place[shown]]
        weights = np.exp(weights - logsumexp(weights, 0))
        last, averaged = np.zeros((2, *truth.shape))
        for j, (law, place, hidden) in enumerate(zip(laws, places, case.hidden.T, strict=True)):
            last[hidden, j] = law[own[hidden], place[hidden]]
            averaged[hidden, j] = (law[:, place[hidden]] * weights[:, hidden]).sum(0)
        return case.score(last), case.score(averaged)
