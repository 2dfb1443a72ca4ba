"""Variables as large as the data, of which a fit keeps some draws, in a narrow type."""

import threading
from collections.abc import Collection, Mapping

import numpy as np
import pymc as pm
import xarray as xr

from bayeszoo.inference.graph import Point, labelled, parents, point_function

GROUP = "large"

_MOST_DRAWS, _FEWEST_DRAWS = 100, 10  # of each chain
_MOST_CODED, _FEWEST_CODED = 1000, 100  # a vector of codes is far smaller than a matrix
_ROWS_BY_DRAWS = 500_000
_FLOATS_BY_DRAWS = 16_000_000


class LargeVariables:
    """Takes them out of a chain's draws, and leaves the Deterministics that depend on them.

    Attributes
    ----------
    variables
        Those of `names` that the model samples. A discrete matrix must be binary, and a discrete
        vector must hold codes that fit in 16 bits.
    derived
        The Deterministics, which are kept for every draw.
    """

    def __init__(self, model: pm.Model, names: Collection[str], point: Point, draws: int) -> None:
        self.variables = [rv for rv in model.free_RVs if rv.name in names]
        self.derived = [d for d in model.deterministics if parents(model, d) & {*self.variables}]
        self._model, self._names = model, [model.rvs_to_values[rv].name for rv in self.variables]
        self._derive = point_function(model, {d.name: d for d in self.derived})
        self._constrain = point_function(model, {rv.name: rv for rv in self.variables})
        self._shapes = {name: value.shape for name, value in self._constrain(point).items()}
        self._lock = threading.Lock()
        allowed = (
            _FLOATS_BY_DRAWS // value.size
            if value.dtype.kind == "f"
            else _ROWS_BY_DRAWS // len(value)
            for value in (point[name] for name in self._names)
            if value.size
        )
        coded = all(_holds_codes(point[name][None]) for name in self._names)
        most, fewest = (_MOST_CODED, _FEWEST_CODED) if coded else (_MOST_DRAWS, _FEWEST_DRAWS)
        kept = max(min([*allowed, most]), fewest)
        # Odd, so that a doubled run, which keeps every other draw, keeps every other of these.
        self._every = -(-draws // kept) | 1

    def split(self, values: Point, done: int) -> tuple[Point, Point]:
        """From a block of draws after `done` others: the small variables, and what is kept."""
        if not self._names:
            return values, {}
        count = len(values[self._names[0]])
        points = [{name: value[i, ...] for name, value in values.items()} for i in range(count)]
        kept = np.arange(-done % self._every, count, self._every)
        with self._lock:  # chains run in threads, and a graph's function is not re-entrant
            derived = [self._derive(point) for point in points]
            large = [self._constrain(points[i]) for i in kept]
        small = {name: value for name, value in values.items() if name not in self._names}
        small |= {name: np.stack([draw[name] for draw in derived]) for name in derived[0]}
        packed = {"draw": kept}
        for rv in self.variables:
            draws = np.array([draw[rv.name] for draw in large], rv.dtype)
            packed[rv.name] = _packed(draws.reshape(len(kept), *self._shapes[rv.name]))
        return small, packed

    def as_group(self, chains: list[Mapping[str, np.ndarray]]) -> xr.Dataset:
        """What the chains kept, each labelled by its draw of the posterior."""
        kept = {rv.name: np.stack([chain[rv.name] for chain in chains]) for rv in self.variables}
        return group_of(self._model, kept, chains[0]["draw"])


def most_kept(floats: int, rows: int) -> int:
    """The draws that a chain has room for, of so many floats and a binary matrix of these rows."""
    return max(min(_FLOATS_BY_DRAWS // floats, _ROWS_BY_DRAWS // rows), _FEWEST_DRAWS)


def group_of(model: pm.Model, kept: Point, draws: np.ndarray) -> xr.Dataset:
    """The group of packed (chain, draw, ...) arrays, at these `draws` of the posterior."""
    plain = {name: value for name, value in kept.items() if value.dtype != np.uint8}
    group = labelled(model, plain, ("chain", "draw"))
    for name in (name for name in kept if name not in plain):
        group[name] = ("chain", "draw", "row", f"{name}_byte"), kept[name]
    return group.assign_coords(chain=np.arange(group.sizes["chain"]), draw=draws)


def _holds_codes(draws: np.ndarray) -> bool:
    return draws.dtype.kind == "i" and draws.ndim == 2


def _packed(draws: np.ndarray) -> np.ndarray:
    if _holds_codes(draws):
        return draws.astype(np.int16)
    return draws.astype(np.float32) if draws.dtype.kind == "f" else np.packbits(draws, -1)


def unpacked(bits: np.ndarray, width: int) -> np.ndarray:
    """The zeros and ones that `bits` hold."""
    return np.unpackbits(bits, axis=-1, count=width)
