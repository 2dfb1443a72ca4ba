"""What a fitted matrix model says about cells: their means, replicates and likelihoods."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.errors import InputError
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.psis import log_mean_exp
from bayeszoo.inference.result import Fit
from bayeszoo.inference.sampling import generator
from bayeszoo.inference.units import BLOCK_CELLS, check_size
from bayeszoo.models.factors._matrix import Matrix

type Means = Callable[[slice], np.ndarray]
"""From a block of rows to its (draw, row, column) means."""

NEW_ROWS = 100  # the purpose of the generator that draws their latents


class CellFit(Fit):
    """The hooks of all eight models, and the verbs that need nothing else.

    A "draw" is a kept one, with the chains laid end to end. The "means" are whatever number the
    likelihood takes for a cell, exposure included: a Poisson rate, or a normal's centre.
    """

    _row_density: ClassVar[bool] = False
    """Whether `_row_log_likelihood` is a density even where the cells are whole numbers."""

    def _means(self, rows: slice) -> np.ndarray:
        """The (draw, row, column) means of a small block of the fitted rows."""
        raise NotImplementedError

    def _new_means(self, matrix: Matrix, rng: np.random.Generator) -> Means:
        """Draw new rows' latents given their known cells, and return the like of `_means`.

        A row with no known cell is drawn from the prior, given the shared parameters.
        """
        raise NotImplementedError

    def _expectation(self, means: np.ndarray) -> np.ndarray:
        """The cells' expected values under these `means`, if they are something else."""
        return means

    def _log_likelihood(self, values: np.ndarray, means: np.ndarray) -> np.ndarray:
        """By (draw, cell), of known (cell,) `values`. It must be a mass if `self.whole`."""
        raise NotImplementedError

    def _draw(self, rng: np.random.Generator, means: np.ndarray) -> np.ndarray:
        """Replicates of cells, by (draw, cell) like `means`."""
        raise NotImplementedError

    def _row_log_likelihood(self, matrix: Matrix) -> np.ndarray:
        """By (draw, row), of the known cells, with the row's own latents integrated out.

        A row's values should not depend on which other rows are asked for.
        """
        raise NotImplementedError

    def likelihood_error(self) -> float:
        """The Monte Carlo sd of one row's log likelihood under one draw; 0 if it is exact."""
        return 0.0

    @cached_property
    def matrix(self) -> Matrix:
        """The fitted cells, with their labels."""
        return Matrix.of(self.data, self.options)

    @cached_property
    def whole(self) -> bool:
        """Whether the known cells are all counts, and so are scored by masses."""
        known = self.matrix.values[self._known]
        return bool(((known >= 0) & (known == np.round(known))).all())

    @cached_property
    def _known(self) -> np.ndarray:
        return ~np.isnan(self.matrix.values)

    @cached_property
    def _draws(self) -> int:
        """How many are kept."""
        return self._kept_draws.sizes["chain"] * self._kept_draws.sizes["draw"]

    def _blocks(self, matrix: Matrix) -> Iterator[slice]:
        rows, columns = matrix.values.shape
        size = max(1, 2 * BLOCK_CELLS // (self._draws * columns))
        return (slice(start, start + size) for start in range(0, rows, size))

    def _asked(self, rows: Any) -> tuple[Matrix, Means]:
        """The fitted rows, or else new ones."""
        if rows is None:
            return self.matrix, self._means
        matrix = self.matrix.like(rows)
        return matrix, self._new_means(matrix, self._rng(NEW_ROWS))

    def expected(self, rows: Any = None) -> pd.DataFrame:
        """Every cell's posterior mean, hidden ones too; or that of new `rows`, given their cells.

        Under the Bernoulli link it is the probability of a 1.
        """
        if rows is None:
            return pd.DataFrame(self._expected, self.matrix.rows, self.matrix.columns)
        matrix, means = self._asked(rows)
        return pd.DataFrame(self._averaged(matrix, means), matrix.rows, matrix.columns)

    @cached_property
    def _expected(self) -> np.ndarray:
        return self._averaged(self.matrix, self._means)

    def _averaged(self, matrix: Matrix, means: Means) -> np.ndarray:
        blocks = self._blocks(matrix)
        return np.vstack([self._expectation(means(rows)).mean(0, dtype=float) for rows in blocks])

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Replicates `x` of the fitted rows, or of new `rows`, at the kept draws.

        A row has the features that its known cells suggest; one with none is drawn from scratch.
        """
        rng, kept = generator(random_seed), self._kept_draws
        matrix = self.matrix if rows is None else self.matrix.like(rows)
        check_size("The predictions", kept, matrix.values.size)
        means = self._means if rows is None else self._new_means(matrix, rng)
        drawn = np.empty((self._draws, *matrix.values.shape))
        for some in self._blocks(matrix):
            block = means(some)
            drawn[:, some] = self._draw(rng, block.reshape(len(block), -1)).reshape(block.shape)
        coords = {"chain": kept["chain"].values, "draw": kept["draw"].values}
        coords |= {"row": plain_labels(matrix.rows), "column": plain_labels(matrix.columns)}
        shape = [len(labels) for labels in coords.values()]
        return xr.Dataset({"x": (list(coords), drawn.reshape(shape))}, coords)

    def score(self, rows: Any) -> pd.Series:
        """The log predictive of each new row's known cells, with its features summed out."""
        matrix = self.matrix.like(rows)
        return pd.Series(
            log_mean_exp(self._row_log_likelihood(matrix).T), matrix.rows, name="score"
        )

    def _cell_terms(self, values: np.ndarray, where: np.ndarray) -> Iterator[np.ndarray]:
        """Blocks of the (draw, cell) log likelihoods of the `values` under `where`, row by row."""
        for rows in self._blocks(self.matrix):
            if (at := np.flatnonzero(where[rows])).size:
                means = self._means(rows).reshape(self._draws, -1).take(at, axis=1)
                yield self._log_likelihood(values[rows].ravel()[at], means.astype(float))

    def _cell_scores(self, values: np.ndarray, where: np.ndarray) -> np.ndarray:
        return np.concatenate([log_mean_exp(terms.T) for terms in self._cell_terms(values, where)])

    def _truth(self, truth: Any) -> np.ndarray:
        """The cells of a table of the fitted rows, of which fewer are hidden."""
        fitted = self.matrix
        if isinstance(truth, pd.DataFrame) and not truth.columns.isin(fitted.layout.beside).any():
            # The rows' exposures and groups are known already.
            layout = fitted.layout._replace(exposure=None, group=None)
            fitted = replace(fitted, layout=layout, groups=None)
        given = fitted.like(truth)
        if (at := given.rows.get_indexer_for(fitted.rows)).size != len(fitted.rows):
            raise InputError("The true values repeat a row's label.")
        for row in fitted.rows[at < 0].tolist():
            raise InputError(f"The true values lack the fitted row {row!r}.")
        values = given.values[at]
        for i, d in np.argwhere(self._known & ~np.isnan(values) & (values != fitted.values))[:1]:
            row, column = fitted.rows.tolist()[i], fitted.columns.tolist()[d]
            raise InputError(
                f"Row {row!r} was fitted with {fitted.values[i, d]:g} in column {column!r}, "
                f"but the true values have {values[i, d]:g}."
            )
        return np.where(self._known, fitted.values, values)

    def score_hidden(self, truth: Any) -> pd.DataFrame:
        """The `value` and log predictive `score` of each hidden cell that `truth` has.

        `truth` is the fitted table before cells were hidden, in any form that a fit takes.
        """
        values, matrix = self._truth(truth), self.matrix
        if not (hidden := ~self._known & ~np.isnan(values)).any():
            raise InputError(
                "No cell that the true values have was hidden from the fit; set some to NaN first."
            )
        rows, columns = np.nonzero(hidden)
        labels = [matrix.rows.to_flat_index()[rows], matrix.columns[columns]]
        return pd.DataFrame(
            {"value": values[hidden], "score": self._cell_scores(values, hidden)},
            pd.MultiIndex.from_arrays(labels, names=["row", "column"]),
        )

    @classmethod
    def simulated(
        cls, table: pd.DataFrame, options: Mapping[str, Any], drawn: Mapping[str, np.ndarray]
    ) -> pd.DataFrame:
        """See `Fit.simulated`."""
        return Matrix.of(table, options).table(drawn["x"])
