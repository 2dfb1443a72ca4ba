"""Where chains start."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.distributions import transforms
from pymc.initial_point import convert_str_to_rv_dict, make_initial_point_expression
from pymc.logprob.utils import ParameterValueError
from pymc.pytensorf import find_rng_nodes, replace_rng_nodes, reseed_rngs
from pytensor.graph.basic import Variable

from bayeszoo.errors import unknown
from bayeszoo.inference.graph import INTERPRETED, Point, point_function


def is_ordered(model: pm.Model, rv: Variable) -> bool:
    """Whether a transform confines `rv` to increasing values."""
    transform = model.rvs_to_transforms[rv]
    parts = getattr(transform, "transform_list", [transform])
    return any(isinstance(part, transforms.Ordered) for part in parts)


def initial_point(model: pm.Model, initvals: Mapping[Any, Any] | None = None) -> Point:
    """PyMC's starting point, mended where an ordering would make it infinite."""
    known = [variable.name for variable in (*model.free_RVs, *model.value_vars)]
    for name in initvals or {}:
        if isinstance(name, str) and name not in known:
            raise unknown("free variable", name, known)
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


def zero_point(model: pm.Model) -> Point:
    """A point of the right shapes, which is all that a reading needs of one.

    Where the dims tell them, that spares `initial_point`, which takes a third of a small fit.
    """
    point = {}
    for rv in model.free_RVs:
        dims, transform = model.named_vars_to_dims.get(rv.name, ()), model.rvs_to_transforms[rv]
        shape, kind = [len(model.coords.get(dim) or ()) for dim in dims], type(transform)
        if len(shape) != rv.ndim or not all(shape):
            return initial_point(model)
        if kind is transforms.CholeskyCovTransform:
            shape[-2:] = [shape[-1] * (shape[-1] + 1) // 2]
        elif kind is type(transforms.simplex):
            shape[-1] -= 1
        elif transform not in (None, transforms.log, transforms.logodds):
            return initial_point(model)
        point[model.rvs_to_values[rv].name] = np.zeros(shape, rv.dtype)
    return point


def jittered(point: Point, rng: np.random.Generator, rising: bool) -> Point:
    """`point` with each continuous value moved by up to 1, as PyMC starts NUTS.

    If `rising` the moves increase along each vector, which an ordering by a Potential needs.
    """
    moved = dict(point)
    for name, value in point.items():
        if value.dtype.kind == "f":
            jitter = rng.uniform(-1, 1, value.shape)
            jitter = np.sort(jitter, axis=0) if rising and value.ndim else jitter
            moved[name] = np.asarray(value + jitter, dtype=value.dtype)
    return moved


def flaw_finder(model: pm.Model, variables: Iterable[Variable]) -> Callable[[Point], str | None]:
    """A function that says why these variables or potentials have no density at a point."""
    terms = {v.name: v if v in model.potentials else pm.logp(v, v) for v in variables}
    evaluate = point_function(model, terms)

    def flaw(point: Point) -> str | None:
        try:
            values = evaluate(point)
        except (ParameterValueError, ValueError) as error:
            return f"it needs {str(error).splitlines()[0].rstrip('.')}"
        bad = [name for name, value in values.items() if not np.isfinite(value).all()]
        return f"that of {bad[0]!r} is not finite" if bad else None

    return flaw
