"""Where chains start."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.transforms import Ordered
from pymc.initial_point import make_initial_point_fn
from pytensor.graph.basic import Variable

from bayeszoo.inference.graph import Point


def is_ordered(model: pm.Model, rv: Variable) -> bool:
    """Whether a transform confines `rv` to increasing values."""
    transform = model.rvs_to_transforms[rv]
    return any(isinstance(t, Ordered) for t in getattr(transform, "transform_list", [transform]))


def start_function(
    model: pm.Model, initvals: Mapping[Any, Any] | None = None
) -> Callable[[int], Point]:
    """A function from a seed to PyMC's starting point, mended where an ordering makes it infinite."""
    start = make_initial_point_fn(model=model, overrides=dict(initvals or {}))
    ordered = [model.rvs_to_values[rv].name for rv in model.free_RVs if is_ordered(model, rv)]

    def mended(seed: int) -> Point:
        with np.errstate(divide="ignore", invalid="ignore"):
            point = start(seed)
        # Tied values are gaps of exp(-inf).
        return point | {n: np.where(np.isfinite(point[n]), point[n], -1.0) for n in ordered}

    return mended


def jittered(point: Point, rng: np.random.Generator) -> Point:
    """`point` with each continuous value moved by up to 1, as PyMC starts NUTS."""
    return {
        name: np.asarray(value + rng.uniform(-1, 1, value.shape), dtype=value.dtype)
        if value.dtype.kind == "f"
        else value
        for name, value in point.items()
    }
