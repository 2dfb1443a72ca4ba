"""`MarkovBuffet`, as the factor step reads it. Roles: 'rarity', 'alpha' and 'log loss'."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from scipy.special import log_expit

from bayeszoo.inference.graph import Point
from bayeszoo.inference.kernels.factors.markov import MarkovPrior
from bayeszoo.inference.kernels.factors.switching import GAIN, LOSS, Switching
from bayeszoo.inference.steps import forms
from bayeszoo.inference.steps.claims import ARITHMETIC
from bayeszoo.inference.steps.reading import Part, Reading, parts


class _LogRest:
    """A probability p under PyMC's log odds transform; the kernel holds `log(1 - p)`."""

    def decode(self, value: np.ndarray) -> np.ndarray:
        return log_expit(-value)

    def encode(self, draws: np.ndarray) -> np.ndarray:
        return np.log(-np.expm1(draws)) - draws


def describe(graph: Reading, z: Variable) -> None:
    """Offer `-log_gain` if it is Exponential with one rate, alpha / K, and `stay` if it is Beta."""
    log_gain, stay, follows, initial = parts(z)
    graph.terms |= {"follows": follows.value, "initial": initial.value}
    rv = graph.source(log_gain.value)
    scale = parts(rv)[0] if rv is not None and forms.follows(rv, pm.Exponential) else None
    known = scale is not None and all(scale.value.type.broadcastable)
    rarity = Part(-log_gain.value, log_gain.edges)
    graph.offer("rarity", rarity, [forms.Positive()] * known, ARITHMETIC, under="z")
    if scale is not None and known:
        graph.positive("alpha", Part(z.shape[1] / scale.value, scale.edges), under="rarity")
    rv = graph.source(stay.value)
    if known := rv is not None and forms.follows(rv, pm.Beta):
        shapes = [pt.full(rv.shape, shape) for shape in forms.parameters(rv)]
        graph.terms["loss shapes"] = pt.stack(shapes[::-1], -1)
    log_loss = Part(pt.log1p(-stay.value), stay.edges)
    graph.offer("log loss", log_loss, [_LogRest()] * known, ARITHMETIC, under="z")


def make(graph: Reading, values: Point) -> MarkovPrior:
    """The prior at `values`."""
    logs = np.column_stack([-values["rarity"], values["log loss"]])
    free = np.array([role in graph.claims for role in ("rarity", "log loss")])
    shapes, law = np.ones((len(logs), 2, 2)), np.zeros(4)
    if free[GAIN]:
        shapes[:, GAIN, 0], law = values["alpha"].item() / len(logs), graph.laws("alpha", values)[0]
    if free[LOSS]:
        shapes[:, LOSS] = values["loss shapes"]
    follows = np.append(False, values["follows"][1:] != 0)
    return MarkovPrior(Switching(logs, shapes, free, law, follows, int(values["initial"])))
