"""The buffets that are given logits, as the factor step reads them. Roles: 'logits' and `ROLES`."""

import numpy as np
from pytensor.graph.basic import Variable

from bayeszoo.distributions import NegativeBinomialBuffet, RestrictedBuffet, StableBeta
from bayeszoo.inference.graph import Point
from bayeszoo.inference.kernels.factors.logits import Atoms
from bayeszoo.inference.kernels.factors.prior import Odds
from bayeszoo.inference.kernels.factors.restricted import ROLES, RestrictedPrior
from bayeszoo.inference.kernels.factors.totals import log_negative_binomial
from bayeszoo.inference.steps.forms import Plain, follows
from bayeszoo.inference.steps.reading import Reading, parts


def describe(graph: Reading, z: Variable) -> None:
    """Offer the logits if they are a `StableBeta`, its parameters, and a negative binomial's."""
    _, logits, *f = parts(z)
    known = logits.value in graph.model.free_RVs and follows(logits.value, StableBeta)
    graph.offer("logits", logits, [Plain()] * known, under="z")
    if known:
        for role, part in zip(ROLES[:3], parts(logits.value), strict=False):
            graph.positive(role, part, under="logits")
    if follows(z, NegativeBinomialBuffet):
        for role, part in zip(ROLES[3:], f, strict=True):
            graph.positive(role, part, under="z")
    elif follows(z, RestrictedBuffet):
        graph.terms["f"] = f[0].value


def make(graph: Reading, values: Point) -> RestrictedPrior:
    """The prior at `values`."""
    rows, features = values["z"].shape
    numbers, laws, log_f = np.full(len(ROLES), 0.5), np.zeros((len(ROLES), 4)), np.empty(0)
    for i, role in enumerate(ROLES):
        if role in values:
            numbers[i], laws[i] = values[role].item(), graph.laws(role, values)[0]
    if "f" in values:
        with np.errstate(divide="ignore"):
            log_f = np.log(values["f"])
    elif "f mean" in values:
        log_f = log_negative_binomial(numbers[3], numbers[4], features + 1)
    logits = np.array(values["logits"], float)
    atoms = Atoms(logits, numbers, laws, log_f, moving="logits" in graph.claims)
    return RestrictedPrior(atoms, Odds.of(rows, features))
