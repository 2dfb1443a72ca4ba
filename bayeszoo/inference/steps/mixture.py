"""The step for mixtures of Gaussians."""

from typing import Any, Self

import numpy as np
import pymc as pm

from bayeszoo.inference.graph import Point
from bayeszoo.inference.kernels.mixture.chain import Chain, dispersed, draws_needed
from bayeszoo.inference.kernels.mixture.state import Mixture
from bayeszoo.inference.steps.base import KernelStep
from bayeszoo.inference.steps.mixture_graph import PROCESS, MixtureGraph
from bayeszoo.inference.steps.mixture_likelihood import mixture_likelihood


class MixtureStep(KernelStep):
    """Samples the weights, concentration, means and covariances of one mixture, or some of them.

    Labels are drawn inside the step and dropped again, so the graph stays continuous.
    """

    name = "gaussian_mixture"

    def __init__(self, vars: list[Any], *, graph: MixtureGraph, model: pm.Model) -> None:
        self.graph = graph
        super().__init__(vars, model=model)
        self.default_draws, self.default_tune_steps = draws_needed(self._rows)

    @classmethod
    def find(cls, model: pm.Model, point: Point) -> tuple[list[Self], dict[str, str]]:
        """One step for each observed mixture with variables to claim."""
        steps: list[Self] = []
        declined: dict[str, str] = {}
        for rv in model.observed_RVs:
            if likelihood := mixture_likelihood(rv):
                graph = MixtureGraph(model, rv, likelihood, point)
                if not len(graph.rows()):
                    continue
                declined |= graph.declined
                if graph.claims:
                    steps.append(
                        cls([c.rv for c in graph.claims.values()], graph=graph, model=model)
                    )
        return steps, declined

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        """Check the claims again, and read the data and priors as they now stand."""
        super().setup_chain(rng, tune, draws)
        if draws or tune:
            self.graph.recheck()
        self._rows, self._self_contained = self.graph.rows(), self.graph.self_contained
        self._priors = self.graph.priors({})
        self._chain: Chain | None = None
        self._last: Point = {}

    def disperse(self, point: Point, chain: int, rng: np.random.Generator) -> Point:
        """Even chains start with one component, and odd chains with many."""
        state = dispersed(rng, self.graph.rows(), self._decode(point), many=chain % 2 == 1)
        with np.errstate(invalid="ignore", divide="ignore"):
            values = self._encode(Mixture(*(part[None] for part in state)), point)
        # A bounded prior may rule the suggestion out.
        return {name: value[0, ...] for name, value in values.items() if np.isfinite(value).all()}

    def run(self, point: Point, draws: int, thin: int = 1) -> Point:
        """See `KernelStep.run`."""
        if not self._self_contained:
            self._priors = self.graph.priors(point)
        sticks, prior, _ = self._priors
        if self._chain is None:
            resolution = np.broadcast_to(self.graph.likelihood.resolution, self._rows.shape[1])
            self._chain = Chain(
                self.rng, self._rows, resolution, sticks, prior, self._decode(point)
            )
        elif not self._self_contained or not all(
            np.array_equal(point[name], value) for name, value in self._last.items()
        ):
            self._chain.restart(sticks, prior, self._decode(point))
        values = self._encode(self._chain.advance(draws, thin, self.tuning), point)
        self._last = {name: value[-1].copy() for name, value in values.items()}
        return values

    @staticmethod
    def _part(state: Mixture, role: str) -> np.ndarray:
        if role in PROCESS:
            return state.process[..., PROCESS.index(role), None]
        return state.log_weights if role == "weights" else getattr(state, role)

    def _decode(self, point: Point) -> Mixture:
        state = Mixture(*(part.copy() for part in self._priors[2]))
        for name, (role, (_, form)) in zip(self.var_names, self.graph.claims.items(), strict=True):
            part = self._part(state, role)
            part[:] = np.reshape(form.decode(point[name]), (-1, *part.shape[1:]))
        return state

    def _encode(self, draws: Mixture, point: Point) -> Point:
        values = {}
        for name, (role, (_, form)) in zip(self.var_names, self.graph.claims.items(), strict=True):
            part = self._part(draws, role)
            if role == "cov" and self._priors[1].shared:
                part = part[:, :1]
            values[name] = form.encode(part).reshape(len(part), *np.shape(point[name]))
        return values
