"""The move along a ridge: which slots take part, how long its steps are, and its acceptance."""

import math

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from bayeszoo.inference.kernels.jit import Floats
from bayeszoo.inference.kernels.mixture.chain import Chain
from bayeszoo.inference.kernels.mixture.density import Points, log_likelihood
from bayeszoo.inference.kernels.mixture.state import Mixture
from bayeszoo.inference.kernels.sticks import set_process
from bayeszoo.inference.kernels.tallied import ridge

_STIFFNESS = (2.0, 8.0, 4.0)  # of a log weight, a mean and a log variance
_LIGHT = 0.3  # times the root of the rows: a component with fewer needs no other to make up for it
_STEPS = 10
_ACCEPTANCE = 0.6
_LONGEST = 0.7


class Glide:
    """Paths for one column. The nodes only steer: the exact likelihood accepts or refuses."""

    def __init__(self, typical: Floats, step: float) -> None:
        low, self._origin, high = np.quantile(typical, [0.16, 0.5, 0.84])
        self._unit = float((high - low) / 2 or typical.std() or 1.0)
        offsets, shares = np.polynomial.legendre.leggauss(6 if step else 1)
        self._interval = 0.5 * step / self._unit * offsets, shares / 2
        self.time = 0.2

    def _surface(
        self, rng: Generator, state: Mixture, nodes: Points, parts: int
    ) -> tuple[ridge.Surface, Floats]:
        """With the `theta` of its slots, chosen at random by weight."""
        rows, unit = float(nodes.weight.sum()), self._unit
        log_light = math.log(_LIGHT / math.sqrt(rows))
        moves = rng.random(len(state.mean)) < expit(state.log_weights - log_light)
        values = (nodes.values[0, 0, : len(nodes.weight)] - self._origin) / unit
        mean, variance = (state.mean.ravel() - self._origin) / unit, state.cov.ravel() / unit**2
        theta = np.stack([state.log_weights, mean, np.log(variance)])
        offsets, shares = self._interval
        gaps = values - (mean[:, None] + offsets)[..., None]
        logs = (theta[0] - theta[2] / 2)[:, None, None] - gaps**2 / (2 * variance[:, None, None])
        reference = logs.max((0, 1))
        surface = ridge.Surface(
            *(values, np.sqrt(nodes.weight), offsets, shares, reference),
            shares @ np.exp(logs[~moves] - reference).sum(0),
            np.flatnonzero(moves),
            np.repeat(_STIFFNESS[:parts], moves.sum()),
            *(float(self._origin), unit, rows, log_light),
        )
        return surface, theta[:, moves].ravel()

    def run(self, chain: Chain, nodes: Points, exact: Points, tuning: bool) -> bool:
        """Offer the chain the end of one path; return whether it moved."""
        rng, priors, rows = chain.rng, (chain.sticks, chain.prior), nodes.weight.sum()
        state = Mixture(*(part.copy() for part in chain.state))
        state.log_weights[:] += math.log(rng.standard_gamma(rows) / rows)
        set_process(chain.sticks, state.process)
        parts = 2 + (chain.prior.free_cov and not chain.prior.shared)
        surface, theta = self._surface(rng, state, nodes, parts)
        if not len(theta):
            return False
        here, there = ridge.empty_frame(surface, theta), ridge.empty_frame(surface, theta)
        before = ridge.survey(*priors, state, surface, here) + log_likelihood(exact, *state[:3])
        noise = rng.standard_normal(len(nodes.weight) + len(here.force))
        momentum = here.tangents @ noise[: len(nodes.weight)]
        momentum += np.sqrt(surface.stiffness) * noise[len(nodes.weight) :]
        before -= 0.5 * np.sum((here.metric @ momentum) ** 2)
        time, chance = self.time * math.exp(rng.uniform(-0.7, 0.3)), 0.0
        for _ in range(_STEPS):
            if not ridge.leap(surface, here, momentum, time, there):
                break
            after = ridge.survey(*priors, state, surface, there)
            if not ridge.land(surface, there, momentum, time, here):
                break
            here, there = there, here
        else:
            after += log_likelihood(exact, *state[:3]) - 0.5 * np.sum((here.metric @ momentum) ** 2)
            chance = math.exp(min(after - before, 0.0)) if np.isfinite(after - before) else 0.0
        if tuning:  # rounded, since the likelihood's last bits depend on the compiler
            self.time = min(self.time * math.exp(0.15 * (round(chance, 1) - _ACCEPTANCE)), _LONGEST)
        if moved := rng.random() < chance:
            state.log_weights[:] -= np.logaddexp.reduce(state.log_weights)
            chain.state = state
        return moved
