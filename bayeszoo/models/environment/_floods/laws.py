"""Draws of a peak's law, evaluated by the graph's own formulas."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayeszoo.datasets.columns import as_list
from bayeszoo.errors import InputError
from bayeszoo.inference.graph import INTERPRETED
from bayeszoo.models.environment._floods.families import Family


@cache
def _compiled(formula: Callable[..., Tensor], fixed: tuple[Any, ...], shapes: tuple) -> Any:
    inputs = [pt.tensor(shape=shape) for shape in shapes]
    output = formula(*fixed, *inputs)
    return pytensor.function(inputs, output, mode=INTERPRETED, on_unused_input="ignore")


def evaluated(formula: Callable[..., Tensor], *arrays: Any, fixed: tuple = ()) -> np.ndarray:
    """A PyTensor formula of some `fixed` arguments, and of arrays that broadcast."""
    values = [np.asarray(array, float) for array in arrays]
    shapes = tuple(tuple(1 if size == 1 else None for size in value.shape) for value in values)
    with np.errstate(all="ignore"):
        return _compiled(formula, fixed, shapes)(*values)


def chance_between(family: Family, lower: Any, upper: Any, dry: Any, *law: Any) -> Tensor:
    """Of a peak between two flows. From 0, that takes in the years of no flow."""

    def below(flow: Any) -> Tensor:
        flow = pt.as_tensor(flow)
        finite = (flow > 0) & (flow < np.inf)
        chance = pt.exp(family.law.logcdf(pt.where(finite, flow, 1.0), *law))
        return pt.where(finite, chance, flow > 0)

    return (1 - dry) * (below(upper) - below(lower)) + dry * pt.le(lower, 0)


def _chance(family: Family, lower: Tensor, upper: Tensor, dry: Tensor, *own: Tensor) -> Tensor:
    return chance_between(family, lower, upper, dry, *family.parameters(*own))


def _below(family: Family, flow: Tensor, dry: Tensor, *own: Tensor) -> Tensor:
    return dry + (1 - dry) * pt.exp(family.law.logcdf(flow, *family.parameters(*own)))


def _log_density(family: Family, flow: Tensor, dry: Tensor, *own: Tensor) -> Tensor:
    return pt.log1p(-dry) + family.law.logp(flow, *family.parameters(*own))


def _quantile(family: Family, chance: Tensor, dry: Tensor, *own: Tensor) -> Tensor:
    flow = family.law.icdf((chance - dry) / (1 - dry), *family.parameters(*own))
    return pt.where(chance > dry, pt.maximum(flow, 0), 0.0)


def return_periods(periods: Any) -> np.ndarray:
    """An argument of years, checked."""
    try:
        years = np.array(as_list(periods))
        if years.ndim == 1 and len(years) and ((years > 1) & (years <= 1e9)).all():
            return years
    except (TypeError, ValueError):
        pass
    raise InputError(f"Return periods must be numbers of years above 1, not {periods!r}.")


@dataclass(frozen=True)
class Laws:
    """Arrays of (draw, place): the share of dry years, the log factor, mu, sigma and the shapes."""

    family: Family
    arrays: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, family: Family, *own: Any, dry: Any = 0.0) -> Self:
        """From mu, sigma and the shapes."""
        return cls(family, tuple(np.broadcast_arrays(dry, 0.0, *own)))

    def __getitem__(self, index: Any) -> Self:
        return replace(self, arrays=tuple(array[index] for array in self.arrays))

    def times(self, log_factor: np.ndarray) -> Self:
        """The laws of floods so much larger."""
        dry, own, *rest = self.arrays
        return replace(self, arrays=(dry, own + log_factor, *rest))

    def below(self, flow: Any) -> np.ndarray:
        """The chance of a peak no larger."""
        return evaluated(_below, flow, *self.arrays, fixed=(self.family,))

    def quantile(self, chance: Any) -> np.ndarray:
        """The inverse of `below`, and never negative."""
        return evaluated(_quantile, chance, *self.arrays, fixed=(self.family,))

    def log_likelihood(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """Of one year at each place along the last axis, or all of them at a lone place."""
        known = (lower == upper) & (upper > 0)
        shape = np.broadcast_shapes(lower.shape, *(array.shape for array in self.arrays))
        terms, fixed = np.empty(shape), (self.family,)

        def at(rows: np.ndarray) -> list[np.ndarray]:
            return [array if array.shape[-1] == 1 else array[..., rows] for array in self.arrays]

        terms[..., known] = evaluated(_log_density, upper[known], *at(known), fixed=fixed)
        if not known.all():
            chance = evaluated(_chance, lower[~known], upper[~known], *at(~known), fixed=fixed)
            with np.errstate(divide="ignore"):
                terms[..., ~known] = np.log(chance)
        return terms
