"""PyMC's ADVI objective, over the gradient that NUTS compiles and keeps on disk.

Given a model, `pm.ADVI` would compile the whole graph again. It is given a stand-in with one
vector, whose density calls that gradient, and what it adds is small enough to interpret.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.graph.replace import _vectorize_node, _vectorize_not_needed, vectorize_graph

from bayeszoo.inference.graph import LIGHTLY_REWRITTEN

type Density = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From (draw, value) to log densities and their gradients: -inf and 0 where either fails."""

PAIRS = 4
"""Of opposite draws, in one estimate of the objective."""

_REPULSION = 2.0


class Normal(NamedTuple):
    """A normal law over the unconstrained values. `root` is its sds, or a Cholesky factor."""

    mean: np.ndarray
    root: np.ndarray

    @property
    def log_volume(self) -> float:
        """The log determinant of `root`."""
        return float(np.log(self.root if self.root.ndim == 1 else self.root.diagonal()).sum())

    def at(self, standard: np.ndarray) -> np.ndarray:
        """The values that standard normal ones stand for."""
        return self.mean + (standard * self.root if self.root.ndim == 1 else standard @ self.root.T)

    def pulled(self, gradients: np.ndarray) -> np.ndarray:
        """Gradients in the values, as gradients in the standard ones."""
        return gradients * self.root if self.root.ndim == 1 else gradients @ self.root

    def moved(self, shift: np.ndarray, spread: np.ndarray) -> "Normal":
        """The law with these parameters when this one is the frame; see `Elbo`."""
        if spread.ndim == 1:
            return Normal(self.at(shift), self.root * np.exp(spread))
        factor = np.tril(spread, -1) + np.diag(np.exp(spread.diagonal()))
        return Normal(self.at(shift), self.root @ factor)


def opposites(rng: np.random.Generator, size: int) -> np.ndarray:
    """Standard normal draws and their negatives, between which a quadratic's noise cancels."""
    half = rng.standard_normal((PAIRS, size))
    return np.concatenate([half, -half])


class _Outside(Op):
    """A density that is computed outside the graph, with its gradient."""

    def __init__(self, density: Density) -> None:
        self.density = density

    def make_node(self, values: Any) -> Apply:
        return Apply(self, [values], [pt.tensor(shape=values.type.shape[:-1]), values.type()])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        outputs[0][0], outputs[1][0] = self.density(inputs[0])

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Variable]:
        return [cotangents[0][..., None] * outputs[1]]


_vectorize_node.register(_Outside, _vectorize_not_needed)


def _rho(log_sd: Variable) -> Variable:
    """PyMC's parameter, whose softplus is the sd."""
    sd = pt.exp(log_sd)
    return sd + pt.log(-pt.expm1(-sd))


def _objective(density: Density, size: int, full_rank: bool) -> Any:
    """A function from shift, spread and noise to PyMC's bound and its gradients in the two."""
    shift, noise = pt.tensor(shape=(size,)), pt.tensor(shape=(2 * PAIRS, size))
    spread = pt.tensor(shape=(size,) * (1 + full_rank))
    with pm.Model(model=None) as stand_in:
        pm.Potential("density", _Outside(density)(pm.Flat("values", shape=size))[0])
    if full_rank:
        diagonal = np.diag_indices(size)
        factor = spread[diagonal].set(_rho(spread[diagonal]))[np.tril_indices(size)]
        inference = pm.FullRankADVI(model=stand_in, params={"mu": shift, "L_tril": factor})
    else:
        inference = pm.ADVI(model=stand_in, params={"mu": shift, "rho": _rho(spread)})
    law = inference.approx

    def all_at_once(terms: list[Variable]) -> list[Variable]:
        batched = vectorize_graph(law.to_flat_input(terms), {law.input: law.symbolic_random})
        return [pt.atleast_1d(term) for term in batched]

    # PyMC's own loop over the draws would call the density twice for each.
    law.symbolic_sample_over_posterior = all_at_once
    bound = -inference.objective(2 * PAIRS, more_replacements={law.symbolic_initial: noise})
    outputs = [bound, *pytensor.grad(bound, [shift, spread])]
    return pytensor.function([shift, spread, noise], outputs, LIGHTLY_REWRITTEN, trust_input=True)


class Estimate(NamedTuple):
    """The evidence lower bound by a few draws, and its gradients."""

    bound: float
    shift: np.ndarray
    spread: np.ndarray
    slopes: np.ndarray  # of the log density at each draw, in the frame's units
    failures: int  # draws with no density


class Elbo:
    """The bound for a normal law, given in the units of another: the frame.

    The law's parameters are the `shift` of its mean, and a `spread` that holds its log sds or, at
    full rank, its Cholesky factor with the diagonal logged. At zeros it is the frame itself.
    """

    def __init__(self, density: Density, size: int, full_rank: bool) -> None:
        self._density = density
        with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
            self._function = _objective(self._framed, size, full_rank)

    def _framed(self, standard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        heights, gradients = self._density(self._frame.at(standard))
        self._slopes, failed = self._frame.pulled(gradients), np.isinf(heights)
        self._failures = int(failed.sum())
        if self._failures:
            # Such a draw would make the bound infinite. It pushes the law back instead.
            self._slopes[failed] = -_REPULSION * self._noise[failed]
            heights[failed] = min(heights[~failed], default=-np.inf)
        return heights, self._slopes

    def __call__(
        self, frame: Normal, shift: np.ndarray, spread: np.ndarray, noise: np.ndarray
    ) -> Estimate:
        """The estimate at the draws that `noise`, from `opposites`, stands for."""
        self._frame, self._noise = frame, noise
        bound, by_shift, by_spread = self._function(shift, spread, noise)
        bound = float(bound) + frame.log_volume
        return Estimate(bound, by_shift, by_spread, self._slopes, self._failures)
