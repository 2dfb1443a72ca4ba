"""The step for belief networks with hidden units."""

from typing import ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayeszoo.distributions import BeliefRows, CascadingIBP, IndianChefs
from bayeszoo.distributions.belief_rows import active_units, unit_values
from bayeszoo.inference.graph import Point
from bayeszoo.inference.kernels.belief.chain import Plan, advance
from bayeszoo.inference.kernels.belief.completion import Whole
from bayeszoo.inference.kernels.belief.prior import Prior
from bayeszoo.inference.kernels.belief.state import empty_net, empty_rows
from bayeszoo.inference.steps import forms
from bayeszoo.inference.steps.likelihood_step import LikelihoodStep
from bayeszoo.inference.steps.reading import parts
from bayeszoo.inference.steps.sums import bare
from bayeszoo.inference.steps.whole_reading import WholeReading

_PROCESS = ("mass", "concentration", "third")


class BeliefGraph(WholeReading):
    """Roles: the `core`, of which a birth draws every part, and under it the `_PROCESS`."""

    def describe(self) -> None:
        """See `Reading.describe`."""
        edges, weights, bias, visible, hidden, noise, centre, scale, linear = parts(self.rv)
        self.terms |= {"centre": centre.value, "scale": scale.value}
        self.linear, graph = bool(linear.value.data), bare(edges.value)
        self.chefs = graph in self.model.free_RVs and forms.follows(graph, IndianChefs)
        if not (
            self.chefs or (graph in self.model.free_RVs and forms.follows(graph, CascadingIBP))
        ):
            return
        self.required("edges", edges, lambda rv: (pt.zeros(()),), forms.Plain())
        for role, part in {"weights": weights, "bias": bias}.items():
            self.required(role, part, forms.centred_normal, forms.Plain())
        self.required("noise", noise, forms.standard_normal, forms.Plain())
        self.required("visible", visible, forms.shared_gamma, forms.Positive())
        self.required("hidden", hidden, forms.shared_gamma, forms.Positive())
        *numbers, layout = parts(graph)
        self.layout = layout.value.data
        if self.chefs:
            self.required("rank", numbers.pop(), _standard_uniform, forms.Positive(high=1.0))
        for role, part in zip(_PROCESS, numbers, strict=True):
            self.positive(role, part, under="edges")


def _standard_uniform(rv: Variable) -> tuple[Variable, ...] | None:
    law = forms.scalar_law(rv) if forms.follows(rv, pm.Uniform) else None
    return forms.parameters(rv) if law and law[1] == forms.Positive(0.0, 1.0) else None


class BeliefStep(LikelihoodStep[BeliefGraph]):
    """Samples `BeliefRows`' whole network, under `CascadingIBP` or `IndianChefs`.

    Attributes
    ----------
    plan, sweeps
        The moves of a sweep, and the sweeps from one draw to the next.
    """

    name = "belief_network"
    stats_dtypes_shapes: ClassVar[dict] = {"log_likelihood": (np.float64, [])}
    default_tune_steps = 250
    default_draws = 500
    plan, sweeps = Plan(), 10

    @classmethod
    def reading(cls, model: pm.Model, rv: Variable, point: Point) -> BeliefGraph | None:
        """Rows from `BeliefRows`."""
        return BeliefGraph(model, rv, point) if forms.follows(rv, BeliefRows) else None

    def dispersed(self, decoded: Point, chain: int, rng: np.random.Generator) -> Point:
        """No edges, or a graph from the prior."""
        numbers = [
            (self.terms | decoded)[role] for role in (*_PROCESS, *["rank"] * self.graph.chefs)
        ]
        edges = self.graph.claims["edges"].rv.owner.op.rng_fn(
            rng, *numbers, self.graph.layout, None
        )
        return {"edges": (edges * (chain % 2)).astype(np.int8)}

    def _read_prior(self, decoded: Point) -> Prior:
        graph, terms, visible = self.graph, self.terms, self.observed.shape[1]
        units, layers = len(decoded["bias"]), 1 if graph.chefs else int(graph.layout.max())
        if visible != (len(graph.layout) if graph.chefs else np.sum(graph.layout == 0)):
            raise ValueError("The graph's visible units are not the columns of BeliefRows.")
        gammas = np.array([terms.get(f"{role} prior", (1, 1)) for role in ("visible", "hidden")])
        return Prior(
            graph.chefs,
            visible,
            layers,
            (units - visible) // layers,
            np.array(graph.layout[:visible], float),
            np.array([(terms | decoded)[role] for role in _PROCESS], float),
            np.vstack([graph.laws(role, terms) for role in _PROCESS]),
            float(terms["weights prior"][0]),
            float(terms["bias prior"][0]),
            gammas ** np.array([1.0, -1.0]),
            np.zeros(units + 3),
        )

    def start(self, decoded: Point, first: bool) -> None:
        """See `LikelihoodStep.start`."""
        cells = (self.observed - self.terms["centre"]) / self.terms["scale"]
        self._prior = prior = self._read_prior(decoded)
        rank = np.array(decoded.get("rank", self.graph.layout), float)
        rank[: prior.visible] = np.where(np.isnan(prior.pins), rank[: prior.visible], prior.pins)
        if (decoded["edges"] > (rank[:, None] > rank)).any():
            raise ValueError("Every edge must lead to a lower layer or reputation.")
        weights = decoded["edges"] * decoded["weights"]
        own = np.flatnonzero(active_units(weights != 0, prior.visible))
        self._nets = net, _ = empty_net(len(rank)), empty_net(len(rank))
        self._rows, size = empty_rows(np.isnan(cells), len(rank), self.graph.linear), len(own)
        net.size[0], net.weights[:size, :size] = size, weights[np.ix_(own, own)]
        net.bias[:size], net.rank[:size] = decoded["bias"][own], rank[own]
        net.precision[:size] = np.append(decoded["visible"], decoded.get("hidden", []))[own]
        shocks = decoded["noise"][:, own] / np.sqrt(net.precision[:size])
        self._rows.values[:size] = unit_values(
            net.weights[:size, :size], net.bias, shocks, cells, self.graph.linear
        ).T

    def advance(self, draws: int, thin: int) -> Point:
        """See `LikelihoodStep.advance`."""
        whole = Whole.empty(draws, len(self._nets[0].bias) - 1, len(self.observed))
        advance(self.rng, self._prior, self._nets, self._rows, self.plan, whole, thin * self.sweeps)
        jacobian = np.log(self.terms["scale"]) @ (~self._rows.gaps).sum(1)
        self.report = {"log_likelihood": whole.log_likelihood - jacobian}
        visible, hidden = np.hsplit(whole.precision, [self._prior.visible])
        process = dict(zip(_PROCESS, whole.process.T, strict=True))
        return whole._asdict() | process | {"visible": visible, "hidden": hidden}
