"""Independence Metropolis for the few unknowns of a `SummedFields` graph.

A gradient costs four densities and NUTS takes many for a draw, where a proposal that fits the
posterior takes a handful of densities. The unknowns are written as standard normals by way of their
priors' quantiles, so that one of which the data say little is normal already. The proposal starts
from the curvature at the mode, is refitted to weighted pilot points, and is fixed during a run.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm
import xarray as xr
from scipy import optimize, special, stats
from threadpoolctl import threadpool_limits

from bayeszoo.errors import InputError, notify
from bayeszoo.inference.diagnostics import MIN_ESS, diagnose
from bayeszoo.inference.graph import labelled
from bayeszoo.inference.grid import PlacementError, effective_size
from bayeszoo.inference.points import Prior
from bayeszoo.inference.spacetime.distribution import network_of, observed_fields, terms_of
from bayeszoo.inference.spacetime.filtering import log_density
from bayeszoo.registry import Method

type Density = Callable[[np.ndarray], np.ndarray]

_REACH = 7.5  # in prior sds; the tables of quantiles end at 8
_FREEDOM, _WIDE_FREEDOM, _WIDE_SHARE = 15, 4, 0.1
_PILOT, _PILOTS = 1000, 6
_SETTLED = 1200  # the pilots' effective points, at which they stop
_PER_COMPONENT, _MOST_COMPONENTS = 200, 8  # effective points
_FITTED = 4000  # points
_DRAWS = 500
_RUNS, _MOST_THIN = 4, 64


def posterior_of(model: pm.Model, prior: Prior) -> Density:
    """The log posterior of (point, unknown) standard normals."""
    network = network_of(model)

    def density(z: np.ndarray) -> np.ndarray:
        values = prior.values(z)
        terms = terms_of(model, {rv: values[rv.name] for rv in model.free_RVs}, len(z))
        with np.errstate(all="ignore"):
            return np.array([log_density(own, network) for own in terms]) - (z**2).sum(1) / 2

    return density


def _laplace(density: Density, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The mode, and the inverse of the curvature there."""
    axes = np.eye(size)

    def descent(z: np.ndarray) -> tuple[float, np.ndarray]:
        values = -density(np.vstack([z, z + 1e-5 * axes]))
        return values[0], (values[1:] - values[0]) / 1e-5

    box = [(-5, 5)] * size
    options = {"maxfun": 150, "ftol": 1e-8, "gtol": 0.05, "maxcor": 30}
    mode = optimize.minimize(descent, np.zeros(size), jac=True, bounds=box, options=options).x
    i, j = np.triu_indices(size)
    shifts = 0.02 * np.vstack([np.zeros(size), axes[i] + axes[j]])
    bends = np.zeros((size, size))
    both = density(mode + shifts) + density(mode - shifts)
    bends[i, j] = bends[j, i] = (both[0] - both[1:]) / 0.02**2
    own = bends.diagonal() / 4
    values, vectors = np.linalg.eigh((bends - own - own[:, None]) / 2)
    return mode, vectors / values.clip(0.7) @ vectors.T


class _Proposal(NamedTuple):
    """A mixture of Student-t laws. The last is wide, which bounds the weights."""

    shares: np.ndarray
    laws: list[Any]

    @classmethod
    def of(cls, shares: Any, means: Any, shapes: Any, wide: tuple[np.ndarray, np.ndarray]) -> Self:
        laws = [stats.multivariate_t(*own, _FREEDOM) for own in zip(means, shapes, strict=True)]
        laws.append(stats.multivariate_t(wide[0], 1.3 * wide[1], _WIDE_FREEDOM))
        return cls(np.append((1 - _WIDE_SHARE) * np.asarray(shares), _WIDE_SHARE), laws)

    def by_component(self, z: np.ndarray) -> np.ndarray:
        return np.column_stack([law.logpdf(z) for law in self.laws]) + np.log(self.shares)

    def weighed(
        self, density: Density, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Independent points, and their log weights."""
        sizes = zip(self.laws, rng.multinomial(count, self.shares), strict=True)
        z = np.vstack([law.rvs(size, rng).reshape(size, law.dim) for law, size in sizes])
        z = rng.permutation(z)
        return z, density(z) - special.logsumexp(self.by_component(z), 1)


class _Pool:
    """All the points so far. Each batch's weights sum to its effective size."""

    def __init__(self, mode: np.ndarray, shape: np.ndarray) -> None:
        self.first = _Proposal.of([1.0], [mode], [shape], (mode, shape))
        self._shape, self._z, self.weights = shape, np.empty((0, len(mode))), np.empty(0)

    def add(self, z: np.ndarray, log_weights: np.ndarray) -> float:
        """Returns the effective share of the batch."""
        weights = special.softmax(log_weights)
        capped = np.minimum(weights, np.sort(weights)[-4])  # so that no lone point rules the fit
        capped /= capped.sum()
        self._z = np.vstack([self._z, z])
        self.weights = np.append(self.weights, capped * effective_size(capped))
        return effective_size(capped) / len(z)

    def proposal(self, rng: np.random.Generator) -> _Proposal:
        """Fitted by EM. Each shape is shrunk to the overall one, and that to the Laplace one."""
        worth, size = self.weights.sum(), self._z.shape[1]
        picks = rng.choice(len(self._z), _FITTED, p=self.weights / worth)
        chosen, copies = np.unique(picks, return_counts=True)
        z, weights = self._z[chosen], copies * min(worth / _FITTED, 1)

        def fitted(own: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            offsets = z - (mean := own @ z / own.sum())
            return mean, (offsets.T * own @ offsets + size * guess) / (own.sum() + size)

        wide = fitted(weights, self._shape)
        count = int(np.clip(worth / _PER_COMPONENT, 1, _MOST_COMPONENTS))
        members = rng.dirichlet(np.full(count, 0.3), len(z))
        for _ in range(25 if count > 1 else 1):
            own = members.T * weights + 1e-9
            means, shapes = zip(*(fitted(row, wide[1]) for row in own), strict=True)
            proposal = _Proposal.of(own.sum(1) / own.sum(), means, shapes, wide)
            members = special.softmax(proposal.by_component(z)[:, :-1], 1)
        return proposal


def walk(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """By (chain, step), which of its proposals each chain holds."""
    held, chains = np.zeros(log_weights.shape, np.int64), np.arange(len(log_weights))
    raised = log_weights + rng.exponential(size=log_weights.shape)
    for t in range(1, held.shape[1]):
        last = held[:, t - 1]
        held[:, t] = np.where(raised[:, t] > log_weights[chains, last], t, last)
    return held


def _sampled(model: pm.Model, draws: int, chains: int, rng: np.random.Generator) -> xr.DataTree:
    """Runs that double in length, each with a better proposal, until the chains mix."""
    prior = Prior.of(model)
    density, size = posterior_of(model, prior), prior.size
    proposal = (pool := _Pool(*_laplace(density, size))).first
    # With fewer draws, R-hat fails by chance however long the run that they are taken from.
    judged = chains > 1 and draws >= _DRAWS
    for _ in range(_PILOTS if draws * chains > MIN_ESS else 1):
        share = pool.add(*proposal.weighed(density, _PILOT, rng))
        proposal = pool.proposal(rng)
        if pool.weights.sum() > _SETTLED:
            break
    thin = int(np.ceil(2 / share))
    for _ in range(_RUNS):
        thin = min(thin, _MOST_THIN)
        steps = (draws + draws // 20 + 1) * thin
        z, log_weights = proposal.weighed(density, chains * steps, rng)
        held = walk(log_weights.reshape(chains, steps), rng)
        kept = np.take_along_axis(z.reshape(chains, steps, size), held[..., None], 1)
        kept = kept[:, thin - 1 :: thin][:, -draws:]
        if (abs(kept) > _REACH).any():
            raise PlacementError("The posterior lies beyond the priors' last quantiles.")
        values = prior.values(kept.reshape(-1, size))
        arrays = {rv.name: values[rv.name].reshape(chains, draws) for rv in model.free_RVs}
        posterior = labelled(model, arrays, ("chain", "draw")).assign_attrs(
            sampler="independence", thin=thin, acceptance=float(np.mean(np.diff(held) > 0))
        )
        tree = xr.DataTree.from_dict({"posterior": posterior})
        if not judged or diagnose(posterior, tree, None).mixed:
            return tree
        pool.add(z, log_weights)
        proposal, thin = pool.proposal(rng), 2 * thin
    raise PlacementError("The independence chains did not mix.")


def independence(
    model: pm.Model, *, draws: int, chains: int, random_seed: Any
) -> xr.DataTree | None:
    """Metropolis with proposals fitted to the posterior; NUTS takes over if it does not mix."""
    if observed_fields(model) is None:
        raise InputError("Method 'independence' is for the modes 'level' and 'difference'.")
    if not model.free_RVs:
        return None
    try:
        with threadpool_limits(1):
            return _sampled(model, draws, chains, np.random.default_rng(random_seed))
    except PlacementError as error:
        notify(f"{error} NUTS takes over, which is many times slower.")
        return None


INDEPENDENCE = Method(
    independence, exact=True, draws=_DRAWS, suits=lambda model: observed_fields(model) is not None
)
