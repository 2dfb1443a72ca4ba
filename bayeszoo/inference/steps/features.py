"""The step for latent feature models."""

from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable

from bayeszoo.distributions import LinkedNormal
from bayeszoo.inference.graph import Point, parents
from bayeszoo.inference.kernels.features.chain import SCHEDULE, Chain, grown
from bayeszoo.inference.kernels.features.state import Cells, Prior, State, padded
from bayeszoo.inference.steps.feature_cells import Layout
from bayeszoo.inference.steps.feature_graph import FeatureGraph, buffet_terms
from bayeszoo.inference.steps.feature_start import guessed
from bayeszoo.inference.steps.forms import follows
from bayeszoo.inference.steps.likelihood_step import LikelihoodStep


class FeatureStep(LikelihoodStep[FeatureGraph]):
    """Samples the `Buffet` features behind a normal likelihood, with their weights and scales.

    Attributes
    ----------
    sweeps
        The cycles of moves from one draw to the next.
    schedule
        How often a cycle tries each move.
    """

    name = "features"
    default_tune_steps = 250
    schedule = SCHEDULE

    def __init__(self, vars: list[Any], *, graph: FeatureGraph, model: pm.Model) -> None:
        super().__init__(vars, graph=graph, model=model)
        self.sweeps = int(np.clip(2000 // len(self.observed), 1, 8))
        self.default_draws = 1000 if self.observed.size <= 5000 else 500

    @classmethod
    def reading(cls, model: pm.Model, rv: Variable, point: Point) -> FeatureGraph | None:
        """A `LinkedNormal` or Normal table whose mean has a term `z @ weights`."""
        normal = follows(rv, LinkedNormal) or follows(rv, pm.Normal)
        ours = normal and rv.ndim == 2 and buffet_terms(model, rv)
        return FeatureGraph(model, rv, point) if ours else None

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        """See `LikelihoodStep.setup_chain`."""
        super().setup_chain(rng, tune, draws)
        self._tune, self._waiting = tune, 0

    def _numbers(self, values: Point, role: str, count: int) -> np.ndarray:
        return np.array([np.ravel(values.get(f"{role} {b}", 1.0))[0] for b in range(count)], float)

    def _problem(self) -> tuple[Cells, Prior]:
        graph, terms, rows = self.graph, self.terms, len(self.observed)
        self._layout = layout = Layout(graph.links, self.observed, terms["censored"])
        blocks, buffets = range(len(graph.blocks)), sum(block.buffet for block in graph.blocks)
        eligible = np.array([np.broadcast_to(terms[f"eligible {b}"], rows) for b in blocks])
        if not np.isin(eligible, (0, 1)).all():
            raise ValueError("A buffet's `eligible` must hold only zeros and ones.")
        sizes = [len(terms[f"weights {b}"]) if b < buffets else 1 for b in blocks]
        self._edges = edges = np.cumsum([0, *sizes])
        offset = terms["offset"] + np.zeros(len(layout.place))
        for b in blocks[buffets:]:
            gate = eligible[b, : 1 if eligible[b].all() else None, None]
            offset = offset + gate * terms[f"centre {b}"] if terms[f"centre {b}"].any() else offset
        noise = np.minimum(layout.noise, terms["sigma"].size - 1)
        first_sd = terms["sigma"].flat[noise[layout.place[0]]] if noise[layout.place[0]] >= 0 else 1
        tied = np.array(graph.tied or [True] * len(blocks), float)
        factor = self._numbers(terms, "sd", len(blocks)) / first_sd**tied
        factor /= self._numbers(terms, "scale", len(blocks))
        alpha_laws, scale_laws = (
            np.vstack([graph.laws(r, terms) if r in terms else np.zeros(4) for r in roles])
            for roles in ([f"alpha {b}" for b in range(buffets)], [f"scale {b}" for b in blocks])
        )
        return layout.cells._replace(offset=layout.spread(offset)), Prior(
            *(edges, eligible.astype(np.uint8), eligible.sum(1, dtype=float), factor, tied),
            *(alpha_laws, scale_laws, graph.laws("sigma", terms), graph.laws("gaps", terms), noise),
            np.array([b and (eligible[b] <= eligible[0]).all() for b in range(buffets)], np.uint8),
            next((int(edges[b]) for b in blocks[buffets:] if graph.blocks[b].design is None), -1),
            bool(graph.tied),
        )

    def _slots(self) -> list[slice]:
        return [slice(*self._edges[b : b + 2]) for b in range(len(self.graph.blocks))]

    def _state(self, decoded: Point, prior: Prior) -> State:
        values, slots = self.terms | decoded, padded(self._edges[-1])
        z = np.zeros((len(self.observed), slots), np.uint8)
        weights = np.zeros((slots, len(self._layout.place)))
        for b, own in enumerate(self._slots()):
            z[:, own] = (values.get(f"z {b}", 1) != 0) & prior.eligible[b, :, None]
            weights[own] = values[f"weights {b}"] - values.get(f"centre {b}", 0.0)
        return State(
            *(z, self._layout.spread(weights)),
            self._numbers(values, "alpha", len(prior.alpha_laws)),
            self._numbers(values, "scale", len(prior.factor)),
            *(np.array(values[role], float).ravel() for role in ("sigma", "gaps")),
        )

    def dispersed(self, decoded: Point, chain: int, rng: np.random.Generator) -> Point:
        """No features yet: while tuning, each chain meets the rows in an order of its own."""
        alphas = {r: np.array(4.0 if chain % 2 else 0.5) for r in decoded if "alpha" in r}
        return alphas | {
            role: np.zeros_like(value) + self.terms.get(role.replace("weights", "centre"), 0)
            for role, value in decoded.items()
            if role.startswith("weights")
        }

    def start(self, decoded: Point, first: bool) -> None:
        """See `LikelihoodStep.start`."""
        cells, prior = self._problem()
        state = self._state(decoded, prior)
        empty = not state.z[:, : self._edges[len(state.alpha)]].any()
        fresh, effort = first and self.searching and empty, -(-self._tune * self.sweeps // 10)
        if fresh and prior.collapsed:
            self._chain = grown(self.rng, cells, prior, state, effort)
            return
        graph = self.graph
        if fresh and parents(graph.model, *(block.weights for block in graph.blocks)):
            bias = bool(parents(graph.model, graph.terms["offset"]))
            state = state._replace(z=guessed(self.rng, cells, prior, state, bias, effort))
            self._waiting = self._tune // 4  # steps in which the weights catch up with these rows
        self._chain = Chain(self.rng, cells, prior, state)

    def advance(self, draws: int, thin: int) -> Point:
        """See `LikelihoodStep.advance`."""
        schedule = {} if self._waiting and self.tuning else self.schedule
        self._waiting = max(self._waiting - draws * thin, 0)
        out = self._chain.advance(draws, thin * self.sweeps, schedule)
        roles = {"sigma": out.sigma, "gaps": out.gaps}
        for b, own in enumerate(self._slots()):
            centre = self.terms.get(f"centre {b}", 0.0)
            roles[f"weights {b}"] = out.weights[:, own][..., self._layout.place] + centre
            roles[f"scale {b}"] = out.scale[:, b]
            if b < out.alpha.shape[1]:
                roles |= {f"z {b}": out.z[..., own].astype(np.int8), f"alpha {b}": out.alpha[:, b]}
        return roles
