"""What a Gaussian factorisation says about cells and rows."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import log_ndtr

from bayeszoo.errors import InputError
from bayeszoo.inference.psis import log_mean_exp
from bayeszoo.inference.result import Pointwise
from bayeszoo.models.factors._cells import Means
from bayeszoo.models.factors._criteria import Unit
from bayeszoo.models.factors._matrix import Matrix
from bayeszoo.models.factors._matrix_fit import MatrixFit

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData


def log_count_mass(values: np.ndarray, means: np.ndarray, sigma: np.ndarray | float) -> np.ndarray:
    """Of a normal within 1/2 of each count. All that lies below goes to 0."""
    low, high = (np.where(values > 0, values - 0.5, -np.inf) - means), values + 0.5 - means
    # Of two mirror images, the lower tail keeps its digits.
    near, far = log_ndtr(np.minimum(high, -low) / sigma), log_ndtr(np.minimum(low, -high) / sigma)
    return near + np.log(-np.expm1(far - near))


class NormalFit(MatrixFit):
    """Cells are scored by density or, in a table of counts, by `log_count_mass`."""

    large: ClassVar[tuple[str, ...]] = ("scores", "loadings")
    _row_density = True
    _integrate: Any  # a function of `_low_rank_rows`

    @cached_property
    def _sides(self) -> tuple[np.ndarray, np.ndarray]:
        """(draw, row, feature) and (draw, feature, column), as sampled."""
        return self._kept("scores"), self._kept("loadings")

    @cached_property
    def _sigma(self) -> np.ndarray:
        """(draw, 1)."""
        return self._kept("sigma")[:, None]

    def _means(self, rows: slice) -> np.ndarray:
        return self._sides[0][:, rows] @ self._sides[1]

    def _log_likelihood(self, values: np.ndarray, means: np.ndarray) -> np.ndarray:
        if not self.whole:
            return -0.5 * (
                ((values - means) / self._sigma) ** 2 + np.log(2 * np.pi * self._sigma**2)
            )
        if (other := values[(values < 0) | (values != np.round(values))]).size:
            raise InputError(f"The fitted cells are counts, so {other[0]:g} cannot be scored.")
        return log_count_mass(values, means, self._sigma)

    def _draw(self, rng: np.random.Generator, means: np.ndarray) -> np.ndarray:
        return rng.normal(means, self._sigma)

    def _rows(
        self, matrix: Matrix, rngs: Iterator[np.random.Generator]
    ) -> tuple[np.ndarray, np.ndarray]:
        """By (draw, row): the log likelihood with the scores integrated out, and a draw of them."""
        if "scores" in self.recipe.priors:
            raise InputError("A whole row cannot be scored or drawn once `priors` sets 'scores'.")
        design = self._sides[1] / self._sigma[..., None]
        whole, terms, scores = design @ design.mT, [], []
        for x, rng in zip(matrix.values, rngs, strict=False):
            known = ~np.isnan(x)
            if known.mean() > 0.5:
                gram = whole - (part := design[..., ~known]) @ part.mT
            else:
                gram = (part := design[..., known]) @ part.mT
            x, variance = np.nan_to_num(x), self._sigma[:, 0] ** 2
            log_mean, drawn = type(self)._integrate(rng, gram, design @ x / self._sigma)
            at_zero = -0.5 * (x @ x / variance + known.sum() * np.log(2 * np.pi * variance))
            terms.append((at_zero + log_mean) * known.any())
            scores.append(drawn)
        return np.stack(terms, 1), np.stack(scores, 1)

    def _new_means(self, matrix: Matrix, rng: np.random.Generator) -> Means:
        scores = self._rows(matrix, repeat(rng))[1].astype(np.float32)
        return lambda rows: scores[:, rows] @ self._sides[1]

    def _row_log_likelihood(self, matrix: Matrix, purpose: int = 0) -> np.ndarray:
        return self._rows(matrix, map(self._rng, repeat(purpose)))[0]

    def likelihood_error(self) -> float:
        """The Monte Carlo sd of one row's log likelihood under one draw, from up to 20 rows."""
        some = replace(self.matrix, values=self.matrix.values[:: -(-len(self.data) // 20)])
        first, second = (self._row_log_likelihood(some, purpose) for purpose in (0, 1))
        return float(np.std(first - second) / np.sqrt(2))

    @property
    def _by_density(self) -> Self:
        twin = copy.copy(self)
        twin.whole = False
        return twin

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """The densities, even of counts, since it is by them that a cell shaped the posterior."""
        return MatrixFit.pointwise(self._by_density, posterior, rows)

    def _as_masses(self, criterion: "ELPDData") -> "ELPDData":
        """Given the other cells, a cell's mass is its density times the posterior mean ratio."""
        from bayeszoo.inference.criteria import estimate

        cells = self.matrix.values, self._known
        pairs = zip(self._cell_terms(*cells), self._by_density._cell_terms(*cells), strict=True)
        parts = [(log_mean_exp((mass - own).T), log_mean_exp(mass.T)) for mass, own in pairs]
        ratio, fitted = np.concatenate(parts, axis=1)
        masses = np.minimum(criterion.elpd_i.values + ratio, 0)
        totals = estimate(type(criterion), masses, fitted, self.units(), self._draws)
        return replace(criterion, **{n: getattr(totals, n) for n in ("elpd", "se", "p", "elpd_i")})

    def loo(self, unit: Unit = "cell") -> "ELPDData":
        """Leave out each known cell, or each row with its scores integrated out."""
        criterion = super().loo(unit)
        return self._as_masses(criterion) if self.whole and unit == "cell" else criterion

    def waic(self, unit: Unit = "cell") -> "ELPDData":
        """WAIC by known cell, or by row with its scores integrated out."""
        criterion = super().waic(unit)
        return self._as_masses(criterion) if self.whole and unit == "cell" else criterion
