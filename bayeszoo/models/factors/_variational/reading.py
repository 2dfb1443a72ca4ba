"""The priors and the data of a graph, as the variational family takes them."""

from typing import NamedTuple, Self

import numpy as np
import pymc as pm

from bayeszoo.errors import InputError
from bayeszoo.inference.graph import Point
from bayeszoo.inference.kernels.factors.state import Cells
from bayeszoo.inference.starts import zero_point
from bayeszoo.inference.steps import forms
from bayeszoo.inference.steps.factor_graph import FactorGraph, rate_of
from bayeszoo.inference.steps.factor_priors import buffet
from bayeszoo.models.factors._variational.family import Problem, Scalar

_NEEDED = {"z": "z", "table 0": "log_loadings", "table 1": "bias"}  # by role
_OPTIONAL = ("alpha", "mean 0")


def _refusal(name: str, reason: str) -> InputError:
    return InputError(f"Method 'variational' cannot serve {name!r}: {reason}. Use method='auto'.")


class Read(NamedTuple):
    """A `problem`, the mask of the rows that are in it, and the `graph` that it came from."""

    problem: Problem
    seen: np.ndarray
    graph: FactorGraph

    @classmethod
    def of(cls, model: pm.Model) -> Self:
        """Refuse a graph of which any variable or prior would be left out."""
        x = model.observed_RVs[0]
        rate = rate_of(model, x)
        if not rate or rate.prior is not buffet or len(rate.blocks) != 2:
            raise _refusal(x.name, "its rate must be a bias plus the loadings of a Buffet's z")
        graph = FactorGraph(model, x, zero_point(model))
        served = [
            claim.rv for role, claim in graph.claims.items() if role in (*_NEEDED, *_OPTIONAL)
        ]
        for rv in (rv for rv in (*model.basic_RVs, *model.potentials) if rv not in (x, *served)):
            reason = graph.declined.get(rv.name, "the family has no factor for it")
            raise _refusal(rv.name, reason.replace("the step", "the family"))
        for role in (role for role in _NEEDED if role not in graph.claims):
            raise _refusal(_NEEDED[role], "it must be free, with a Gamma prior")
        terms, values = graph.given({}), graph.observed()
        if terms["mean 0"].size > 1:
            raise _refusal("loading_mean", "it must be one number")

        def scalar(role: str) -> Scalar:
            return Scalar(graph.laws(role, terms)[0], terms[role].item())

        seen, view = ~np.isnan(values).all(1), np.zeros(values.shape[1], int)
        exposure = np.broadcast_to(terms["exposure"], len(values))[seen]
        cells = Cells.of(values[seen], exposure, view, 1, bool(terms["binary"].all()))
        shape, *bias = (float(terms[role].item()) for role in ("shape 0", "shape 1", "mean 1"))
        slots = len(terms["loadings 0"])
        return cls(
            Problem(cells, slots, scalar("alpha"), shape, scalar("mean 0"), *bias), seen, graph
        )

    def named(self, draws: Point) -> Point:
        """From draws by role to those of the graph's free variables."""
        return {
            rv.name: draws[role] ** form.power if isinstance(form, forms.Positive) else draws[role]
            for role, (rv, form) in self.graph.claims.items()
            if role in draws
        }
