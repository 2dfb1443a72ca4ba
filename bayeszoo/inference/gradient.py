"""A graph's compiled gradient, which other data of any size find again in the cache on disk."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.mode import get_mode
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorConstant
from pytensor.tensor import TensorVariable as Tensor

from bayeszoo.inference.graph import Point, reproducibly
from bayeszoo.inference.held import held

# That rewrite can take a third of the time before sampling, and seldom finds anything.
_MODE = get_mode("NUMBA").excluding("local_greedy_distributor")
_SHAPE_LENGTH = 8  # shorter vectors of whole numbers may be shapes or axes, which must be known


def _is_data(variable: Any) -> bool:
    if not isinstance(variable, TensorConstant):
        return False
    return variable.data.size > (1 if variable.dtype.startswith("float") else _SHAPE_LENGTH)


def flattened(model: pm.Model, point: Point, outputs: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """A vector of all the unconstrained values, end to end, and `outputs` as functions of it."""
    flat, start = pt.dvector("position"), pt.constant(0, dtype="int64")
    parts = {own: held(own.data, own.dtype) for own in ancestors(outputs) if _is_data(own)}
    for value in model.value_vars:
        known = zip(value.type.shape, point[value.name].shape, strict=True)
        shape = [held(size, int) if fixed is None else fixed for fixed, size in known]
        end = start + (pt.prod(shape) if shape else 1)
        part = flat[start:end].reshape(shape) if shape else flat[start]
        parts[value], start = part.astype(value.dtype), end
    return flat, clone_replace(outputs, parts, rebuild_strict=False)


def compiled_gradient(model: pm.Model, point: Point) -> Callable[[np.ndarray], Any]:
    """A function from the `flattened` values to the log density and its gradient.

    It releases the GIL, and threads may share it.
    """
    flat, (logp,) = flattened(model, point, [model.logp()])
    with reproducibly(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Loop fusion failed")  # which costs only speed
        gradient = pytensor.grad(logp := rewrite_pregrad(logp), flat)
        function = pm.compile([flat], [logp, gradient], mode=_MODE)
        # PyTensor's wrapper keeps its arguments between calls, so Numba's function is called.
        compiled, data = function.vm.jit_fn, [own.storage for own in function.input_storage[1:]]
        compiled.targetoptions["nogil"] = True

        def evaluate(position: np.ndarray) -> Any:
            return compiled(position, *[cell[0] for cell in data])

        # Numba compiles at the first call.
        evaluate(joined(model, point))
    return evaluate


def joined(model: pm.Model, point: Point) -> np.ndarray:
    """A point's values, end to end."""
    return np.concatenate([np.ravel(point[v.name]) for v in model.value_vars], dtype=float)


def parted(model: pm.Model, point: Point, positions: np.ndarray) -> Point:
    """(draw, `joined` values) as each variable's draws, in the shapes that `point` has."""
    shapes = {value.name: point[value.name].shape for value in model.value_vars}
    parts = np.split(positions, np.cumsum([point[name].size for name in shapes])[:-1], axis=1)
    return {
        name: part.reshape(len(positions), *shape)
        for (name, shape), part in zip(shapes.items(), parts, strict=True)
    }
