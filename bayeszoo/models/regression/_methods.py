"""The samplers that `rare_event_glm` offers besides its default and NUTS."""

from typing import Any

import pymc as pm

from bayeszoo.errors import InputError, notify
from bayeszoo.inference.graph import Point
from bayeszoo.inference.steps.glm.augmented import (
    AlbertChibStep,
    AugmentedStep,
    PolyaGammaStep,
    SubsetStep,
)
from bayeszoo.inference.steps.glm.base import GlmStep
from bayeszoo.inference.steps.glm.laplace import IndependenceStep
from bayeszoo.registry import StepMethod

RARE = 0.01
"""The share of successes under which data augmentation warns."""


def _found[S: GlmStep](kind: type[S], model: pm.Model, point: Point) -> S:
    steps, declined = kind.find(model, point)
    if not steps:
        raise InputError(
            f"Method {kind.name!r} cannot sample this model: it needs at least one free "
            "coefficient, Normal priors on them and on the effects, and a common prior on tau"
            + (f", unlike those behind {', '.join(sorted(declined))}." if declined else ".")
        )
    return steps[0]


def _augmented[S: AugmentedStep](kind: type[S], link: str, model: pm.Model, point: Point) -> S:
    step = _found(kind, model, point)
    totals = step.surface.rows.counts.sum(1)
    if len(totals) > 2 or step.graph.probit != (link == "probit"):
        raise InputError(f"Method {kind.name!r} needs two outcomes and link={link!r}.")
    if (step.surface.rows.counts % 1).any():
        raise InputError(f"Method {kind.name!r} needs every trial, not weighted stand-in rows.")
    if totals.min() < RARE * totals.sum():
        notify(
            f"Only {totals.min():,.0f} of {totals.sum():,.0f} trials have the rarer outcome. Under "
            f"{RARE:.0%}, method {kind.name!r} mixes very slowly; the default does not."
        )
    return step


def independence(model: pm.Model, point: Point) -> list[Any]:
    """Student-t proposals at the mode, scaled by the inverse Hessian; one group at a time."""
    return [_found(IndependenceStep, model, point)]


def polya_gamma(model: pm.Model, point: Point) -> list[Any]:
    """Data augmentation for the logit link. It stalls when successes are rare."""
    return [_augmented(PolyaGammaStep, "logit", model, point)]


def albert_chib(model: pm.Model, point: Point) -> list[Any]:
    """Data augmentation for the probit link. It stalls when successes are rare."""
    return [_augmented(AlbertChibStep, "probit", model, point)]


def subset(model: pm.Model, point: Point, *, share: float = 0.1) -> list[Any]:
    """polya_gamma on every success and a share of each row's failures. It mixes no better."""
    if not 0 < share <= 1:
        raise InputError(f"Setting 'share' must be above 0 and at most 1, not {share!r}.")
    step = _augmented(SubsetStep, "logit", model, point)
    step.share = share
    return [step]


AUGMENTED = {
    "polya_gamma": StepMethod(polya_gamma, exact=True),
    "albert_chib": StepMethod(albert_chib, exact=True),
    "subset": StepMethod(subset, exact=False),
}
METHODS = {"independence": StepMethod(independence, exact=True), **AUGMENTED}
