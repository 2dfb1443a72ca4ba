"""The step for mixtures whose groups share the atoms."""

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable

from bayeszoo.distributions import DirichletMixture, GaussianMixture, MultinomialMixture
from bayeszoo.inference.graph import Point, parents
from bayeszoo.inference.kernels.grouped.chain import Chain
from bayeszoo.inference.kernels.grouped.moves import State
from bayeszoo.inference.steps.forms import follows, parameters
from bayeszoo.inference.steps.group_reading import GroupReading, by_group, weight_roles
from bayeszoo.inference.steps.grouped_graph import GaussianGroups, SimplexGroups
from bayeszoo.inference.steps.likelihood_step import LikelihoodStep
from bayeszoo.inference.steps.mixture_likelihood import mixture_likelihood


class GroupedStep(LikelihoodStep[GroupReading]):
    """Samples a hierarchical mixture's weights, concentrations and atoms, or some of them.

    Labels and table counts are drawn inside the step and dropped, so the graph stays continuous.
    """

    name = "grouped_mixture"
    default_tune_steps = 200

    @classmethod
    def reading(cls, model: pm.Model, rv: Variable, point: Point) -> GroupReading | None:
        """Our mixtures, when each row's weights are its group's row of a matrix."""
        kinds = GaussianMixture, MultinomialMixture, DirichletMixture
        if not any(follows(rv, kind) for kind in kinds):
            return None
        if (found := by_group(parameters(rv)[0])) is None or parents(model, found[1]):
            return None
        if likelihood := mixture_likelihood(rv):
            return GaussianGroups(model, rv, likelihood, point)
        return SimplexGroups(model, rv, point)

    def dispersed(self, decoded: Point, chain: int, rng: np.random.Generator) -> Point:
        """Even chains start with one component, and odd chains with many."""
        graph, many, shape = self.graph, chain % 2 == 1, self.terms["pi"].shape
        log_masses = np.where(np.arange(shape[1]) < (12 if many else 1), 0.0, -12.0)
        atoms = graph.scattered(rng, self.observed, graph.atoms(self.terms, decoded), many)
        return {"beta": log_masses, "pi": np.broadcast_to(log_masses, shape)} | atoms

    def start(self, decoded: Point, first: bool) -> None:
        """See `LikelihoodStep.start`."""
        graph, terms = self.graph, self.terms
        if first:
            table = self.observed, graph.groups(terms, len(self.observed)), terms["pi"].shape
            self._chain = Chain(self.rng, graph.family(terms), *table)
        state = State(graph.weight_state(terms, decoded), *graph.atoms(terms, decoded))
        self._chain.restart(graph.weight_prior(terms), graph.atom_prior(terms), state)

    def advance(self, draws: int, thin: int) -> Point:
        """See `LikelihoodStep.advance`."""
        weights, centre, spread = self._chain.advance(draws, thin, self.tuning)
        return weight_roles(weights) | self.graph.atom_roles(centre, spread)
