"""A reservoir with a free spillway, and the shapes of the floods that enter it."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.errors import InputError, check_positive, choose
from bayeszoo.inference.kernels.routing.pool import route, volumes_to_reach
from bayeszoo.models.environment._volumes.resolve import CUBIC_METRES

_TIMES = np.linspace(0, 1, 161)
_HEADS = 300  # rows of the fine table above the crest
_SHAPES = {
    "triangle": np.interp(_TIMES, [0, 3 / 8, 1], [0, 1, 0]),
    "gamma": (5 * _TIMES * np.exp(1 - 5 * _TIMES)) ** 3.7,  # near the SCS unit hydrograph
}


def _numbers(name: str, values: Any) -> np.ndarray:
    try:
        array = np.atleast_1d(np.array(values, float))
        if array.ndim == 1 and len(array) and np.isfinite(array).all():
            return array
    except (TypeError, ValueError):
        pass
    raise InputError(f"Option {name!r} must be finite numbers, not {values!r}.")


def _shape(given: Any) -> np.ndarray:
    """Evenly spaced ordinates with a peak of 1."""
    if isinstance(given, str):
        return choose("shape", given, _SHAPES)
    flows = _numbers("shapes", given)
    if len(flows) < 3 or flows.min() < 0 or not flows.max():
        raise InputError("An observed shape needs three flows or more, and none below 0.")
    parts = -(-(len(_TIMES) - 1) // (len(flows) - 1))  # of each step, so that the peak is kept
    places = np.arange(parts * (len(flows) - 1) + 1) / parts
    return np.interp(places, np.arange(len(flows)), flows / flows.max())


@dataclass(frozen=True, eq=False)
class Reservoir:
    """Its outflow is `coefficient * length * (level - crest) ** 1.5`, in metres and seconds.

    Attributes
    ----------
    levels, storage
        A rising table, which is never extrapolated.
    unit
        Of the storage, "m3" or "hm3".
    start
        The level before a flood, or several that are equally likely; by default the crest.
    shapes
        Of the inflow: "triangle", "gamma" or evenly spaced flows; or a list of equally likely ones.
    """

    levels: Any
    storage: Any
    unit: str
    crest: float
    length: float
    coefficient: float = 2.1
    start: Any = None
    shapes: Any = "triangle"

    def __post_init__(self) -> None:
        levels, storage = _numbers("levels", self.levels), _numbers("storage", self.storage)
        choose("unit", self.unit, CUBIC_METRES)
        check_positive("length", self.length)
        check_positive("coefficient", self.coefficient)
        if len(levels) != len(storage) or len(levels) < 2:
            raise InputError("Options 'levels' and 'storage' need the same two rows or more.")
        for name, values in {"levels": levels, "storage": storage}.items():
            for row in np.flatnonzero(np.diff(values) <= 0)[:1] + 1:
                raise InputError(f"Option {name!r} must rise, but row {row} has {values[row]:g}.")
        for name, values in {"crest": _numbers("crest", self.crest), "start": self.starts}.items():
            if not levels[0] <= values.min() <= values.max() < levels[-1]:
                raise InputError(
                    f"Option {name!r} must lie within the table's levels, {levels[0]:g} to "
                    f"{levels[-1]:g}."
                )
        self.inflows  # noqa: B018

    @cached_property
    def starts(self) -> np.ndarray:
        """The levels before a flood."""
        return _numbers("start", self.crest if self.start is None else self.start)

    @cached_property
    def inflows(self) -> list[np.ndarray]:
        """The shapes' ordinates."""
        one = isinstance(self.shapes, str | Real) or all(isinstance(x, Real) for x in self.shapes)
        return [_shape(shape) for shape in ([self.shapes] if one else self.shapes)]

    @property
    def top(self) -> float:
        """The table's last level."""
        return float(np.max(self.levels))

    def outflow(self, level: Any) -> Any:
        """In m3/s."""
        return self.coefficient * self.length * np.maximum(level - self.crest, 0) ** 1.5

    @cached_property
    def _table(self) -> np.ndarray:
        heads = (self.top - self.crest) * np.linspace(0, 1, _HEADS, endpoint=False) ** 2
        levels = np.union1d(np.round(self.crest + heads, 9), self.levels)
        storage = np.interp(levels, self.levels, self.storage) * CUBIC_METRES[self.unit]
        return np.column_stack([levels, storage, self.outflow(levels)])

    def route(self, peak: float, volume: float) -> pd.DataFrame:
        """A flood of this peak and volume (in `unit`), with the first start and shape."""
        check_positive("peak", peak)
        check_positive("volume", volume)
        shape, size = self.inflows[0], CUBIC_METRES[self.unit]
        states = route(self._table, self.starts[0], shape, float(peak), volume * size)
        if np.isnan(states).any():
            raise InputError(f"This flood rises above the table's top, {self.top:g}; extend it.")
        hours = np.arange(len(shape)) * volume * size / (peak * np.trapezoid(shape) * 3600)
        level, storage, outflow = states.T
        table = {
            "inflow": peak * shape,
            "outflow": outflow,
            "level": level,
            "storage": storage / size,
        }
        return pd.DataFrame(table, pd.Index(hours, name="hour"))

    def contours(self, level: float, peaks: np.ndarray) -> np.ndarray:
        """By (start and shape, peak): the volume in m3 that reaches `level`; 0 from above it."""
        return np.array(
            [
                volumes_to_reach(self._table, start, shape, level, peaks)
                if start < level
                else np.zeros(len(peaks))
                for start in self.starts
                for shape in self.inflows
            ]
        )
