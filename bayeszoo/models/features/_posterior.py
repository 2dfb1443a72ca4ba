"""A feature model's draws: the quantities that are judged, and each row's likelihood."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.distributions.linked_normal import links_of
from bayeszoo.distributions.links import Link
from bayeszoo.errors import InputError, check_count
from bayeszoo.inference import units
from bayeszoo.inference.diagnostics import Truncation
from bayeszoo.inference.record import ARRAY_BYTES
from bayeszoo.inference.result import Fit, Pointwise, stored
from bayeszoo.inference.steps.feature_cells import Layout
from bayeszoo.models._buffets import COMMON, log_shares
from bayeszoo.models.features._draws import Population, RowDraws, Shared

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

_SHARES, _PATTERNS, _REPLICATE = range(3)
_POINTWISE_WORK = 2e9  # rows times draws times latents times features squared
_WIDEST_BEAM = 100_000


class Part(NamedTuple):
    """A buffet's names in the graph. Its other variables' names start with `prefix`."""

    z: str
    prefix: str
    bias: str
    gate: str | None  # the data that say which rows may have its features


class BuffetFit(Fit):
    """All that a fitted feature model says without telling its features apart."""

    parts: ClassVar[tuple[Part, ...]] = (Part("z", "", "bias", None),)
    large: ClassVar[tuple[str, ...]] = ("z",)
    multimodal = True

    beam = 64
    """The most patterns of features that are weighed for one row under one draw."""

    @cached_property
    def links(self) -> list[Link]:
        """How each column is made from its latents."""
        return links_of(self.model["x"].owner.inputs[-1])

    @cached_property
    def _parts(self) -> list[Part]:
        return [part for part in self.parts if part.z in self.model.named_vars]

    @cached_property
    def _biases(self) -> list[Part]:
        return [part for part in self.parts if part.bias in self.model.named_vars]

    @cached_property
    def _buffets(self) -> list[slice]:
        ends = np.cumsum([0, *(self._variable(f"{p.prefix}size").shape[1] for p in self._parts)])
        return [slice(*ends[b : b + 2]) for b in range(len(self._parts))]

    def _values(self, rows: pd.DataFrame | None) -> dict[str, np.ndarray]:
        if rows is not None:
            return self.inputs(rows, outcomes=True)
        return {data.name: data.get_value(borrow=True) for data in units.unit_data(self.model)}

    def _eligible(self, values: dict[str, np.ndarray], parts: list[Part]) -> np.ndarray:
        """By (part, row)."""
        everyone = np.ones(len(values["cells"]), bool)
        gates = [values[part.gate] != 0 if part.gate else everyone for part in parts]
        return np.array(gates, bool).reshape(len(parts), len(everyone))

    def _gates(self, values: dict[str, np.ndarray]) -> np.ndarray:
        widths = [own.stop - own.start for own in self._buffets] + [1] * len(self._biases)
        return np.repeat(self._eligible(values, self._parts + self._biases).T, widths, axis=1)

    @cached_property
    def _population(self) -> Population:
        """Every draw, with each feature's share of the rows drawn given its size."""
        rng, sizes, shares = self._rng(_SHARES), [], []
        eligible = self._eligible(self._values(None), self._parts)
        for part, rows in zip(self._parts, eligible.sum(1), strict=True):
            sizes.append(size := self._variable(f"{part.prefix}size"))
            shares.append(log_shares(rng, size, self._variable(f"{part.prefix}alpha"), rows))
        weights = [self._variable(f"{part.prefix}weights") for part in self._parts]
        weights += [self._variable(part.bias)[:, None] for part in self._biases]
        size, numeric = np.hstack(sizes), [not link.labelled for link in self.links]
        noise = np.ones((len(size), len(numeric)))
        if any(numeric):
            noise[:, numeric] = self._variable("sigma").reshape(len(size), -1)
        gaps = self._variable("gaps") if "gaps" in self.model.named_vars else noise[:, :0]
        shared = self.links, np.concatenate(weights, axis=1), noise, gaps
        luck = 1 - rng.random((*size.shape, 2))
        return Population(*shared, size, np.hstack(shares), luck, len(self.data))

    def _sum_out(
        self, population: Population, values: dict[str, np.ndarray], rng: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        check_count("beam", self.beam, 1, _WIDEST_BEAM)
        layout = Layout(self.links, values["cells"], values.get("censored", np.zeros(1)))
        return population.sum_out(layout, self._gates(values), self.beam, rng)

    def row_draws(self, rows: Any = None, draws: Literal["all"] | None = None) -> RowDraws:
        """Draws of the fitted rows' features, or of new `rows`' given their known cells.

        They go with the stored draws of the features or, if `draws="all"`, with every draw.
        """
        population = self._population
        population = population if draws else population.take(self._positions(self._kept_draws))
        values = self._values(None if rows is None else self.new_rows(rows))
        shape = len(population.size), len(values["cells"]), population.weights.shape[1]
        if np.prod(shape) > ARRAY_BYTES:
            raise InputError(
                f"The features of {shape[1]:,} rows would take {np.prod(shape) / 1e9:.1f} GB, and "
                f"the limit is {ARRAY_BYTES / 1e9:g} GB; work on fewer rows at a time."
            )
        shared = Shared(self.links, population.weights, population.noise, population.gaps)
        if rows is not None or draws:
            return RowDraws(shared, self._sum_out(population, values, self._rng(_PATTERNS))[1])
        design = np.tile(self._gates(values).astype(np.uint8), (shape[0], 1, 1))
        for part, own in zip(self._parts, self._buffets, strict=True):
            design[..., own] = self._kept(part.z)
        return RowDraws(shared, design)

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """Each row's log likelihood with its features summed out."""
        population, values = self._population.take(self._positions(posterior)), self._values(rows)
        size = max(1, units.BLOCK_CELLS // len(population.size))

        def blocks() -> Iterator[np.ndarray]:
            for start in range(0, len(values["cells"]), size):
                part = {name: value[start : start + size] for name, value in values.items()}
                terms = self._sum_out(population, part)[0]
                yield terms.reshape(posterior.sizes["chain"], posterior.sizes["draw"], -1)

        return Pointwise(blocks())

    def thinned(self, cells: int) -> xr.Dataset:
        """Summing a row's features out is dear, so large problems use as few as 400 draws."""
        population = self._population
        used = (population.size > 0).sum(1).mean()
        work = max(cells, len(self.data)) * population.weights.shape[-1] * max(used, 4) ** 2
        every = max(1, int(len(population.size) // max(400, _POINTWISE_WORK / work)))
        return self.idata["posterior"].to_dataset().isel(draw=slice(None, None, every))

    def likelihood_error(self) -> float:
        """The Monte Carlo sd of one row's log likelihood under one draw, from two searches."""
        draws, rows = len(self._population.size), len(self.data)
        first = self._population.take(np.arange(0, draws, -(-draws // 20)))
        second = replace(first, luck=1 - self._rng(_REPLICATE).random(first.luck.shape))
        values = {name: value[:: -(-rows // 200)] for name, value in self._values(None).items()}
        change = self._sum_out(first, values)[0] - self._sum_out(second, values)[0]
        return float(np.sqrt(np.mean(change**2) / 2))

    def _flagged(self, criterion: "ELPDData") -> "ELPDData":
        from bayeszoo.inference.criteria import flag_noise

        return flag_noise(criterion, self.likelihood_error(), "raise fit.beam, or use k-fold")

    def loo(self) -> "ELPDData":
        """Leave-one-row-out cross-validation, with the row's features summed out."""
        return self._flagged(super().loo())

    def waic(self) -> "ELPDData":
        """WAIC by row, with the row's features summed out."""
        return self._flagged(super().waic())

    @stored
    def quantities(self) -> xr.Dataset:
        """Counts of features, the hyperparameters, and each column's noise and explained share.

        `n_features` counts all that any row has, one-row features included; `n_common` those that
        at least 5% of the rows have and as many lack.
        """
        posterior, found = self.idata["posterior"].to_dataset(), {}
        eligible, signal = self._eligible(self._values(None), self._parts), np.zeros(())
        for part, rows in zip(self._parts, eligible.sum(1), strict=True):
            share = self._variable(f"{part.prefix}size") / max(rows, 1)
            found[f"n_{part.prefix}features"] = self._by_draw((share > 0).sum(1))
            found[f"n_{part.prefix}common"] = self._by_draw(
                (abs(share - 0.5) <= 0.5 - COMMON).sum(1)
            )
            names = (f"{part.prefix}{name}" for name in ("alpha", "weight_sd"))
            found |= {name: posterior[name] for name in names if name in posterior}
            weights = self._variable(f"{part.prefix}weights")
            signal = signal + np.einsum("sk,skl,skl->sl", share * (1 - share), weights, weights)
        found |= {name: posterior[name] for name in ("sigma", "gaps") if name in posterior}
        widths = [link.width for link in self.links]
        signal = np.add.reduceat(signal, np.cumsum([0, *widths[:-1]]), axis=1) / widths
        explained = signal / (signal + self._population.noise**2)
        column = self.idata["observed_data"]["column"].values
        return xr.Dataset(found | {"explained": self._by_draw(explained, column=column)})

    def truncation(self) -> Truncation:
        """It binds where a buffet has two unused slots or fewer."""
        pressed = [
            Truncation.of_slots(self._variable(f"{part.prefix}size"), f"{part.prefix}truncation")
            for part in self._parts
        ]
        return next((own for own in pressed if own.binds), pressed[0])

    def longest_run(self) -> int:
        """Chains that settled on different features stay there, however long they run."""
        cells = len(self.data) * len(self.links)
        return 16 if cells <= (100_000 if self.diagnose().max_rhat < 1.1 else 5_000) else 4
