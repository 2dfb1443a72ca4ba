"""A kernel as a node of a graph, which a compiled graph calls without leaving compiled code."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type, grad_not_implemented
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key
from pytensor.tensor.utils import _parse_gufunc_signature

type Pullback = Callable[[Sequence[Any], Sequence[Any], Any], Sequence[Any]]

_MISMATCH = "A kernel was given arrays whose lengths do not agree."


def by_gradients(inputs: Sequence[Any], outputs: Sequence[Any], cotangent: Any) -> list[Any]:
    """For a kernel that returns its value and then its derivatives in its first inputs, in order.

    The value is one number, or else each of its elements depends on its own and on scalar inputs.
    """
    weighted = [cotangent * derivative for derivative in outputs[1:]]
    return [own if given.ndim else own.sum() for given, own in zip(inputs, weighted, strict=False)]


class KernelNode(Op):
    """Call it on tensors to get a `kernel`'s outputs, of which the first has a gradient.

    Parameters
    ----------
    kernel
        It gets its own contiguous copies of float64 or int64 arrays, and numbers for scalars. It
        returns a tuple of float64 arrays and floats.
    signature
        As for a generalised ufunc, such as "(n),()->(n),(n),(n)". `integers` lists the inputs that
        are whole numbers. Leading axes are broadcast.
    pullback
        Maps (inputs, outputs, the first output's cotangent) to those of the first few inputs.
    """

    __props__ = ("kernel", "gufunc_signature", "pulled", "integers")

    def __init__(
        self,
        kernel: Callable[..., tuple[Any, ...]],
        signature: str,
        pullback: Pullback = by_gradients,
        integers: Sequence[int] = (),
    ) -> None:
        self.kernel, self.gufunc_signature, self.pulled = kernel, signature, pullback
        self.integers = tuple(integers)
        self._in, self._out = _parse_gufunc_signature(signature)

    def __str__(self) -> str:
        return self.kernel.__name__

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        given = [
            pt.as_tensor(value).astype("int64" if i in self.integers else "float64")
            for i, value in enumerate(inputs)
        ]
        if any(value.ndim > len(dims) for value, dims in zip(given, self._in, strict=True)):
            return pt.blockwise.Blockwise(self)(*given, return_list=True)
        return super().__call__(*given, **options | {"return_list": True})

    def _shapes(self, shapes: Sequence[Sequence[Any]]) -> list[tuple[Any, ...]]:
        sizes = {
            dim: size
            for dims, shape in zip(self._in, shapes, strict=True)
            for dim, size in zip(dims, shape, strict=True)
            if size is not None
        }
        return [tuple(int(d) if d.isdigit() else sizes.get(d) for d in dims) for dims in self._out]

    def tied_axes(self) -> list[tuple[int, int, int, int]]:
        """(input, axis, earlier input, axis) that must be as long, since kernels check no index."""
        first: dict[str, tuple[int, int]] = {}
        places = ((dim, (i, a)) for i, dims in enumerate(self._in) for a, dim in enumerate(dims))
        return [(*at, *first[dim]) for dim, at in places if first.setdefault(dim, at) != at]

    def make_node(self, *inputs: Any) -> Apply:
        shapes = self._shapes([value.type.shape for value in inputs])
        return Apply(self, inputs, [pt.tensor(dtype="float64", shape=shape) for shape in shapes])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        if any(inputs[i].shape[a] != inputs[j].shape[b] for i, a, j, b in self.tied_axes()):
            raise ValueError(_MISMATCH)
        given = [np.array(value, order="C") if np.ndim(value) else value.item() for value in inputs]
        for output, value in zip(output_storage, self.kernel(*given), strict=True):
            output[0] = np.asarray(value)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[i not in self.integers] * len(self._out) for i in range(len(self._in))]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Variable]:
        first_only = all(isinstance(other.type, DisconnectedType) for other in cotangents[1:])
        found = list(self.pulled(inputs, outputs, cotangents[0])) if first_only else []
        return [
            disconnected_type() if i in self.integers
            else found[i] if i < len(found)
            else grad_not_implemented(self, i, value)
            for i, value in enumerate(inputs)
        ]  # fmt: skip


@register_funcify_and_cache_key(KernelNode)
def _compiled(op: KernelNode, node: Apply, **kwargs: Any) -> tuple[Any, str]:
    names = [f"x{i}" for i in range(len(node.inputs))]
    # Copies give the kernel one signature, whatever the layout that the graph has chosen.
    given = [f"x{i}.copy()" if v.ndim else f"x{i}.item()" for i, v in enumerate(node.inputs)]
    results = [f"y[{i}]" if v.ndim else f"np.array(y[{i}])" for i, v in enumerate(node.outputs)]
    source = f"def call({', '.join(names)}):\n"
    for i, a, j, b in op.tied_axes():
        source += f"    if x{i}.shape[{a}] != x{j}.shape[{b}]: raise ValueError({_MISMATCH!r})\n"
    source += f"    y = kernel({', '.join(given)})\n    return {', '.join(results)}\n"
    function = compile_numba_function_src(source, "call", {"kernel": op.kernel, "np": np})
    # A kernel's name ends in a digest of its sources.
    key = f"{op.kernel.__module__}.{op.kernel.__qualname__}\n{source}"
    return numba_njit(function), hashlib.sha256(key.encode()).hexdigest()
