"""Updates of one number at a time, for all chains at once.

A lattice of random spacing is laid through the present value, at a random place along it, and one
of its points is drawn in proportion to the density. Each point would lay that lattice with the same
chance, so the move is exact; it takes one vectorised call, where a slice takes a loop.
"""

from collections.abc import Callable, Hashable

import numpy as np
import pymc as pm

from bayeszoo.inference.graph import point_function
from bayeszoo.inference.starts import initial_point, jittered
from bayeszoo.models.economics._crops.reading import SCALARS, ScalarPrior

type Density = Callable[[np.ndarray], np.ndarray]

_JUMPS = 7  # mean jumps to a lattice's length, which tuning aims for


class Unknowns(dict[str, np.ndarray]):
    """The graph's scalars by chain, from dispersed starts, and the means to move them."""

    def __init__(self, model: pm.Model, chains: int, rng: np.random.Generator) -> None:
        self.rng, self.chains, self.tuning = rng, chains, True
        self._lengths: dict[Hashable, np.ndarray] = {}
        named = {name: model[name] for name in SCALARS if name in model}
        values, home = point_function(model, named), initial_point(model)
        starts, typical = [values(jittered(home, rng, False)) for _ in range(chains)], values(home)
        super().__init__({name: np.array([own[name] for own in starts], float) for name in named})
        self.priors = {
            name: ScalarPrior.of(rv, typical[name])
            for name, rv in named.items()
            if rv in model.free_RVs
        }

    def shift(self, key: Hashable, density: Density, *shape: int, points: int = 16) -> np.ndarray:
        """A step by (chain, *shape), under a log `density` of (point, chain, *shape) steps."""
        shape = (self.chains, *shape)
        if key not in self._lengths:
            self._lengths[key] = np.ones(shape)
        length, (stretch, place) = self._lengths[key], self.rng.random((2, *shape))
        spacing, here = length * (0.5 + stretch) / points, np.floor(place * points)
        logs = density((np.arange(points).reshape(-1, *[1] * len(shape)) - here) * spacing)
        chosen = (np.fmax(logs, -np.inf) + self.rng.gumbel(size=logs.shape)).argmax(0)
        step = (chosen - here) * spacing
        if self.tuning:
            length *= np.exp(0.08 * (_JUMPS * abs(step) / length - 1))
            np.minimum(length, 10, out=length)
        return step

    def move(self, name: str, key: str, likelihood: Density, points: int = 16) -> None:
        """Update a scalar, unless it is fixed, under a log `likelihood` of (point, chain)s."""
        if (prior := self.priors.get(name)) is not None:
            x = prior.unbounded(self[name])

            def density(step: np.ndarray) -> np.ndarray:
                return prior(x + step) + likelihood(prior.bounded(x + step))

            self[name] = prior.bounded(x + self.shift((name, key), density, points=points))

    def stretch(self, name: str, key: str, slope: np.ndarray, bend: np.ndarray) -> np.ndarray:
        """Scale an sd and its effects, under a quadratic log density; return the factor less 1."""
        old = self[name]
        self.move(name, key, lambda sd: (sd / old - 1) * (slope - bend * (sd / old - 1) / 2))
        return self[name] / old - 1


def normal_step(precision: np.ndarray, slope: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A draw under the log density `slope' x - x' precision x / 2`."""
    noise = np.linalg.cholesky(precision) @ rng.standard_normal((*slope.shape, 1))
    return np.linalg.solve(precision, slope[..., None] + noise)[..., 0]
