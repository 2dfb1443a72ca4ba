"""The readings' two laws: about a solution, and about a diffusion that a filter follows."""

from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pytensor.tensor import TensorVariable as Tensor
from scipy import special, stats

from bayeszoo.inference.kernels.odes import noise
from bayeszoo.inference.nodes import KernelNode
from bayeszoo.inference.odes.node import solved
from bayeszoo.models.dynamics._ode.problem import Problem
from bayeszoo.models.dynamics._ode.walks import diffused

_terms = KernelNode(noise.noise_terms, "(n),(n),(n),(n),()->(n),(n),(n)", integers=[4])


def log_density(
    family: int, level: Any, sd: Any, value: Any, limit: Any, output: int = 0
) -> np.ndarray:
    """Of readings, whose arrays are broadcast. The `output` 1 is its derivative in the level."""
    arrays = np.broadcast_arrays(level, sd, value, limit)
    level, sd, value, limit = (np.array(own, float, order="C").ravel() for own in arrays)
    return noise.noise_terms(level, sd, value, limit, family)[output].reshape(arrays[0].shape)


def variance(family: int, level: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Of a reading, or of its log if the noise is lognormal."""
    if family == noise.NEGATIVE_BINOMIAL:
        return np.maximum(level, 0) + (sd * level) ** 2
    return sd**2 * (noise.NU / (noise.NU - 2) if family == noise.STUDENT_T else 1.0)


def quantile(family: int, level: Any, sd: Any, limit: Any, share: Any) -> np.ndarray:
    """Of a reading, which is its `limit` if it falls under that; NaN where the level is."""
    if family == noise.NORMAL:
        value = level + sd * special.ndtri(share)
    elif family == noise.STUDENT_T:
        value = level + sd * special.stdtrit(noise.NU, share)
    elif family == noise.LOGNORMAL:
        value = np.maximum(level, 0) * np.exp(sd * special.ndtri(share))
    else:
        value = stats.nbinom.ppf(share, sd**-2, 1 / (1 + np.maximum(level, 0) * sd**2))
    return np.maximum(value, limit)


def drawn(family: int, level: Any, sd: Any, limit: Any, rng: Any, size: Any = None) -> np.ndarray:
    """Random readings."""
    shape = np.broadcast_shapes(np.shape(level), np.shape(sd), () if size is None else tuple(size))
    return quantile(family, level, sd, limit, rng.random(shape))


def _logp(family: int, value: Tensor, level: Tensor, sd: Tensor, limit: Tensor) -> Tensor:
    return _terms(level, sd, value, limit, family)[0]


def _seen(problem: Problem) -> dict[str, Any]:
    # Along the readings' own dimension these would pass for rows that can be cut or replaced.
    values = pm.Data("reading_seen", problem.record.value, dims="seen")
    return {"observed": values, "dims": "measurement"}


def levels(problem: Problem, theta: Tensor) -> Tensor:
    """What each reading would be without noise, given (experiment, parameter)."""
    blank = pytensor.shared(np.zeros(len(problem.record.row)))
    return solved(problem.system, theta, problem.stops(problem.record), blank, blank)[:, 0]


def observe_levels(problem: Problem, level: Tensor, sd: Tensor) -> None:
    """Readings that are independent about their levels."""
    laws = {"logp": partial(_logp, problem.family), "random": partial(drawn, problem.family)}
    limit = pytensor.shared(problem.record.limit)
    pm.CustomDist("reading", level, sd, limit, **laws, **_seen(problem))


def observe_filtered(problem: Problem, theta: Tensor) -> None:
    """Readings of a diffusion. `theta` ends with the sds of the diffusions and of the noise."""
    record, stops = problem.record, problem.stops(problem.record)

    def logp(value: Tensor, theta: Tensor, known: Tensor) -> Tensor:
        forecast, limit = solved(problem.system, theta, stops, value, known), record.limit
        return _logp(problem.family, value, forecast[:, 0], forecast[:, 1], limit).sum()

    def random(theta: np.ndarray, known: np.ndarray, rng: Any, size: Any) -> np.ndarray:
        batch = np.broadcast_shapes(theta.shape[:-2], () if size is None else tuple(size))
        theta = np.broadcast_to(theta, (*batch, *theta.shape[-2:])).reshape(-1, *theta.shape[-2:])
        sd = problem.sds(record, theta[:, 0, theta.shape[2] - len(problem.variables) :])
        level = diffused(problem, theta, stops, rng)
        return drawn(problem.family, level, sd, record.limit, rng).reshape(*batch, -1)

    known, form = pytensor.shared(record.sd), "(e,k),(r)->(r)"
    pm.CustomDist(
        "reading", theta, known, logp=logp, random=random, signature=form, **_seen(problem)
    )
