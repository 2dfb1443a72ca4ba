"""PyMC step methods around our kernels, found from the graph."""

import logging
from collections.abc import Iterable
from typing import Any

import pymc as pm

from bayeszoo.distributions import DAG, CascadingIBP, IndianChefs
from bayeszoo.inference.graph import Point
from bayeszoo.inference.starts import initial_point
from bayeszoo.inference.steps.base import KernelStep
from bayeszoo.inference.steps.belief import BeliefStep
from bayeszoo.inference.steps.classes import ClassStep
from bayeszoo.inference.steps.conjugate import ConjugateStep
from bayeszoo.inference.steps.curves import CurveStep
from bayeszoo.inference.steps.events import EventStep
from bayeszoo.inference.steps.factor_priors import PRIORS
from bayeszoo.inference.steps.factors import FactorStep
from bayeszoo.inference.steps.features import FeatureStep
from bayeszoo.inference.steps.forms import follows
from bayeszoo.inference.steps.glm.laplace import LaplaceStep
from bayeszoo.inference.steps.grouped import GroupedStep
from bayeszoo.inference.steps.heredity import HeredityStep
from bayeszoo.inference.steps.kinetics.step import KineticsStep
from bayeszoo.inference.steps.layers import LayerStep
from bayeszoo.inference.steps.loglinear import DirichletStep, LogLinearStep
from bayeszoo.inference.steps.low_rank import LowRankStep
from bayeszoo.inference.steps.mixture import MixtureStep
from bayeszoo.inference.steps.networks.changes import ChangeStep
from bayeszoo.inference.steps.networks.context import ContextStep
from bayeszoo.inference.steps.networks.gaps import GapStep
from bayeszoo.inference.steps.networks.markov import MarkovStep
from bayeszoo.inference.steps.networks.step import DAGStep
from bayeszoo.inference.steps.shifted import ShiftedStep
from bayeszoo.inference.steps.tallied import TalliedStep
from bayeszoo.inference.steps.tucker.step import TuckerStep
from bayeszoo.inference.steps.waits import WaitStep

_KINDS: tuple[type[KernelStep], ...] = (
    MixtureStep,
    TalliedStep,
    ShiftedStep,
    CurveStep,
    GroupedStep,
    FeatureStep,
    LowRankStep,
    TuckerStep,
    DirichletStep,
    LogLinearStep,
    FactorStep,
    ChangeStep,
    WaitStep,
    HeredityStep,
    BeliefStep,
    EventStep,
    LayerStep,
    DAGStep,
    ContextStep,
    MarkovStep,
    GapStep,
    KineticsStep,
    LaplaceStep,
    ClassStep,
    ConjugateStep,
)
_GRAPHS = (DAG, CascadingIBP, IndianChefs)
_log = logging.getLogger("bayeszoo")


def find_steps(model: pm.Model, point: Point) -> list[KernelStep]:
    """`steps_for`, given a point of the model for its shapes."""
    steps: list[KernelStep] = []
    declined: dict[str, str] = {}
    for kind in _KINDS:
        found, reasons = kind.find(model, point)
        steps += found
        declined |= reasons
    claimed = {model.values_to_rvs[value] for step in steps for value in step.vars}
    for rv in _unclaimed(model, steps, PRIORS):
        claimed.add(rv)
        _log.warning(
            "%s is left to single flips, which mix very slowly: our steps need a normal or Poisson "
            "likelihood with the term `%s @ weights` in its mean, no other use of it, and no cells "
            "that PyMC imputes; docs/samplers.md has the forms that they know.",
            *[rv.name] * 2,
        )
    for rv in _unclaimed(model, steps, _GRAPHS):
        claimed.add(rv)
        _log.warning(
            "%s is left to single flips (%s). They seldom turn an arc round, so each chain may "
            "keep to one peak%s.",
            rv.name,
            declined.get(rv.name, "no step knows its likelihood"),
            "; put what is known of the graph in its `log_weights` and `rules`" * follows(rv, DAG),
        )
    if declined or steps:
        left = [
            f"{rv.name} ({declined[rv.name]})" if rv.name in declined else rv.name
            for rv in model.free_RVs
            if rv not in claimed
        ]
        if left:
            _log.warning("Left to NUTS, which is slower here: %s.", "; ".join(left))
    return steps


def _unclaimed(model: pm.Model, steps: list[KernelStep], kinds: Iterable[type]) -> list[Any]:
    claimed = {value for step in steps for value in step.vars}
    return [
        rv
        for rv in model.free_RVs
        if any(follows(rv, kind) for kind in kinds) and model.rvs_to_values[rv] not in claimed
    ]


def with_flips(model: pm.Model, steps: list[KernelStep]) -> list[Any]:
    """`steps`, and single flips for any other buffet or graph, which PyMC takes for a count."""
    loose = _unclaimed(model, steps, (*PRIORS, *_GRAPHS))
    return [*steps, pm.BinaryGibbsMetropolis(loose, model=model)] if loose else [*steps]


def steps_for(model: pm.Model | None = None) -> list[Any]:
    """Our step methods for the variables of `model` that they can sample exactly.

    Pass them as `pm.sample(step=...)`, which gives the other variables its own samplers.
    """
    model = pm.modelcontext(model)
    return with_flips(model, find_steps(model, initial_point(model)))
