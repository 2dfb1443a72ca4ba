"""PyMC step methods around our kernels, found from the graph."""

import logging

import pymc as pm

from bayeszoo.inference.graph import Point
from bayeszoo.inference.starts import initial_point
from bayeszoo.inference.steps.base import KernelStep
from bayeszoo.inference.steps.curves import CurveStep
from bayeszoo.inference.steps.grouped import GroupedStep
from bayeszoo.inference.steps.mixture import MixtureStep
from bayeszoo.inference.steps.shifted import ShiftedStep

_KINDS: tuple[type[KernelStep], ...] = (MixtureStep, ShiftedStep, CurveStep, GroupedStep)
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
    if declined or steps:
        left = [
            f"{rv.name} ({declined[rv.name]})" if rv.name in declined else rv.name
            for rv in model.free_RVs
            if rv not in claimed
        ]
        if left:
            _log.warning("Left to NUTS, which is slower here: %s.", "; ".join(left))
    return steps


def steps_for(model: pm.Model | None = None) -> list[KernelStep]:
    """Our step methods for the variables of `model` that they can sample exactly.

    Pass them as `pm.sample(step=...)`, which gives the other variables its own samplers.
    """
    model = pm.modelcontext(model)
    return find_steps(model, initial_point(model))
