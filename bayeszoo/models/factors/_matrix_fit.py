"""The results that all eight matrix models share.

A subclass gives the hooks at the top of `CellFit`, `_loadings` and `features`, and as for any `Fit`
its `quantities`. It may give those at the top of `ComparedFit`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.labels import places
from bayeszoo.errors import InputError, check_count, check_share, some, unknown
from bayeszoo.inference.sampling import generator
from bayeszoo.models.factors._cells import Means
from bayeszoo.models.factors._criteria import ComparedFit
from bayeszoo.models.factors._metrics import RowSums, perplexities, umass

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type Names = Mapping[Any, str] | pd.Series | None


def place(kind: str, label: Any, labels: pd.Index) -> int:
    """The position of a label that the user gave, in any letter case."""
    if (at := places([label], labels.tolist())[0]) < 0:
        raise unknown(kind, label, labels)
    return int(at)


def looked_up(option: str, given: Any, labels: pd.Index) -> np.ndarray:
    """What a dict or a Series has for each of `labels`; None where it has nothing."""
    if not isinstance(given, Mapping | pd.Series):
        raise InputError(f"Option {option!r} must be a dict or a Series, by label.")
    keys, values = [key for key, _ in given.items()], [value for _, value in given.items()]
    for i in np.flatnonzero(places(keys, keys) != np.arange(len(keys))):
        raise InputError(f"Option {option!r} has {keys[i]!r} twice.")
    if ((at := places(labels.tolist(), keys)) < 0).all():
        raise InputError(f"Option {option!r} has none of the fitted labels {some(labels)}.")
    return np.array([*values, None], object)[at]


def shown(top: pd.DataFrame) -> pd.Series:
    """For each line of a `top` table, the column's name, or else its label."""
    return (top["name"].fillna(top["column"]) if "name" in top else top["column"]).map(str)


class MatrixFit(ComparedFit):
    """A matrix as a sum of features, each with a loading on every column."""

    def _loadings(self) -> Iterable[np.ndarray]:
        """Draw by draw, the (feature, column) loadings of the features in use, without a bias."""
        raise NotImplementedError

    def features(self, quantile: float | None = None) -> pd.DataFrame:
        """By feature and column, the mean loading or a `quantile` of it; strongest first."""
        raise NotImplementedError

    def _named(self, table: pd.DataFrame, at: np.ndarray, names: Names) -> pd.DataFrame:
        """`table` after the labels of the columns `at`, and their names if there are any."""
        columns = self.matrix.columns
        if names is not None:
            table.insert(0, "name", looked_up("names", names, columns)[at])
        table.insert(0, "column", columns[at])
        return table

    def top(self, n: int = 10, *, names: Names = None, within: float | None = None) -> pd.DataFrame:
        """Each feature's `n` heaviest columns, with their loadings.

        Parameters
        ----------
        names
            By column label, a name to show beside it.
        within
            Keep only the loadings within this share of the feature's largest, such as 0.3.
        """
        check_count("n", n, 1)
        features = self.features()
        at = np.argsort(-features.to_numpy(), axis=1, kind="stable")[:, :n]
        loadings = np.take_along_axis(features.to_numpy(), at, 1)
        ranks = [features.index, range(1, at.shape[1] + 1)]
        index = pd.MultiIndex.from_product(ranks, names=["feature", "rank"])
        table = self._named(pd.DataFrame({"loading": loadings.ravel()}, index), at.ravel(), names)
        if within is None:
            return table
        check_share("within", within)
        return table[(loadings >= (1 - within) * loadings[:, :1]).ravel()]

    def suggest(self, row: Any, n: int = 10, *, names: Names = None) -> pd.DataFrame:
        """The `n` columns where a row has 0 and most is expected: what it could export next."""
        check_count("n", n, 1)
        i = place("row", row, self.matrix.rows)
        expected = self._expectation(self._means(slice(i, i + 1))[:, 0]).mean(0, dtype=float)
        absent = np.flatnonzero(self.matrix.values[i] == 0)
        at = absent[np.argsort(-expected[absent], kind="stable")[:n]]
        ranks = pd.RangeIndex(1, len(at) + 1, name="rank")
        return self._named(pd.DataFrame({"expected": expected[at]}, ranks), at, names)

    def perplexity(self, truth: Any) -> pd.Series:
        """`log_perplexity`, `perplexity` and `log_perplexity_nonzero`; see `score_hidden`."""
        cells = self.score_hidden(truth)
        return perplexities(cells["value"].to_numpy(), cells["score"].to_numpy())

    def coherence(self, truth: Any = None, *, top: int = 20) -> float:
        """The UMass coherence of the features' `top` columns, averaged over features and draws.

        Rows are counted in `truth` if it is given, and else a hidden cell counts as 0. A draw
        with no features is passed over, and the result is NaN if all are.
        """
        check_count("top", top, 2)
        present = np.nan_to_num(self.matrix.values if truth is None else self._truth(truth)) != 0
        scores = [umass(present, own, top).mean() for own in self._loadings() if len(own)]
        return float(np.mean(scores)) if scores else np.nan

    def _draw_sums(self, rng: np.random.Generator, means: np.ndarray) -> np.ndarray:
        """A replicate of the sum of each draw's cells."""
        return self._draw(rng, means).sum(1)

    def _fresh_means(self, rng: np.random.Generator) -> Means:
        """Of rows like the fitted ones, whose latents are drawn from the prior."""
        return self._new_means(replace(self.matrix, values=self.matrix.values * np.nan), rng)

    def row_sums(self, *, fresh: bool = True, random_seed: Any = 0) -> RowSums:
        """The rows' sums beside replicated ones, with their KS `distance`.

        Parameters
        ----------
        fresh
            Whether replicated rows draw new features, which tests the prior on them. If False,
            they keep their fitted features, which tests only the likelihood.
        """
        rng, matrix = generator(random_seed), self.matrix
        means = self._fresh_means(rng) if fresh else self._means
        sums = [
            self._draw_sums(rng, own.compress(known, axis=1))
            for rows in self._blocks(matrix)
            for own, known in zip(means(rows).swapaxes(0, 1), self._known[rows], strict=True)
            if known.any()
        ]
        observed = pd.Series(np.nansum(matrix.values, axis=1), matrix.rows, name="sum")
        return RowSums(observed[self._known.any(1)], np.column_stack(sums))

    def _heaviest(self, names: Names = None) -> pd.Series:
        """By feature, its three heaviest columns as one text."""
        return shown(self.top(3, names=names)).groupby("feature", sort=False).agg(", ".join)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """Each feature's heaviest columns."""
        hidden, (rows, columns) = (~self._known).sum(), self._known.shape
        line = f"The matrix is {rows:,} by {columns:,}, with {hidden:,} hidden cells."
        return [line], self._heaviest().to_frame("top")

    def plot_features(
        self, n: int = 5, *, names: Names = None, ax: "Axes | None" = None
    ) -> "Figure":
        """Every feature's loadings on the columns that are among some feature's `n` heaviest."""
        from bayeszoo.models.factors._plots import features

        return features(self, n, names, ax)

    def plot_row_sums(self, *, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """The quantile plot of observed against replicated sums; `options` go to `row_sums`."""
        from bayeszoo.models.factors._plots import row_sums

        return row_sums(self.row_sums(**options), ax)

    def plot(self, *, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """See `plot_features`."""
        return self.plot_features(ax=ax, **options)
