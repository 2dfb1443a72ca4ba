"""Where chains start."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.distributions.transforms import Ordered
from pymc.initial_point import convert_str_to_rv_dict, make_initial_point_expression
from pymc.pytensorf import find_rng_nodes, replace_rng_nodes, reseed_rngs
from pytensor.graph.basic import Variable

from bayeszoo.inference.graph import INTERPRETED, Point


def is_ordered(model: pm.Model, rv: Variable) -> bool:
    """Whether a transform confines `rv` to increasing values."""
    transform = model.rvs_to_transforms[rv]
    return any(isinstance(t, Ordered) for t in getattr(transform, "transform_list", [transform]))


def initial_point(model: pm.Model, initvals: Mapping[Any, Any] | None = None) -> Point:
    """PyMC's starting point, mended where an ordering would make it infinite."""
    strategies = model.rvs_to_initial_values | convert_str_to_rv_dict(model, dict(initvals or {}))
    graphs = make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=strategies,
        return_transformed=True,
    )
    graphs = replace_rng_nodes(graphs)
    reseed_rngs(find_rng_nodes(graphs), 0)
    point = {}
    with np.errstate(all="ignore"):
        values = pytensor.function([], graphs, mode=INTERPRETED)()
    for rv, value in zip(model.free_RVs, values, strict=True):
        # Tied values are gaps of exp(-inf).
        mended = np.where(np.isfinite(value), value, -1.0) if is_ordered(model, rv) else value
        point[model.rvs_to_values[rv].name] = mended
    return point


def jittered(point: Point, rng: np.random.Generator) -> Point:
    """`point` with each continuous value moved by up to 1, as PyMC starts NUTS."""
    return {
        name: np.asarray(value + rng.uniform(-1, 1, value.shape), dtype=value.dtype)
        if value.dtype.kind == "f"
        else value
        for name, value in point.items()
    }
