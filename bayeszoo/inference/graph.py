"""Reading a PyMC graph: what depends on what, and evaluation without compilation."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.compile.mode import FAST_COMPILE, Mode
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.replace import _vectorize_node, _vectorize_not_needed, vectorize_graph
from pytensor.graph.traversal import ancestors
from pytensor.link.vm import VMLinker
from pytensor.scalar.basic import Identity, Second
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.shape import Shape, Shape_i

type Point = dict[str, np.ndarray]
type Edge = tuple[Apply, int]


def _last(*arrays: np.ndarray) -> np.ndarray:
    """What `Identity` and `Second` give, which PyTensor would find one element at a time."""
    return np.array(np.broadcast_arrays(*arrays)[-1])


_last.nout = 1  # type: ignore[attr-defined]


class _Interpreter(VMLinker):
    """PyTensor's own would compile C for the inner graphs of loops and distributions."""

    def make_all(self, *arguments: Any, **options: Any) -> Any:
        for node in self.fgraph.apply_nodes:
            if isinstance(node.op, Elemwise) and isinstance(node.op.scalar_op, Identity | Second):
                node.op.ufunc = _last
        with pytensor.config.change_flags(cxx=""):
            return super().make_all(*arguments, **options)


INTERPRETED = Mode(_Interpreter(use_cloop=False, c_thunks=False), optimizer=None)
"""Runs a graph through NumPy as it stands: slower by the call, but with nothing to compile."""

LIGHTLY_REWRITTEN = Mode(INTERPRETED.linker, FAST_COMPILE.provided_optimizer)
"""The same after the rewrites that PyMC's own functions rely on."""


def reproducibly() -> Any:
    """A context for compiling. With fast maths, cold and cached code round differently."""
    return pytensor.config.change_flags(numba__fastmath=False)


# A Deterministic is a view, which PyTensor would otherwise take draw by draw in a Python loop.
_vectorize_node.register(ViewOp, _vectorize_not_needed)


def _log1mexp(x: np.ndarray) -> np.ndarray:
    x = np.asarray(x, float)
    return np.where(x < np.log(0.5), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


# NumPy has no ufunc for these, so PyTensor would take them cell by cell in a Python loop.
_ON_ARRAYS: dict[Any, Any] = {
    pt.softplus: lambda x: pt.softplus.scalar_op.impl(np.asarray(x, float)),
    pt.log1mexp: _log1mexp,
    pt.clip: lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
}
for _op, _function in _ON_ARRAYS.items():
    _function.nout, _op.ufunc = 1, _function


def data_with_gaps(name: str, values: np.ndarray, dims: Sequence[str]) -> Variable:
    """A `pm.Data` of floats that may be NaN, which it refuses when it is made."""
    data = pm.Data(name, np.zeros(values.shape), dims=dims)
    data.set_value(values)
    return data


def operation(variable: Variable) -> str:
    """The name of what computes `variable`, seen through its batching and broadcasting."""
    op = getattr(variable.owner, "op", None)
    op = getattr(op, "core_op", op)
    return type(op.scalar_op if isinstance(op, Elemwise) else op).__name__


def _value_inputs(node: Apply) -> Iterable[int]:
    """The inputs whose values matter to `node`, as opposed to their shapes."""
    if isinstance(node.op, Shape | Shape_i):
        return ()
    if isinstance(getattr(node.op, "scalar_op", None), Second):
        return (1,)
    return range(len(node.inputs))


def upstream(
    model: pm.Model, outputs: Iterable[Variable], cut: Collection[Edge] = ()
) -> Iterator[Variable]:
    """What the values of `outputs` are computed from, as far back as the model's variables."""
    pending, seen = list(outputs), set()
    while pending:
        if (variable := pending.pop()) not in seen:
            seen.add(variable)
            yield variable
            if (node := variable.owner) and variable not in model.rvs_to_values:
                pending += [node.inputs[i] for i in _value_inputs(node) if (node, i) not in cut]


def parents(model: pm.Model, *outputs: Variable, cut: Collection[Edge] = ()) -> set[Variable]:
    """The free variables that `outputs` read directly."""
    return set(upstream(model, outputs, cut)) & set(model.free_RVs)


def point_function(model: pm.Model, outputs: Mapping[str, Variable]) -> Callable[[Point], Point]:
    """A function from a sampler's point to the values of `outputs`."""
    graphs = model.replace_rvs_by_values(list(outputs.values()))
    used = set(ancestors(graphs))
    inputs = [value for value in model.value_vars if value in used]
    function = pytensor.function(inputs, graphs, mode=INTERPRETED, accept_inplace=True)

    def evaluate(point: Point) -> Point:
        with np.errstate(all="ignore"):
            return dict(zip(outputs, function(*(point[v.name] for v in inputs)), strict=True))

    return evaluate


def over_draws(
    outputs: Sequence[Variable], draws: Mapping[Variable, np.ndarray], count: int, batch: int = 0
) -> list[np.ndarray]:
    """`outputs` under each of `count` draws of their inputs, `batch` at a time or all at once."""
    used = set(ancestors(outputs, blockers=draws)) & draws.keys()
    batched = {v: pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in used}
    graphs = vectorize_graph(list(outputs), batched)
    function = pytensor.function(
        list(batched.values()), graphs, mode=INTERPRETED, on_unused_input="ignore"
    )
    with np.errstate(all="ignore"):
        starts = range(0, count, batch or count) if batched else [0]
        runs = [function(*(draws[v][i : i + (batch or count)] for v in batched)) for i in starts]
    values = [
        np.concatenate(parts) if len(parts) > 1 and graph.ndim > output.ndim else parts[0]
        for output, graph, *parts in zip(outputs, graphs, *runs, strict=True)
    ]
    return [
        np.broadcast_to(value, (count, *value.shape[value.ndim - output.ndim :]))
        for output, value in zip(outputs, values, strict=True)
    ]


def named_draws(model: pm.Model, posterior: xr.Dataset) -> dict[Variable, np.ndarray]:
    """The model's variables that `posterior` holds, with chains laid end to end."""
    count = posterior.sizes["chain"] * posterior.sizes["draw"]
    return {
        model[name]: array.values.reshape(count, *array.shape[2:])
        for name, array in posterior.items()
        if name in model.named_vars
    }


def plain_labels(labels: Iterable[Any]) -> np.ndarray:
    """Labels as a coordinate that NetCDF can hold: numbers and naive dates, or else text."""
    index = pd.Index(labels, tupleize_cols=False) if not isinstance(labels, pd.Index) else labels
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "biufM":
        return index.to_numpy()
    return np.array([str(label) for label in index], dtype=object)


def labelled(
    model: pm.Model, arrays: Mapping[str, np.ndarray], leading: Sequence[str]
) -> xr.Dataset:
    """Arrays named after the model's variables, with their dims after the `leading` ones."""
    variables, coords = {}, {}
    for name, array in arrays.items():
        given = model.named_vars_to_dims.get(name) or [None] * (array.ndim - len(leading))
        dims = [*leading, *(dim or f"{name}_dim_{i}" for i, dim in enumerate(given))]
        variables[name] = dims, array
        for dim, size in zip(dims, array.shape, strict=True):
            if dim not in coords:
                labels = model.coords.get(dim)
                coords[dim] = np.arange(size) if labels is None else plain_labels(labels)
    return xr.Dataset(variables, coords)
