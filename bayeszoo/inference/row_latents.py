"""Binary variables with an entry for every row, of which a fit keeps only some draws, as bits."""

import threading
from collections.abc import Collection, Mapping

import numpy as np
import pymc as pm
import xarray as xr

from bayeszoo.inference.graph import Point, parents, point_function

GROUP = "row_latents"

_MOST_DRAWS, _FEWEST_DRAWS = 100, 10  # of each chain
_ROWS_BY_DRAWS = 500_000


class RowLatents:
    """Takes them out of a chain's draws, and leaves the Deterministics that depend on them.

    Attributes
    ----------
    variables
        Those of `names` that the model samples.
    derived
        The Deterministics, which are kept for every draw.
    """

    def __init__(self, model: pm.Model, names: Collection[str], point: Point, draws: int) -> None:
        self.variables = [rv for rv in model.free_RVs if rv.name in names]
        self.derived = [d for d in model.deterministics if parents(model, d) & {*self.variables}]
        self._names = [rv.name for rv in self.variables]
        self._derive = point_function(model, {d.name: d for d in self.derived})
        self._lock = threading.Lock()
        rows = max((len(point[name]) for name in self._names), default=1)
        kept = min(max(_ROWS_BY_DRAWS // rows, _FEWEST_DRAWS), _MOST_DRAWS)
        # Odd, so that a doubled run, which keeps every other draw, keeps every other of these.
        self._every = -(-draws // kept) | 1

    def split(self, values: Point, done: int) -> tuple[Point, Point]:
        """From a block of draws after `done` others: the small variables, and the kept bits."""
        if not self._names:
            return values, {}
        count = len(values[self._names[0]])
        with self._lock:  # chains run in threads, and a graph's function is not re-entrant
            each = [self._derive({n: v[i, ...] for n, v in values.items()}) for i in range(count)]
        small = {name: value for name, value in values.items() if name not in self._names}
        small |= {name: np.stack([draw[name] for draw in each]) for name in each[0]}
        kept = np.arange(-done % self._every, count, self._every)
        return small, {"draw": kept} | {n: np.packbits(values[n][kept], -1) for n in self._names}


def as_group(chains: list[Mapping[str, np.ndarray]]) -> xr.Dataset:
    """The chains' kept bits, each labelled by its draw of the posterior."""
    return xr.Dataset(
        {
            name: (("chain", "draw", "row", f"{name}_byte"), np.stack([c[name] for c in chains]))
            for name in chains[0]
            if name != "draw"
        },
        {"chain": np.arange(len(chains)), "draw": chains[0]["draw"]},
    )


def unpacked(bits: np.ndarray, width: int) -> np.ndarray:
    """The zeros and ones that `bits` hold."""
    return np.unpackbits(bits, axis=-1, count=width)
