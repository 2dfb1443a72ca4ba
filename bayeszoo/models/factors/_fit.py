"""The features that a Poisson factor model found, and which rows have them."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeszoo.errors import InputError
from bayeszoo.inference.diagnostics import BAND
from bayeszoo.models._buffets import share_table, summarised
from bayeszoo.models.factors._align import Aligned, Profiles
from bayeszoo.models.factors._cells import NEW_ROWS
from bayeszoo.models.factors._matrix_fit import Names, looked_up, place
from bayeszoo.models.factors._posterior import PoissonFit
from bayeszoo.models.factors._variational import SEARCHES

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_AGREED = 0.8


class FactorFit(PoissonFit):
    """A posterior over which rows have which features, and what each adds to the columns' rates."""

    @cached_property
    def aligned(self) -> Aligned:
        """The features that most of the kept draws have, matched from draw to draw."""
        return Aligned.of(Profiles(self._z, self._log_loadings))

    def features(self, quantile: float | None = None) -> pd.DataFrame:
        """What each feature adds to each column's rate: the mean, or a `quantile`.

        The features are those that most draws and at least three rows have, without the bias.
        Those that explain most of the counts come first.
        """
        aligned, columns = self.aligned, self.matrix.columns
        values = [
            summarised(np.exp(self._log_loadings[found, slots[found]], dtype=float), quantile)
            for slots, found in zip(aligned.slots.T, aligned.found.T, strict=True)
        ]
        return pd.DataFrame(np.reshape(values, (-1, len(columns))), aligned.names, columns)

    def shares(self) -> pd.DataFrame:
        """Each feature's share of the rows with an 89% interval, and of the draws that have it."""
        return share_table(self.aligned.on.mean(1), self.aligned.found, self.aligned.names)

    def activations(self, rows: Any = None) -> pd.DataFrame:
        """The probability that each fitted row, or each of the new `rows`, has each feature."""
        matrix = self.matrix if rows is None else self.matrix.like(rows)
        z = self._z if rows is None else self._new_z(matrix, self._rng(NEW_ROWS))
        return pd.DataFrame(self.aligned.mean(z), matrix.rows, self.aligned.names)

    def members(self, feature: str) -> pd.Series:
        """The rows that probably have a feature, with that probability; surest first."""
        own = self.activations().iloc[:, place("feature", feature, self.aligned.names)]
        return own[own > 0.5].sort_values(ascending=False, kind="stable")

    def counts(self, against: pd.Series | None = None) -> pd.DataFrame:
        """How many features each row has, unlisted ones included, with an 89% interval.

        `against` is a number by row label, such as GDP per head, to put beside them.
        """
        draws, rows = self._z.sum(2), self.matrix.rows
        low, high = np.quantile(draws, BAND, axis=0, method="nearest").astype(int)
        table = pd.DataFrame({"features": draws.mean(0), "low": low, "high": high}, rows)
        if against is not None:
            found = looked_up("against", against, rows)
            try:
                given = pd.to_numeric(found)
            except (TypeError, ValueError) as error:
                raise InputError(f"Option 'against' must hold numbers: {error}") from None
            table["against"] = np.asarray(given, float)
        return table

    def difference(self, first: Any, second: Any, *, names: Names = None) -> pd.DataFrame:
        """By feature, the probabilities that only one of two rows has it, that both do or neither.

        What the first row has and the second lacks is at the top, and the reverse at the bottom.
        """
        aligned = self.aligned
        a, b = (aligned.on[:, place("row", row, self.matrix.rows)] for row in (first, second))
        cases = {"only_first": a & ~b, "only_second": b & ~a, "both": a & b, "neither": ~(a | b)}
        table = pd.DataFrame(
            {
                name: (on & aligned.found).sum(0) / aligned.found.sum(0)
                for name, on in cases.items()
            },
            aligned.names,
        ).assign(top=self._heaviest(names=names))
        return table.iloc[np.argsort(table["only_second"] - table["only_first"], kind="stable")]

    @property
    def _starts(self) -> int:
        """How many chains are independent: a variational fit's take turns at its searches."""
        searches = self.idata.children.get(SEARCHES)
        return self._kept_draws.sizes["chain"] if searches is None else searches.sizes["start"]

    @cached_property
    def _agreement(self) -> tuple[np.ndarray, np.ndarray]:
        own = slice(self._starts * self._kept_draws.sizes["draw"])
        return Profiles(self._z[own], self._log_loadings[own]).agreement(self._starts)

    def agreement(self) -> pd.DataFrame:
        """How many `features` each chain finds by itself, and how many of them each chain shares.

        `agreement` is the share of a chain's features that another chain has, on average. A
        variational fit has one line for each of its `starts`.
        """
        counts, shared = self._agreement
        table = pd.DataFrame(shared, pd.RangeIndex(len(counts), name="chain"))
        table = table.add_prefix("in_chain_")
        table.insert(0, "features", counts)
        others = pd.Series(shared.sum(1) - shared.diagonal()) / (counts * (len(counts) - 1))
        return table.assign(agreement=others)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """How many features there are, how far the chains agree, and each one's top columns."""
        quantities, table = self.quantities(), self.shares().assign(top=self._heaviest())
        low, high = np.quantile(quantities["n_features"], BAND, method="nearest")
        lines = [
            f"Features that most draws agree on: {len(table)}. With the smallest and those that "
            f"come and go, a draw has {low} to {high} (89% interval), and a row has "
            f"{float(quantities['features_per_row'].mean()):.1f} on average."
        ]
        if not np.isnan(share := self.agreement()["agreement"].mean()):
            lines.append(f"Of the features that one chain finds, another finds {share:.0%}.")
        elif SEARCHES in self.idata.children:
            lines.append(
                "All chains draw from one search, so R-hat cannot tell if another would differ; "
                "method='variational(starts=4)' can."
            )
        if share < _AGREED:
            lines.append(
                "The chains settled on different features, so this list is partial. Expected "
                "values and scores pool the chains, so more chains help more than longer ones."
            )
        return lines, table

    def plot_activations(self, *, names: Names = None, ax: "Axes | None" = None) -> "Figure":
        """The map of rows by features, the rows with most features first."""
        from bayeszoo.models.factors._plots import activations

        return activations(self, names, ax)

    def plot_counts(
        self, against: pd.Series | None = None, *, ax: "Axes | None" = None
    ) -> "Figure":
        """Each row's number of features: by rank, or `against` a number such as GDP per head."""
        from bayeszoo.models.factors._plots import counts

        return counts(self.counts(against), getattr(against, "name", None), ax)

    def plot(self, *, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """See `plot_activations`."""
        return self.plot_activations(ax=ax, **options)
