"""The priors that kernels know, and how PyMC's unconstrained values map to what kernels hold.

A form decodes one value of its variable, and encodes many draws stacked along a first axis.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Constant, Variable
from scipy.special import expit, log_expit, log_softmax, logit

from bayeszoo.distributions import Sticks
from bayeszoo.distributions.sticks import stick_shapes
from bayeszoo.inference.kernels import laws


class Form(Protocol):
    def decode(self, value: np.ndarray) -> np.ndarray: ...
    def encode(self, draws: np.ndarray) -> np.ndarray: ...


def follows(rv: Variable, distribution: type) -> bool:
    """Whether `rv` was made by this PyMC distribution."""
    return isinstance(rv.owner.op, distribution.rv_type)  # type: ignore[attr-defined]


def parameters(rv: Variable) -> tuple[Variable, ...]:
    """The parameters of `rv`'s distribution, in PyTensor's order."""
    return tuple(rv.owner.op.dist_params(rv.owner))


class Plain:
    """An unconstrained variable."""

    def decode(self, value: np.ndarray) -> np.ndarray:
        return value

    def encode(self, draws: np.ndarray) -> np.ndarray:
        return draws


@dataclass(frozen=True)
class Positive:
    """A variable between `low` and `high` that is the kernel's quantity raised to `power`."""

    low: float = 0.0
    high: float = np.inf
    power: float = 1.0

    def decode(self, value: np.ndarray) -> np.ndarray:
        bounded = np.isfinite(self.high)
        x = self.low + (self.high - self.low) * expit(value) if bounded else np.exp(value)
        return x ** (1 / self.power)

    def encode(self, draws: np.ndarray) -> np.ndarray:
        x = draws**self.power
        return (
            logit((x - self.low) / (self.high - self.low)) if np.isfinite(self.high) else np.log(x)
        )


@dataclass(frozen=True)
class Precision:
    """A Wishart variable that is the inverse of the kernel's covariance."""

    width: int

    def decode(self, value: np.ndarray) -> np.ndarray:
        rows, columns = np.tril_indices(self.width)
        factor = np.zeros((*value.shape[:-1], self.width, self.width))
        factor[..., rows, columns] = value
        factor[..., range(self.width), range(self.width)] = np.exp(value[..., rows == columns])
        inverse = np.linalg.inv(factor)
        return inverse.mT @ inverse

    def encode(self, draws: np.ndarray) -> np.ndarray:
        rows, columns = np.tril_indices(self.width)
        packed = np.linalg.cholesky(np.linalg.inv(draws))[..., rows, columns]
        packed[..., rows == columns] = np.log(packed[..., rows == columns])
        return packed


class Simplex:
    """Weights under PyMC's simplex transform; the kernel holds their logs."""

    def decode(self, value: np.ndarray) -> np.ndarray:
        return log_softmax(np.append(value, -value.sum(-1, keepdims=True), axis=-1), axis=-1)

    def encode(self, draws: np.ndarray) -> np.ndarray:
        return draws[..., :-1] - draws.mean(-1, keepdims=True)


class Logits:
    """`Profiles` of items with these `sizes`; the kernel holds the log probabilities."""

    def __init__(self, sizes: np.ndarray) -> None:
        self._sizes, ends = sizes, np.cumsum(sizes)
        self._firsts, self._free = ends - sizes, np.delete(np.arange(ends[-1]), ends - 1)
        self._against = np.repeat(ends - 1, sizes - 1)

    def decode(self, value: np.ndarray) -> np.ndarray:
        logs = np.zeros((*value.shape[:-1], self._sizes.sum()))
        logs[..., self._free] = value
        return logs - np.repeat(np.logaddexp.reduceat(logs, self._firsts, -1), self._sizes, -1)

    def scattered(self, rng: np.random.Generator, classes: int) -> np.ndarray:
        """Profiles with standard normal logits, for a chain to start from."""
        return self.decode(rng.standard_normal((classes, len(self._free))))

    def encode(self, draws: np.ndarray) -> np.ndarray:
        return draws.take(self._free, -1) - draws.take(self._against, -1)


@dataclass(frozen=True)
class Broken:
    """Sticks, as `-log(1 - v)` if `lengths` and else as `v`; the kernel holds the log weights."""

    lengths: bool

    def decode(self, value: np.ndarray) -> np.ndarray:
        if self.lengths:
            left = -np.exp(value)
            taken = np.where(value < -40, value, np.log(-np.expm1(np.minimum(left, -1e-300))))
        else:
            taken, left = log_expit(value), log_expit(-value)
        return np.append(taken, 0.0) + np.append(0.0, np.cumsum(left))

    def encode(self, draws: np.ndarray) -> np.ndarray:
        later = np.logaddexp.accumulate(draws[..., :0:-1], axis=-1)[..., ::-1]
        odds = draws[..., :-1] - later
        if not self.lengths:
            return odds
        return np.where(odds < -40, odds, np.log(np.logaddexp(0, np.maximum(odds, -40))))


def stick_law(rv: Variable) -> tuple[Variable, Variable, Form] | None:
    """The Beta shapes of the sticks behind a vector `rv`, and its form; None for other priors."""
    given, one = parameters(rv) if rv.ndim == 1 else (), pt.ones(())
    if not given:
        return None
    if follows(rv, Sticks):
        return *stick_shapes(*given), Broken(lengths=True)
    if follows(rv, pm.Exponential):
        return one, 1 / given[0], Broken(lengths=True)
    if follows(rv, pm.Beta):
        return given[0], given[1], Broken(lengths=False)
    if follows(rv, pm.StickBreakingWeights):
        return one, given[0], Simplex()
    if follows(rv, pm.Dirichlet):
        shapes = given[0] + pt.zeros(rv.shape)
        return shapes[:-1], pt.cumsum(shapes[:0:-1])[::-1], Simplex()
    return None


def shared_gamma(rv: Variable) -> tuple[Variable, Variable] | None:
    """The shape and scale of a Gamma prior that all of `rv`'s elements share; else None."""
    if not (follows(rv, pm.Gamma) or follows(rv, pm.Exponential)):
        return None
    shape, scale = (pt.ones(()), *parameters(rv))[-2:]
    return (shape, scale) if all(shape.type.broadcastable + scale.type.broadcastable) else None


def centred_normal(rv: Variable) -> tuple[Variable] | None:
    """The sd of a Normal prior about 0 that all of `rv`'s elements share; else None."""
    if not follows(rv, pm.Normal):
        return None
    centre, sd = parameters(rv)
    return (sd,) if all(sd.type.broadcastable) and _is_constant(centre, 0) else None


def standard_normal(rv: Variable) -> tuple[Variable] | None:
    """`centred_normal`, if the sd is 1."""
    given = centred_normal(rv)
    return given if given and _is_constant(given[0], 1) else None


def _is_constant(variable: Variable, value: float) -> bool:
    constant = pt.get_underlying_scalar_constant_value(variable, raise_not_constant=False)
    return not isinstance(constant, Variable) and constant == value


def scalar_law(rv: Variable) -> tuple[Variable, Positive] | None:
    """`rv`'s prior as a kernel's law, with a last axis of 3, and its form; None if it has none."""
    families = {
        pm.Gamma: (laws.GAMMA,),
        pm.Exponential: (laws.GAMMA, 1.0),
        pm.InverseGamma: (laws.INVERSE_GAMMA,),
        pm.LogNormal: (laws.LOG_NORMAL,),
        pm.HalfNormal: (laws.HALF_NORMAL,),
        pm.HalfCauchy: (laws.HALF_STUDENT, 1.0),
        pm.HalfStudentT: (laws.HALF_STUDENT,),
        pm.Beta: (laws.BETA,),
        pm.Uniform: (laws.UNIFORM,),
    }
    leading = next((code for kind, code in families.items() if follows(rv, kind)), None)
    if leading is None:
        return None
    form = Positive(high=1.0 if follows(rv, pm.Beta) else np.inf)
    if follows(rv, pm.Uniform):
        low, high = map(_number, parameters(rv))
        if not 0 <= low < high:
            return None
        form = Positive(low, high)
    return pt.stack([pt.zeros(rv.shape) + term for term in (*leading, *parameters(rv))], -1), form


def _number(variable: Variable) -> float:
    """The one number that a constant holds, or NaN."""
    while type(getattr(variable.owner, "op", None)).__name__ == "DimShuffle":
        variable = variable.owner.inputs[0]
    is_number = isinstance(variable, Constant) and np.ptp(variable.data) == 0
    return float(np.min(variable.data)) if is_number else np.nan
