"""In-place algebra on matrices too small to be worth a LAPACK call. Only lower triangles count."""

import math
from typing import Any

from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from bayeszoo.inference.kernels.jit import Floats, inline, simd

type Layout = tuple[int | tuple[int, ...], int | tuple[int, ...]]

_UNROLLED_WIDTH = 4


def make_layout(blocks: int, width: int) -> Layout:
    """Describe a matrix of `blocks` diagonal blocks, each `width` square.

    A small size is given as a tuple of that length. It is then part of the type, and the compiler
    unrolls the loops over it; the price is one compilation for each such size.
    """
    return (0,) if blocks == 1 else blocks, (0,) * width if width <= _UNROLLED_WIDTH else width


def _size(size: int | tuple[int, ...]) -> int:
    return len(size) if isinstance(size, tuple) else size


@overload(_size, jit_options={"forceinline": True}, strict=False)
def _compiled_size(size: Any) -> Any:
    return (lambda size: len(size)) if isinstance(size, types.BaseTuple) else (lambda size: size)


@inline
def extent(layout: Layout) -> tuple[int, int]:
    """The blocks and width of a `Layout`."""
    return _size(layout[0]), _size(layout[1])


@inline
def copy(source: NDArray[Any], target: NDArray[Any]) -> None:
    """`target[...] = source` for contiguous arrays, without Numba's temporary."""
    for i in range(source.size):
        target.flat[i] = source.flat[i]


@inline
def add_multiple(out: Floats, factor: float, row: Floats) -> None:
    """`out += factor * row`."""
    for i in range(len(out)):
        out[i] += factor * row[i]


@simd
def dot(first: Floats, second: Floats) -> float:
    """Over the length of the first."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@inline
def copy_square(source: Floats, target: Floats, size: int) -> None:
    """`copy` for a matrix whose size the compiler may know."""
    for i in range(size):
        for j in range(size):
            target[i, j] = source[i, j]


@inline
def exchange(first: Floats, second: Floats) -> None:
    """Swap the contents of two contiguous arrays."""
    for i in range(first.size):
        first.flat[i], second.flat[i] = second.flat[i], first.flat[i]


@inline
def cholesky(matrix: Floats, size: int) -> None:
    """Replace the leading `size` rows by their Cholesky factor; NaN if there is none."""
    for i in range(size):
        for j in range(i + 1):
            total = matrix[i, j]
            for k in range(j):
                total -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = math.sqrt(total) if i == j else total / matrix[j, j]


@inline
def invert_lower(matrix: Floats, size: int) -> None:
    """Replace a triangular matrix by its inverse."""
    for j in range(size):
        matrix[j, j] = 1.0 / matrix[j, j]
        for i in range(j + 1, size):
            total = 0.0
            for k in range(j, i):
                total -= matrix[i, k] * matrix[k, j]
            matrix[i, j] = total / matrix[i, i]


@inline
def whiten(matrix: Floats, size: int) -> float:
    """Replace a covariance by its inverse Cholesky factor; return half its log determinant."""
    cholesky(matrix, size)
    half_log_det = 0.0
    for j in range(size):
        half_log_det += math.log(matrix[j, j])
    invert_lower(matrix, size)
    return half_log_det


@inline
def squared_distance(whitener: Floats, x: Floats, centre: Floats, size: int) -> float:
    """`|whitener (x - centre)|^2`."""
    total = 0.0
    for i in range(size):
        z = 0.0
        for j in range(i + 1):
            z += whitener[i, j] * (x[j] - centre[j])
        total += z * z
    return total


@inline
def whitened_trace(whitener: Floats, symmetric: Floats, size: int) -> float:
    """`trace(whitener symmetric whitener')`."""
    total = 0.0
    for i in range(size):
        for j in range(i + 1):
            for k in range(j + 1):
                total += (1 if j == k else 2) * whitener[i, j] * symmetric[j, k] * whitener[i, k]
    return total
