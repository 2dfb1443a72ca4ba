"""The step for mixtures of Gaussians."""

from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable

from bayeszoo.inference.graph import Point
from bayeszoo.inference.kernels.mixture.chain import Chain, dispersed, draws_needed
from bayeszoo.inference.kernels.mixture.state import Mixture
from bayeszoo.inference.steps.likelihood_step import LikelihoodStep
from bayeszoo.inference.steps.mixture_graph import MixtureGraph
from bayeszoo.inference.steps.mixture_likelihood import mixture_likelihood
from bayeszoo.inference.steps.stick_reading import stick_roles


class MixtureStep(LikelihoodStep[MixtureGraph]):
    """Samples the weights, concentration, means and covariances of one mixture, or some of them.

    Labels are drawn inside the step and dropped again, so the graph stays continuous.
    """

    name = "gaussian_mixture"

    def __init__(self, vars: list[Any], *, graph: MixtureGraph, model: pm.Model) -> None:
        super().__init__(vars, graph=graph, model=model)
        self.default_draws, self.default_tune_steps = draws_needed(self.observed)

    @classmethod
    def reading(cls, model: pm.Model, rv: Variable, point: Point) -> MixtureGraph | None:
        """Ours and PyMC's mixtures of Gaussians."""
        likelihood = mixture_likelihood(rv)
        return MixtureGraph(model, rv, likelihood, point) if likelihood else None

    def _state(self, decoded: Point) -> Mixture:
        log_weights, process = self.graph.stick_state(self.terms, decoded)
        return Mixture(log_weights, *self.graph.atoms(self.terms, decoded), process)

    def _roles(self, states: Mixture) -> Point:
        atoms = self.graph.atom_roles(states.mean, states.cov)
        return stick_roles(states.log_weights, states.process) | atoms

    def dispersed(self, decoded: Point, chain: int, rng: np.random.Generator) -> Point:
        """Even chains start with one component, and odd chains with many."""
        return self._roles(dispersed(rng, self.observed, self._state(decoded), chain % 2 == 1))

    def _new_chain(self, *given: Any) -> Chain:
        return Chain(self.rng, self.observed, *given)

    def start(self, decoded: Point, first: bool) -> None:
        """See `LikelihoodStep.start`."""
        priors = self.graph.sticks(self.terms), self.graph.atom_prior(self.terms)
        if first:
            resolution = np.broadcast_to(self.graph.likelihood.resolution, self.observed.shape[1])
            self._chain = self._new_chain(resolution, *priors, self._state(decoded))
        else:
            self._chain.restart(*priors, self._state(decoded))

    def advance(self, draws: int, thin: int) -> Point:
        """See `LikelihoodStep.advance`."""
        return self._roles(self._chain.advance(draws, thin, self.tuning))
