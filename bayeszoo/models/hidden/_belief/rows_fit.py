"""A belief network as a density: its draws, its pointwise likelihood and its predictions."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.datasets.columns import numbers
from bayeszoo.distributions.belief_rows import active_units
from bayeszoo.errors import check_count
from bayeszoo.inference import criteria, units
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.result import Fit, Pointwise
from bayeszoo.inference.sampling import generator
from bayeszoo.models._partition import evenly
from bayeszoo.models.hidden._belief.density import Belief

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

_NOISE = "The integral over each row's hidden values"


class RowsFit(Fit):
    """The hooks of the belief networks. A unit is a row, with all hidden values integrated out.

    Attributes
    ----------
    particles
        Of that integral, a power of 2. Raise it if `likelihood_error` is large.
    """

    large = ("weights", "noise")
    particles = 512

    @property
    def _visible(self) -> int:
        return self.data.shape[1]

    @cached_property
    def _active(self) -> np.ndarray:
        """(draw, unit)."""
        return np.concatenate(
            [active_units(e, self._visible) for e in np.array_split(self._variable("edges"), 20)]
        )

    @cached_property
    def _beliefs(self) -> dict[int, Belief]:
        """The draws whose weights were kept, by their position among all."""
        precision = [
            self._kept(n) for n in ("precision", "hidden_precision") if n in self.model.named_vars
        ]
        weights, bias = self._kept("edges") * self._kept("weights"), self._kept("bias")
        found, sd = {}, np.hstack(precision) ** -0.5
        for i, position in enumerate(self._positions(self._kept_draws).tolist()):
            own = self._active[position]
            parameters = weights[i][np.ix_(own, own)].astype(float), bias[i, own], sd[i, own]
            found[position] = Belief(
                *parameters, self._visible, self.options["activation"] == "linear"
            )
        return found

    def _pointwise_draws(self) -> xr.Dataset:
        return self._kept_draws

    def thinned(self, cells: int) -> xr.Dataset:
        """The draws whose weights were kept."""
        return self._kept_draws

    def _log_densities(
        self, positions: np.ndarray, table: pd.DataFrame, run: int = 0
    ) -> np.ndarray:
        """(draw, row). Each draw has its own random numbers, whatever the rows."""
        check_count("particles", self.particles, 16, 2**16)
        values = np.column_stack([numbers(table, name) for name in self.data.columns])
        centre, scale = (self._variable(name) for name in ("centre", "scale"))

        def under(position: int) -> np.ndarray:
            rng = np.random.default_rng([self.run["seed"], run, position])
            cells = (values - centre[position]) / scale[position]
            logs = self._beliefs[position].log_density(cells, rng, self.particles)
            return logs - ~np.isnan(values) @ np.log(scale[position])

        under(positions[0])  # before the threads, so that one of them compiles
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return np.array(list(pool.map(under, positions)))

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """See `Fit.pointwise`."""
        table, positions = self.data if rows is None else rows, self._positions(posterior)
        size = max(1, units.BLOCK_CELLS // len(positions))

        def blocks() -> Iterator[np.ndarray]:
            for first in range(0, len(table), size):
                logs = self._log_densities(positions, table.iloc[first : first + size])
                yield logs.reshape(posterior.sizes["chain"], -1, logs.shape[1])

        return Pointwise(blocks())

    def likelihood_error(self) -> float:
        """The Monte Carlo sd of a row's log density under one draw, from two runs on a sample."""
        positions = np.array(list(self._beliefs))[evenly(len(self._beliefs), 20)]
        table = self.data.iloc[evenly(len(self.data), 100)]
        first, second = map(partial(self._log_densities, positions, table), (0, 1))
        return float(np.sqrt(np.mean((first - second) ** 2) / 2))

    def _flagged(self, criterion: "ELPDData") -> "ELPDData":
        return criteria.flag_noise(
            criterion, self.likelihood_error(), "raise fit.particles", _NOISE
        )

    def loo(self) -> "ELPDData":
        """See `Fit.loo`."""
        return self._flagged(super().loo())

    def waic(self) -> "ELPDData":
        """See `Fit.waic`."""
        return self._flagged(super().waic())

    def _generated(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        """(kept draw, row, column), in the data's units."""
        cells = np.array([belief.sample(rng, rows) for belief in self._beliefs.values()])
        return self._kept("centre")[:, None] + self._kept("scale")[:, None] * cells

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Draws of as many new rows as `rows`, or as were fitted, with new hidden values."""
        index, kept = (self.data if rows is None else self.new_rows(rows)).index, self._kept_draws
        units.check_size("The predictions", kept, len(index) * self._visible)
        coords = {name: kept[name].values for name in ("chain", "draw")}
        coords |= {"row": plain_labels(index), "column": plain_labels(self.data.columns)}
        drawn = self._generated(generator(random_seed), len(index))
        return xr.Dataset({"x": (list(coords), drawn.reshape(*map(len, coords.values())))}, coords)
