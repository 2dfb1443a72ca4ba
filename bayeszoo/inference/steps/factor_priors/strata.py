"""`StratifiedBuffet`, as the factor step reads it. Roles: 'rarity', 'alpha' and 'kappa'."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayeszoo.inference.graph import Point
from bayeszoo.inference.kernels.factors.strata import Strata, StratifiedPrior
from bayeszoo.inference.steps import forms
from bayeszoo.inference.steps.reading import Part, Reading, parts


def describe(graph: Reading, z: Variable) -> None:
    """Offer kappa; and the rarities with their alpha, if they share an exponential prior."""
    rarity, kappa, group = parts(z)
    graph.terms |= {"group": group.value, "alpha": pt.ones(())}
    graph.positive("kappa", kappa, under="z")
    rv = graph.source(rarity.value)
    known = rv is not None and forms.follows(rv, pm.Exponential) and bool(forms.shared_gamma(rv))
    graph.offer("rarity", rarity, [forms.Positive()] * known, under="z")
    if known:
        (scale,) = parts(rv)
        graph.positive("alpha", Part(z.shape[1] / scale.value, scale.edges), under="rarity")


def make(graph: Reading, values: Point) -> StratifiedPrior:
    """The prior at `values`."""
    group = values["group"].astype(np.int64)
    if len(group) != len(values["z"]) or group.min() < 0:
        raise ValueError("StratifiedBuffet needs a stratum for each row, counted from 0.")
    alpha_law, kappa_law = (graph.laws(role, values)[0] for role in ("alpha", "kappa"))
    strata = Strata(group, np.bincount(group), alpha_law, kappa_law, "rarity" in graph.claims)
    rarity = np.array(values["rarity"], float).ravel()
    return StratifiedPrior(strata, rarity, values["alpha"].item(), values["kappa"].item())
