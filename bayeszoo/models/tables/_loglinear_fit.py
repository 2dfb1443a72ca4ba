"""What a fitted log-linear model says about interactions."""

from collections.abc import Hashable
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import chi2

from bayeszoo.errors import InputError, check_count, check_share, choose, some
from bayeszoo.inference.diagnostics import BAND
from bayeszoo.models.tables._ellipsoid import Ellipsoid, gaussian_kl, moments
from bayeszoo.models.tables._loglinear_cells import CellsFit
from bayeszoo.models.tables._loglinear_design import empty_cells
from bayeszoo.models.tables._terms import Names

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PROBABILITY = round(BAND[1] - BAND[0], 6)


class SparseModel(NamedTuple):
    """A hierarchical model. Its `distance` and the `radius` are squared Mahalanobis ones."""

    formula: str
    terms: list[tuple[Hashable, ...]]
    coefficients: int
    distance: float
    radius: float


class LogLinearFit(CellsFit):
    """A fitted log-linear model."""

    @property
    def _names(self) -> Names:
        return Names.of(self.patterns)

    @property
    def _draws(self) -> np.ndarray:
        return self._at(self._pointwise_draws(), "coefficients")

    @property
    def prior_share(self) -> float:
        """The pseudo-counts' share of all counts; NaN if `priors` replaced them."""
        return np.nan if self.recipe.priors else 1 - self.individuals / self._total

    def kl(self) -> float:
        """The KL divergence from the exact posterior to the optimal Gaussian, in nats."""
        if self._shapes is None:
            raise InputError(
                "The optimal Gaussian is known only for the saturated model under its own prior, "
                "with no missing values or structural zeros."
            )
        return gaussian_kl(self._shapes)

    def coefficients(
        self, order: int | None = None, *, probability: float = PROBABILITY
    ) -> pd.DataFrame:
        """Each coefficient up to this `order`: its mean, sd, and two intervals.

        One runs from `low` to `high`. The other, from `joint_low` to `joint_high`, holds for all
        the listed coefficients at once. A saturated model's means and sds are exact, and
        `empty_cells` counts those that a coefficient rests on.
        """
        check_share("probability", probability)
        design, labels = self.design, self.model.coords["coefficient"]
        orders = (design.levels(design.cells) >= 0).sum(1)
        if order is not None:
            check_count("order", order, 1)
        count = np.searchsorted(orders, order or orders[-1], "right")
        draws, table = self._draws[:, :count], {"order": orders[:count]}
        if self._shapes is None:
            mean, sd = draws.mean(0), draws.std(0)
        else:
            mean, sd = (moment[:count] for moment in moments(design, self._shapes))
        low, high = np.quantile(draws, [(1 - probability) / 2, (1 + probability) / 2], axis=0)
        reach = sd * np.quantile([np.abs((draw - mean) / sd).max() for draw in draws], probability)
        table |= {"mean": mean, "sd": sd, "low": low, "high": high}
        table |= {"joint_low": mean - reach, "joint_high": mean + reach}
        if design.saturated:
            empty = design.accumulate(self._counts == 0)[design.cells]
            table["empty_cells"] = empty[:count].astype(int)
        return pd.DataFrame(table, pd.Index(labels[:count], name="coefficient"))

    def odds_ratios(self, columns: Any = None, given: Any = None) -> pd.DataFrame:
        """The median and 89% interval of odds ratios against the baselines.

        Parameters
        ----------
        columns
            Two, whose ratios are wanted with the other items summed out. By default, those of every
            two-way interaction, with the other items at their baselines.
        given
            With `columns`, a dict of other columns' values to condition on.
        """
        levels = self.design.levels(self.design.cells)
        if columns is None and given is None:
            pairs = (levels >= 0).sum(1) == 2
            logs, levels = self._draws[:, pairs].astype(float), levels[pairs]
        elif len(items := self._items(columns)) != 2 or not isinstance(given, dict | None):
            raise InputError("An odds ratio takes two 'columns', and a dict as 'given'.")
        else:
            rows, across = (
                np.delete(np.arange(self.design.sizes[j]), self.design.baselines[j]) for j in items
            )
            first, second = (self.design.baselines[j] for j in items)
            with np.errstate(all="ignore"):  # at a structural zero
                logs = np.log(np.concatenate(self.margin(self.patterns.items[items], given).values))
                logs = logs[:, rows] - logs[:, [first]]
                logs = (logs[..., across] - logs[..., [second]]).reshape(len(logs), -1)
            levels = np.full((logs.shape[1], levels.shape[1]), -1)
            levels[:, items] = list(product(rows, across))
        with np.errstate(all="ignore"):
            ratios = np.exp(np.quantile(logs, [0.5, *BAND], axis=0).T)
        return pd.DataFrame(ratios, self._names.labels(levels), ["median", "low", "high"])

    def _credible(self, table: pd.DataFrame, simultaneous: bool) -> pd.DataFrame:
        """`interactions`, from all the `coefficients`."""
        low, high = (table["joint_" * simultaneous + end].to_numpy() for end in ("low", "high"))
        clear = np.flatnonzero(((low > 0) | (high < 0)) & (table["order"] > 1))
        found = table.iloc[clear].reset_index()
        involved = self.design.levels(self.design.cells[clear]) >= 0
        found["term"] = [tuple(self.patterns.items[items]) for items in involved]
        strongest = np.argsort(-np.abs(found["mean"] / found["sd"]).to_numpy(), kind="stable")
        return found.iloc[strongest].drop_duplicates("term").set_index("coefficient")

    def interactions(
        self, *, probability: float = PROBABILITY, simultaneous: bool = True
    ) -> pd.DataFrame:
        """Each `term` with an interval that excludes 0, by its coefficient most sds from 0."""
        return self._credible(self.coefficients(probability=probability), bool(simultaneous))

    def graph(self, *, probability: float = PROBABILITY, simultaneous: bool = True) -> pd.DataFrame:
        """An adjacency matrix: whether two items share one of the `interactions`."""
        items = self.patterns.items
        joined = np.zeros((len(items),) * 2, bool)
        for term in self.interactions(probability=probability, simultaneous=simultaneous)["term"]:
            joined[np.ix_(*[self._items(list(term))] * 2)] = True
        np.fill_diagonal(joined, False)
        return pd.DataFrame(joined, items, items)

    def sparsest(self, *, probability: float = PROBABILITY) -> SparseModel:
        """The sparsest hierarchical model that a greedy search finds in the credible ellipsoid.

        The ellipsoid is that of the Gaussian with the posterior's mean and covariance. Main effects
        always stay.
        """
        check_share("probability", probability)
        design, names = self.design, self._names
        if self._shapes is None:
            ellipsoid = Ellipsoid.of_draws(self._draws)
        else:
            ellipsoid = Ellipsoid.of_dirichlet(design, self._shapes)
        if ellipsoid.distance > (radius := float(chi2.ppf(probability, len(design.cells)))):
            raise InputError(
                f"The search starts from the {len(ellipsoid.centre):,} coefficients of the lowest "
                "orders, and they alone do not reach the ellipsoid; fit fewer columns."
            )
        terms, count, distance = ellipsoid.pruned(design.levels(design.cells), radius)
        named = [tuple(names.items[j] for j in term) for term in terms]
        return SparseModel(names.formula(terms), named, count, distance, radius)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """See `Fit.findings`."""
        design, table = self.design, self.coefficients()
        kind = "saturated" if design.saturated else f"of order {table['order'].max()}"
        lines = [
            f"{self.individuals:,} individuals in {design.allowed.sum():,} cells. The model is "
            f"{kind}, with {len(table):,} coefficients."
        ]
        if len(aliased := np.setdiff1d(design.candidates, design.cells)):
            labels = self._names.labels(design.levels(aliased))
            lines.append(f"The structural zeros leave no room for {some(labels)}.")
        if not self.recipe.priors:
            prior = self.options["pseudo_count"]
            lines.append(
                f"The prior adds {prior:.3g} to each cell: {self.prior_share:.2%} of the total."
            )
            lines += filter(None, [empty_cells(design, self.patterns, prior)])
        if self.approximation == "gaussian":
            lines.append(
                f"The KL divergence from the exact posterior is {(kl := self.kl()):,.3g} nats."
                + " That is large: predictions and LOO need the exact draws." * (kl > 1)
            )
        found = self._credible(table, simultaneous=True)
        if table["order"].max() > 1:
            lines.append(
                f"Interactions whose simultaneous {PROBABILITY:.0%} intervals exclude 0: "
                f"{len(found) or 'none'}."
            )
        shown = found if len(found) else table
        return lines, shown.head(20)[["mean", "sd", "low", "high"]].rename_axis(None)

    def plot(
        self, kind: str = "coefficients", *, ax: "Axes | None" = None, **options: Any
    ) -> "Figure":
        """Draw the clearest "coefficients", their "graph", the "residuals" or the "association"."""
        from bayeszoo.models.tables._loglinear_plots import PLOTS

        return choose("plot", kind, PLOTS)(self, ax, **options)
