"""An experiment's likelihood, with its own parameters and initial values integrated out."""

import numpy as np
from scipy.special import logsumexp

from bayeszoo.errors import InputError
from bayeszoo.inference.kernels.odes import noise
from bayeszoo.inference.quadrature import MOST_EFFECTS, rule
from bayeszoo.models.dynamics._ode.draws import Draws
from bayeszoo.models.dynamics._ode.likelihood import log_density, variance
from bayeszoo.models.dynamics._ode.problem import Problem
from bayeszoo.models.dynamics._ode.record import Record

_GRIDS = {1: 15, 2: 7, 3: 5}
_NUDGE, _STEPS = 1e-4, 40


class _Experiment:
    """One experiment's readings as a function of its (draw, effect), in prior sds."""

    def __init__(self, problem: Problem, draws: Draws, record: Record) -> None:
        self.problem, self.draws, self.record = problem, draws, record
        self.stops = problem.stops(record)
        self.stops[0, 2] = 0  # it is the only one in `theta`
        self.sd = np.broadcast_to(
            problem.sds(record, draws.noise_sd), (len(draws.shared), len(record.row))
        )

    def levels(self, z: np.ndarray, which: np.ndarray) -> np.ndarray:
        problem, (shifts, starts) = self.problem, np.hsplit(z, [len(self.problem.varying)])
        initial = problem.start_guess.at(starts[:, None])
        theta = self.draws.take(which).with_runs(problem, shifts[:, None], initial).theta(problem)
        return problem.system.course(theta, self.stops, self.record.value, self.record.sd)[..., 0]

    def height(self, z: np.ndarray, which: np.ndarray) -> np.ndarray:
        given = self.levels(z, which), self.sd[which], self.record.value, self.record.limit
        return log_density(self.problem.family, *given).sum(1) - (z**2).sum(1) / 2

    def scoring(self, z: np.ndarray, which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the information, by differences so that a black box has them too."""
        level, sd, axes = self.levels(z, which), self.sd[which], np.eye(z.shape[1])
        slopes = np.stack([self.levels(z + _NUDGE * axis, which) - level for axis in axes], 1)
        slopes, family = np.nan_to_num(slopes / _NUDGE), self.problem.family
        pull = log_density(family, level, sd, self.record.value, self.record.limit, output=1)
        spread = variance(family, level, sd) * (level**2 if self.problem.logs else 1)
        spread *= 0.7 if family == noise.STUDENT_T else 1  # its information is not 1 / variance
        weight = np.nan_to_num(1 / spread, posinf=0)
        censored = self.record.value <= self.record.limit
        weight = np.where(censored, np.minimum(weight, 2 * abs(pull) * np.sqrt(weight)), weight)
        information = axes + (slopes * weight[:, None]) @ slopes.swapaxes(1, 2)
        return (slopes @ pull[..., None])[..., 0] - z, information


def _peaks(own: _Experiment, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each draw's mode and the root of the covariance there, by damped Fisher scoring."""
    which, root = np.arange(len(z)), np.zeros((*z.shape, z.shape[1]))
    height, reach = own.height(z, which), np.ones(len(z))
    for _ in range(_STEPS):
        gradient, information = own.scoring(z[which], which)
        covariance = np.linalg.inv(information)
        root[which], step = np.linalg.cholesky(covariance), np.matvec(covariance, gradient)
        far = np.vecdot(step, gradient) * reach[which] > 1e-3
        which, step = which[far], step[far]
        if not len(which):
            break
        trial = z[which] + step * (reach[which] / np.maximum(abs(step).max(1) / 2, 1))[:, None]
        better = (higher := own.height(trial, which)) > height[which]
        z[which[better]], height[which[better]] = trial[better], higher[better]
        reach[which] = np.where(better, np.minimum(2 * reach[which], 1), reach[which] / 4)
    return z, root


def log_marginal(problem: Problem, draws: Draws, record: Record, guess: np.ndarray) -> np.ndarray:
    """By draw, for the `record` of one experiment. The modes are sought from (draw, effect)."""
    if (size := guess.shape[1]) > MOST_EFFECTS:
        raise InputError(
            f"At most {MOST_EFFECTS} varying parameters and unknown initial values of an "
            f"experiment can be integrated out, not {size}."
        )
    own, every = _Experiment(problem, draws, record), np.arange(len(guess))
    with np.errstate(all="ignore"):
        mode, root = _peaks(own, guess.copy())
        terms = [
            own.height(mode + root @ node, every) + weight + node @ node / 2
            for node, weight in zip(*rule(size, _GRIDS), strict=True)
        ]
    return logsumexp(terms, 0) + np.log(np.diagonal(root, axis1=1, axis2=2)).sum(1)
