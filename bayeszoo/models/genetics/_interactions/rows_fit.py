"""A regression with interactions, as a law of people's outcomes."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats
from scipy.special import expit, log_expit

from bayeszoo.datasets.columns import complete_numbers
from bayeszoo.distributions.interactions import HEREDITY
from bayeszoo.inference import units
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.result import Fit, Pointwise
from bayeszoo.inference.sampling import generator
from bayeszoo.models.genetics._interactions.design import Design
from bayeszoo.models.regression._outcome import known_codes


class PeopleFit(Fit):
    """The hooks of `gene_environment`. A unit is a person."""

    @cached_property
    def design(self) -> Design:
        """How the columns were coded."""
        return Design(self.data, self.options)

    @property
    def _classes(self) -> list[Any] | None:
        """Of a binary outcome, the case last."""
        cells = self.data[self.options["outcome"]]
        return cells.cat.categories.tolist() if cells.dtype == "category" else None

    def _or_empty(self, name: str) -> np.ndarray:
        absent = name not in self.model.named_vars
        return self._variable("main")[:, :0] if absent else self._variable(name)

    @cached_property
    def _included(self) -> np.ndarray:
        """(draw, term): the factors, and then the pairs that heredity lets count."""
        main, heredity = self._variable("main").astype(np.int8), HEREDITY[self.options["heredity"]]
        wanted = np.hstack([self._or_empty(n) > 0 for n in ("gene_pairs", "exposure_pairs")])
        return np.hstack([main > 0, self.design.terms.included(main, wanted, heredity)])

    @property
    def _term_of(self) -> np.ndarray:
        """Of the effects, and then the interactions."""
        terms = self.design.terms
        return np.append(terms.owners, len(self.design.factors) + terms.products[:, 2])

    @cached_property
    def _coefficients(self) -> np.ndarray:
        """(draw, effect and then interaction), 0 where it is out."""
        values = np.hstack([self._variable("effects"), self._or_empty("interactions")])
        return np.multiply(values, self._included[:, self._term_of], out=values)

    def _genetic(self, draws: Any, x: np.ndarray) -> np.ndarray:
        """(draw, row): the factors' part of the predictor."""
        terms, width = self.design.terms, x.shape[1]
        return np.array(
            [terms.predictor(x, b[:width], b[width:]) for b in self._coefficients[draws]]
        )

    def _predictor(self, draws: np.ndarray, table: pd.DataFrame) -> np.ndarray:
        covariates, x = self.design.matrices(table)
        level = self._variable("intercept") + (0 if self._classes else self._variable("centre"))
        return (
            level[draws, None]
            + self._or_empty("slopes")[draws] @ covariates.T
            + self._genetic(draws, x)
        )

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """See `Fit.pointwise`."""
        table = self.data if rows is None else self.design.with_dosages(rows)
        draws, name, classes = self._positions(posterior), self.options["outcome"], self._classes
        y = known_codes(table, name, classes) if classes else complete_numbers(table, name)
        size = max(1, units.BLOCK_CELLS // len(draws))

        def blocks() -> Iterator[np.ndarray]:
            for own in (slice(first, first + size) for first in range(0, len(y), size)):
                eta = self._predictor(draws, table.iloc[own])
                if classes:
                    logs = log_expit((2 * y[own] - 1) * eta)
                else:
                    logs = stats.norm.logpdf(y[own], eta, self._variable("sigma")[draws, None])
                yield logs.reshape(posterior.sizes["chain"], posterior.sizes["draw"], -1)

        return Pointwise(blocks())

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Draws of each person's outcome `y`, 1 for a case, and of its `mean`.

        From a case-control sample, that mean is no absolute risk.
        """
        table = self.data if rows is None else self.design.with_dosages(self.new_rows(rows))
        posterior, rng = self.idata["posterior"].to_dataset(), generator(random_seed)
        units.check_size("The predictions", posterior, 2 * len(table))
        eta = self._predictor(self._positions(posterior), table)
        mean = expit(eta) if self._classes else eta
        y = (
            rng.binomial(1, mean)
            if self._classes
            else rng.normal(eta, self._variable("sigma")[:, None])
        )
        index = plain_labels(table.index)
        return xr.Dataset(
            {"y": self._by_draw(y, row=index), "mean": self._by_draw(mean, row=index)}
        )

    @classmethod
    def simulated(
        cls, table: pd.DataFrame, options: Mapping[str, Any], drawn: Mapping[str, np.ndarray]
    ) -> pd.DataFrame:
        """See `Fit.simulated`."""
        table, cells = table.copy(), table[options["outcome"]]
        binary = cells.dtype == "category"
        table[cells.name] = cells.cat.categories[drawn["y"].astype(int)] if binary else drawn["y"]
        return table
