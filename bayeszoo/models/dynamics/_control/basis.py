"""Basis functions of standardised points, shaped (axis, point).

`table` and `spread` take arrays or tensors, so that the graph and the controller share them.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pymc as pm

from bayeszoo.inference.kernels.control import fields
from bayeszoo.inference.nodes import KernelNode
from bayeszoo.models.mixtures._curve_table import k_means

_REACH = 2.0  # sds by which the sines' domain exceeds the log's range
_HELD = 1.0  # sds beyond that range, from which they are held level and not mirrored
_FAINTEST = 1e-9  # a weight's sd; smaller ones would only breed subnormal numbers

_by_length = KernelNode(fields.bumps_pullback, "(d),(d,n),(d,m),(m,n)->(d)")


def _pullback(inputs: Any, outputs: Any, cotangent: Any) -> list[Any]:
    return _by_length(*inputs, cotangent * outputs[0])


_bumps = KernelNode(fields.bumps, "(d),(d,n),(d,m)->(m,n)", _pullback)


class Sines(NamedTuple):
    """A Hilbert-space Gaussian process: the slowest waves on a box, weighted by its spectrum."""

    orders: np.ndarray  # (axis, function)
    low: np.ndarray  # (axis, 1)
    width: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, size: int) -> Self:
        """For points like these."""
        low, width = points.min(1)[:, None] - _REACH, np.ptp(points, axis=1)[:, None] + 2 * _REACH
        orders = np.indices([size] * len(points)).reshape(len(points), -1) + 1
        slowest = np.argsort(((orders / width) ** 2).sum(0), kind="stable")[:size]
        return cls(np.ascontiguousarray(orders[:, slowest]), low, width)

    @property
    def size(self) -> int:
        """How many functions there are."""
        return self.orders.shape[1]

    @property
    def adapts(self) -> bool:
        """Whether the `table` depends on the length."""
        return False

    def _angles(self, points: np.ndarray) -> np.ndarray:
        inside = np.clip(points - self.low, _REACH - _HELD, self.width - _REACH + _HELD)
        return np.pi * inside / self.width

    def table(self, points: np.ndarray, length: Any = None) -> np.ndarray:
        """By (function, point)."""
        return np.sin(self.orders[:, :, None] * self._angles(points)[:, None]).prod(0)

    def _spectrum(self) -> tuple[np.ndarray, float]:
        return (np.pi * self.orders / self.width) ** 2 / 4, (
            8 * np.pi / self.width**2
        ).prod() ** 0.25

    @staticmethod
    def _spread(length: Any, falls: Any, height: Any) -> Any:
        logs = np.log(length).sum(-1, keepdims=True) / 2 - (length[..., None] ** 2 * falls).sum(-2)
        return height * np.exp(logs) + _FAINTEST

    def spread(self, length: np.ndarray) -> np.ndarray:
        """The sds of the weights of a field of variance 1, by (draw, function)."""
        return self._spread(length, *self._spectrum())

    def sums(self, points: np.ndarray, weights: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """By (draw, point), at points that have an entry for each draw or one for all."""
        if len(points) == 1:
            return weights @ self.table(points[0])
        return fields.sine_sums(self._angles(points), weights, self.orders, self.orders.max())

    def in_graph(self, name: str, length: Any, **rows: np.ndarray) -> list[Any]:
        """The `spread`, and the `table` of the points along each named dimension."""
        model, (falls, height) = pm.modelcontext(None), self._spectrum()
        dim = f"{name}_function"
        falls = pm.Data(
            f"{name}_falls", falls, dims=(model.named_vars_to_dims[length.name][0], dim)
        )
        tables = [
            pm.Data(f"{name}_by_{along}", self.table(points).T, dims=(along, dim)).T
            for along, points in rows.items()
        ]
        return [self._spread(length, falls, pm.Data(f"{name}_height", height)), *tables]


class Bumps(NamedTuple):
    """A radial-basis network on fixed k-means centres, with a width for each axis."""

    centres: np.ndarray  # (axis, function)

    @classmethod
    def of(cls, points: np.ndarray, size: int) -> Self:
        """For points like these."""
        return cls(np.ascontiguousarray(k_means(pd.DataFrame(points.T), size).T))

    @property
    def size(self) -> int:
        """How many functions there are."""
        return self.centres.shape[1]

    @property
    def adapts(self) -> bool:
        """Whether the `table` depends on the length."""
        return True

    def table(self, points: np.ndarray, length: np.ndarray) -> np.ndarray:
        """By (function, point)."""
        return fields.bumps(np.array(length), np.ascontiguousarray(points), self.centres)[0]

    def spread(self, length: np.ndarray) -> np.ndarray:
        """The sds of the weights that give a mean variance of 1 at the centres."""
        overlaps = [(self.table(self.centres, own) ** 2).sum(0).mean() for own in length]
        return np.repeat(np.array(overlaps)[:, None] ** -0.5, self.size, 1)

    def sums(self, points: np.ndarray, weights: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """By (draw, point), at points that have an entry for each draw or one for all."""
        return fields.bump_sums(points, weights, lengths, self.centres)

    def in_graph(self, name: str, length: Any, **rows: np.ndarray) -> list[Any]:
        """The `spread`, and the `table` of the points along each named dimension."""
        axis = pm.modelcontext(None).named_vars_to_dims[length.name][0]
        centres = pm.Data(f"{name}_centres", self.centres, dims=(axis, f"{name}_function"))
        places = [
            pm.Data(f"{name}_at_{along}", points.T, dims=(along, axis)).T
            for along, points in rows.items()
        ]
        overlaps, *tables = (_bumps(length, own, centres)[0] for own in (centres, *places))
        return [(overlaps**2).sum(0).mean() ** -0.5 * np.ones(self.size), *tables]


type Basis = Sines | Bumps

BASES: dict[str, type[Basis]] = {"sines": Sines, "radial": Bumps}
