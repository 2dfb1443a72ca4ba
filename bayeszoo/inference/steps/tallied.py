"""The step for mixtures of Gaussians whose rows have counts."""

from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable

from bayeszoo.distributions import RepeatedGaussianMixture
from bayeszoo.inference.graph import Point, parents
from bayeszoo.inference.kernels.mixture.chain import Chain
from bayeszoo.inference.kernels.tallied import chain
from bayeszoo.inference.steps.forms import follows
from bayeszoo.inference.steps.likelihood_step import whole_repeats
from bayeszoo.inference.steps.mixture import MixtureStep
from bayeszoo.inference.steps.mixture_graph import MixtureGraph
from bayeszoo.inference.steps.mixture_likelihood import mixture_likelihood


class TalliedGraph(MixtureGraph):
    """With the term "repeats"."""

    def describe(self) -> None:
        """See `Reading.describe`."""
        super().describe()
        self.terms["repeats"] = self.likelihood.repeats

    def tally(self, terms: Point) -> tuple[np.ndarray, np.ndarray]:
        """The observed rows that have repeats, and how many."""
        rows = self.observed()
        counts = whole_repeats(terms["repeats"], len(rows)).astype(np.int64)
        return rows[counts > 0], counts[counts > 0]

    def against_labels(self, terms: Point) -> str | None:
        """See `MixtureGraph.against_labels`."""
        few = chain.worth_expanding(*self.tally(terms))
        return super().against_labels(terms) if few else "so many repeated rows"


class TalliedStep(MixtureStep):
    """Writes the rows out if they are few. Otherwise `observed` are some typical ones."""

    name = "tallied_mixture"
    graph: TalliedGraph

    def __init__(self, vars: list[Any], *, graph: TalliedGraph, model: pm.Model) -> None:
        super().__init__(vars, graph=graph, model=model)
        if not self._expanded:
            self.default_draws, self.default_tune_steps = chain.DRAWS_NEEDED

    @classmethod
    def reading(cls, model: pm.Model, rv: Variable, point: Point) -> TalliedGraph | None:
        """Ours, if the repeats are known."""
        if not follows(rv, RepeatedGaussianMixture):
            return None
        likelihood = mixture_likelihood(rv, repeated=True)
        assert likelihood is not None
        known = not parents(model, likelihood.repeats)
        return TalliedGraph(model, rv, likelihood, point) if known else None

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        """See `LikelihoodStep.setup_chain`."""
        super().setup_chain(rng, tune, draws)
        self._tally = tally = self.graph.tally(self.terms)
        self._expanded = chain.worth_expanding(*tally)
        self.observed = np.repeat(*tally, axis=0) if self._expanded else chain.typical_rows(*tally)

    def _new_chain(self, *given: Any) -> Chain:
        if self._expanded:
            return super()._new_chain(*given)
        return chain.TalliedChain(self.rng, *self._tally, *given)
