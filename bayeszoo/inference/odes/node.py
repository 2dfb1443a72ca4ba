"""A solution as one node of a graph, whose two outputs are the readings and their slopes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.rewriting.basic import node_rewriter
from pytensor.graph.traversal import ancestors
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.rewriting.basic import register_specialize

from bayeszoo.errors import InputError
from bayeszoo.inference.kernels.odes.course import course, pulled_back
from bayeszoo.inference.kinetics.op import through_python
from bayeszoo.inference.nodes import KernelNode
from bayeszoo.inference.odes.system import System

_pulled_back = KernelNode(pulled_back, "(b,e,k),(s,f),(b,r,w,m),(b,r,w)->(b,e,k)")


def no_gradient(reason: str) -> InputError:
    """The error for a black box under NUTS."""
    return InputError(
        f"'rhs' cannot be differentiated, since {reason}; write it with NumPy's functions, such as "
        "np.where and np.maximum, or sample it as a black box with method='dram'."
    )


class _Solve(KernelNode):
    """It holds its `system`, so that a pickled graph brings the equations along."""

    def __init__(self, system: System) -> None:
        super().__init__(course, "(b,e,k),(s,f),(r),(r),(o),()->(b,r,w),(b,r,w,m)", integers=[5])
        self.system = system

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.system,)  # a pickled kernel would be compiled again

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        self.system.guarded(super().perform, node, inputs, output_storage)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Variable]:
        if self.system.black_box:
            raise no_gradient(self.system.black_box)
        derivatives = outputs[1] if _derives(inputs) else self(*inputs[:-1], 1)[1]
        (gradient,) = _pulled_back(*inputs[:2], derivatives, cotangents[0])
        return [gradient, *super().pullback(inputs, outputs[:1], cotangents)[1:]]


class _BlackBox(_Solve):
    """Called through Python, where the function's errors can be raised."""

    __props__ = ("system",)  # type: ignore[assignment]


@register_funcify_and_cache_key(_BlackBox)
def _compiled(op: _BlackBox, node: Apply, **kwargs: Any) -> tuple[Any, None]:
    return through_python(op, node, **kwargs), None


def _derives(inputs: Sequence[Any]) -> bool:
    return bool(pt.get_scalar_constant_value(inputs[-1]))


@register_specialize
@node_rewriter([_Solve])
def without_slopes(fgraph: Any, node: Apply) -> dict[Variable, Variable] | None:
    """A graph that has no gradient, such as DRAM's, solves for the states alone."""
    if fgraph.clients[node.outputs[1]] or not _derives(node.inputs):
        return None
    return {node.outputs[0]: node.op(*node.inputs[:-1], 0)[0]}


def solved(system: System, theta: Tensor, stops: np.ndarray, values: Any, sds: Any) -> Tensor:
    """`System.course` for one (experiment, parameter) matrix, as (reading, 1 or 2)."""
    # As constants these would be compiled in, and each new data set would miss the cache.
    stops, settings = pytensor.shared(stops), pytensor.shared(system.settings)
    node = (_BlackBox if system.black_box else _Solve)(system)
    return node(theta[None], stops, values, sds, settings, int(not system.black_box))[0][0]


def solve_of(model: pm.Model) -> tuple[System, np.ndarray]:
    """The equations that the model's likelihood solves, and their stops."""
    terms = [pm.logp(rv, model.rvs_to_values[rv]) for rv in model.observed_RVs]
    nodes = (variable.owner for variable in ancestors(terms) if variable.owner)
    node = next(node for node in nodes if isinstance(node.op, _Solve))
    return node.op.system, node.inputs[1].get_value()
