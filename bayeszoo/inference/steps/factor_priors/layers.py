"""`NoisyOr`, as the factor step reads it.

Roles: 'u' and its 'meta alpha', 'weights', and 'log_scale' and its 'alpha'.
"""

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayeszoo.distributions import Buffet, LogGamma
from bayeszoo.inference.graph import Point, parents
from bayeszoo.inference.kernels.factors.layer_moves import Above, Layer
from bayeszoo.inference.kernels.factors.layers import LayerPrior
from bayeszoo.inference.steps import forms
from bayeszoo.inference.steps.reading import Offer, Part, Reading, parts
from bayeszoo.inference.steps.sums import bare


def describe(graph: Reading, z: Variable) -> None:
    """Offer each parameter that has the prior of `deep_pfa`, and the two alphas."""
    u, weights, log_scale = parts(z)
    # What stands in for a prior that the step does not know.
    graph.terms |= dict.fromkeys(
        ("alpha", "meta alpha", "weight shape", "weight scale"), pt.ones(())
    )
    _describe_u(graph, u)

    rv = graph.source(weights.value)
    if gamma := rv is not None and forms.shared_gamma(rv):
        graph.terms["weight shape"], graph.terms["weight scale"] = gamma
    graph.offer("weights", weights, [forms.Positive()] * bool(gamma), under="z")

    rv = graph.source(log_scale.value)
    known = rv is not None and forms.follows(rv, LogGamma)
    known = known and all(parts(rv)[0].value.type.broadcastable)
    graph.offer("log_scale", log_scale, [forms.Plain()] * known, under="z")
    if known:
        (shape,) = parts(rv)
        graph.positive("alpha", Part(shape.value * z.shape[1], shape.edges), under="log_scale")


def _describe_u(graph: Reading, u: Part) -> None:
    graph.terms["u"], rv = u.value, bare(u.value)
    if rv in graph.model.free_RVs and forms.follows(rv, Buffet):
        alpha, eligible, _ = parts(rv)
        graph.terms["meta eligible"] = eligible.value

        def judge() -> tuple[str, forms.Form | None]:
            terms = graph.read(graph.origin)
            assert terms is not None
            everyone = terms["meta eligible"].all() and not parents(graph.model, eligible.value)
            return "u", forms.Plain() if everyone and terms["u"].size else None

        graph.offers.append(Offer(rv, u.edges, judge, "z"))
        graph.positive("meta alpha", alpha, under="u")


def make(graph: Reading, values: Point) -> LayerPrior:
    """The prior at `values`."""
    (rows, features), metas = values["z"].shape, values["u"].shape[1]
    above = Above(
        np.array(values["u"], np.uint8, order="C").reshape(rows, metas),
        np.array(values["weights"], float, order="C").reshape(1 + metas, features),
        np.array(values["log_scale"], float).reshape(features),
    )
    layer = Layer(
        shape=float(values["weight shape"].item()),
        rate=1 / values["weight scale"].item(),
        alpha_law=graph.laws("alpha", values)[0],
        meta_alpha_law=graph.laws("meta alpha", values)[0],
        free_u="u" in graph.claims,
        free_weights="weights" in graph.claims,
        free_scale="log_scale" in graph.claims,
    )
    return LayerPrior(layer, above, values["alpha"].item(), values["meta alpha"].item())
