"""Delayed rejection adaptive Metropolis, for densities that have no gradient."""

import math
import threading
from typing import Any, ClassVar, Self

import numpy as np
import pymc as pm
from pymc.pytensorf import join_nonshared_inputs
from pymc.util import get_random_generator, get_value_vars_from_user_vars

from bayeszoo.errors import InputError, check_count
from bayeszoo.inference.graph import Point, reproducibly
from bayeszoo.inference.starts import initial_point
from bayeszoo.inference.steps.base import KernelStep

SECOND_SCALE = 0.2
_UNTUNED_SD = 0.1
_JITTER = 1e-10  # of each variance
_BATCH = 20  # moves between updates of the proposal
_TURN = threading.Lock()  # chains share one compiled function, which is not safe in threads


def _log_refusal(gain: float) -> float:
    """The log chance that the first stage rejects a move that gains this much log density."""
    return math.log(-math.expm1(gain)) if gain < 0 else -math.inf


def second_stage(here: float, first: float, second: float, z: np.ndarray, w: np.ndarray) -> float:
    """The log acceptance ratio of the second try, from three log densities.

    The tries are `z` and `w` away, in units of the first proposal's root.
    """
    if second <= first:
        return -math.inf
    proposals = z @ w - w @ w / 2  # of the first try, from the second over from here
    return second - here + proposals + _log_refusal(first - second) - _log_refusal(first - here)


class DRAM(KernelStep):
    """A random walk that learns its covariance, and after a rejection tries a fifth of the scale.

    It needs only the log density, so it samples any continuous variables, black boxes included:
    `pm.sample(step=DRAM())`. It adapts during tuning only. Its statistics are the shares of moves
    accepted at each try, and the share of first tries that had no density.

    Parameters
    ----------
    vars
        By default all the model's.
    moves
        For each draw. By default as many as there are dimensions.
    covariance
        A first guess at that of the unconstrained values. By default the curvatures at the start.
    """

    name = "dram"
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = dict.fromkeys(
        ("accepted_first", "accepted_second", "no_density"), (float, [])
    )

    def __init__(
        self,
        vars: Any = None,
        *,
        moves: int | None = None,
        covariance: Any = None,
        model: pm.Model | None = None,
        rng: Any = None,
        **_: Any,
    ) -> None:
        model = pm.modelcontext(model)
        values = model.value_vars if vars is None else get_value_vars_from_user_vars(vars, model)
        for value in set(values) & set(model.discrete_value_vars):
            raise InputError(f"DRAM cannot sample {value.name!r}, which is discrete.")
        point, others = initial_point(model), [v for v in model.value_vars if v not in values]
        self._shapes = {value.name: point[value.name].shape for value in values}
        self._others = {value.name: value.dtype for value in others}
        self._size = size = len(self._flat(point))
        self.moves = size if moves is None else moves
        check_count("moves", self.moves, 1)
        self._given = None if covariance is None else np.array(covariance, float, ndmin=2)
        given = np.eye(size) if self._given is None else self._given
        if given.shape != (size, size) or not np.linalg.eigvalsh(given).min() > 0:
            raise InputError(f"Option 'covariance' must be positive definite and {size} square.")
        (logp,), flat = join_nonshared_inputs(point, [model.logp()], values)
        with reproducibly():
            self._function = pm.compile([flat, *others], logp, trust_input=True)
            self._function(self._flat(point), *self._held(point))  # Numba compiles now
        super().__init__([model.values_to_rvs[value] for value in values], model=model)
        self.rng = get_random_generator(rng)

    @classmethod
    def find(cls, model: pm.Model, point: Point) -> tuple[list[Self], dict[str, str]]:
        """None, since it is used only when asked for."""
        return [], {}

    def disperse(self, point: Point, chain: int, rng: np.random.Generator) -> Point:
        """The usual jitter is enough."""
        return {}

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        """See `KernelStep`."""
        super().setup_chain(rng, tune, draws)
        self._last: tuple[bytes, float] = b"", math.nan
        self._mean: np.ndarray | None = None
        self._recent: list[np.ndarray] = []
        self._weight = 10.0 * self._size + _BATCH  # of the first guess, in moves
        self._propose_by(
            np.eye(self._size) * _UNTUNED_SD**2 if self._given is None else self._given
        )

    def _propose_by(self, covariance: np.ndarray) -> None:
        self.covariance = covariance
        steadied = covariance + _JITTER * np.diag(np.diag(covariance))
        self._root = 2.38 / math.sqrt(self._size) * np.linalg.cholesky(steadied)

    def _flat(self, point: Point) -> np.ndarray:
        return np.concatenate([np.ravel(point[name]) for name in self._shapes], dtype=float)

    def _held(self, point: Point) -> list[np.ndarray]:
        return [np.asarray(point[name], dtype) for name, dtype in self._others.items()]

    def _logp(self, x: np.ndarray, held: list[np.ndarray]) -> float:
        value = float(self._function(x, *held))
        return value if value < math.inf else -math.inf

    def _width(self, x: np.ndarray, here: float, axis: np.ndarray, held: list[Any]) -> float:
        """About the sd along one axis, however small or large that is."""
        width = _UNTUNED_SD
        for _ in range(30):
            drop = 2 * here - sum(self._logp(x + side * axis, held) for side in (width, -width))
            if 0.25 < drop < 4:
                return width / math.sqrt(drop)
            width *= 3 if drop <= 0.25 else 0.4
        return min(width, _UNTUNED_SD)

    def _learn(self, x: np.ndarray) -> None:
        """A move's weight grows with its number, so that the way in from the start is forgotten."""
        self._recent.append(x)
        if len(self._recent) == _BATCH:
            self._weight += _BATCH
            gaps, share = np.array(self._recent) - self._mean, 2 * _BATCH / (self._weight + _BATCH)
            shift = share * gaps.mean(0)
            spread = (1 - share) * self.covariance + share * gaps.T @ gaps / _BATCH
            self._propose_by(spread - np.outer(shift, shift))
            self._mean, self._recent = self._mean + shift, []

    def _draw(
        self, x: np.ndarray, here: float, held: list[Any], tally: np.ndarray
    ) -> tuple[np.ndarray, float]:
        normals = self.rng.standard_normal((2, self.moves, self._size))
        normals[1] *= SECOND_SCALE
        bars = (-self.rng.standard_exponential((self.moves, 2))).tolist()
        for z, w, far, near, bar in zip(*normals, *(normals @ self._root.T), bars, strict=True):
            first = self._logp(trial := x + far, held)
            if first - here > bar[0]:
                x, here = trial, first
                tally[0] += 1
            else:
                if first == -math.inf:
                    tally[2] += 1
                second = self._logp(trial := x + near, held)
                if here == -math.inf < second or second_stage(here, first, second, z, w) > bar[1]:
                    x, here = trial, second
                    tally[1] += 1
            if self.tuning:
                self._learn(x)
        return x, here

    def run(self, point: Point, draws: int, thin: int = 1) -> Point:
        """See `KernelStep`."""
        x, held = self._flat(point), self._held(point)
        drawn, tallies = np.empty((draws, self._size)), np.zeros((draws, 3))
        with _TURN:
            unmoved = not held and self._last[0] == x.tobytes()
            here = self._last[1] if unmoved else self._logp(x, held)
            if self.tuning and self._mean is None:
                self._mean = x
                if self._given is None:
                    widths = [self._width(x, here, axis, held) for axis in np.eye(self._size)]
                    self._propose_by(np.diag(np.square(widths)))
            for draw in range(draws):
                for _ in range(thin):
                    x, here = self._draw(x, here, held, tallies[draw])
                drawn[draw] = x
        self._last = x.tobytes(), here
        shares = tallies.T / (thin * self.moves)
        self.report = dict(zip(self.stats_dtypes_shapes, shares, strict=True))
        ends = np.cumsum([math.prod(shape) for shape in self._shapes.values()])
        parts = zip(self._shapes.items(), np.split(drawn, ends[:-1], axis=1), strict=True)
        return {name: part.reshape(draws, *shape) for (name, shape), part in parts}

    def height(self, point: Point) -> float:
        """The log density there."""
        with _TURN:
            return self._logp(self._flat(point), self._held(point))


def dram(model: pm.Model, point: Point, *, moves: int | None = None) -> list[DRAM]:
    """Delayed rejection adaptive Metropolis, which needs no gradient."""
    return [DRAM(model=model, moves=moves)]
