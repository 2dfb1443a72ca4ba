"""What can be asked of a fitted mixture."""

from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import digamma, gammaln, softmax

from bayeszoo.datasets.columns import numbers
from bayeszoo.errors import InputError, check_count, choose
from bayeszoo.inference.diagnostics import BAND, Truncation
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.kernels.mixture.summary import distinct_rows
from bayeszoo.inference.kernels.partition import LARGE
from bayeszoo.inference.psis import log_mean_exp
from bayeszoo.inference.result import Fit, Pointwise, stored
from bayeszoo.inference.units import check_size
from bayeszoo.models import _partition
from bayeszoo.models.mixtures._draws import Draws, MixtureDraws

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

QUANTILES = (0.025, 0.1, 0.3, 0.5, 0.7, 0.9, 0.975)
_LABEL_CELLS = 10_000_000  # sampled partitions times rows


def probes(values: np.ndarray, scores: np.ndarray | None = None) -> np.ndarray:
    """The most complete rows at the `QUANTILES` of their main direction, or that of `scores`."""
    scores = values if scores is None else scores
    full = np.isnan(values).sum(1) == np.isnan(values).sum(1).min()
    with np.errstate(invalid="ignore"):
        scores = np.nan_to_num((scores[full] - np.nanmean(scores, 0)) / np.nanstd(scores, 0))
    direction = np.linalg.eigh(scores.T @ scores)[1][:, -1]
    order = np.argsort(scores @ direction * np.sign(direction[np.abs(direction).argmax()]))
    return values[full][order[(np.array(QUANTILES) * len(order)).astype(int)]]


class MixtureFit(Fit):
    """A fitted mixture of Gaussians. No result depends on the components' arbitrary labels."""

    @property
    def measured(self) -> pd.DataFrame:
        """The modelled columns of `data`."""
        return self.data

    @property
    def repeats(self) -> np.ndarray:
        """How many rows each row of `data` stands for."""
        return np.ones(len(self.data), np.int64)

    @property
    def _size(self) -> int:
        return int(self.repeats.sum())

    def _draws_of(self, posterior: xr.Dataset) -> MixtureDraws:
        return Draws.of(self.model, posterior)

    @cached_property
    def _draws(self) -> MixtureDraws:
        return self._draws_of(self.idata["posterior"].to_dataset())

    def _values(self, rows: pd.DataFrame | None) -> np.ndarray:
        table = self.data if rows is None else rows
        return np.column_stack([numbers(table, name) for name in self.data.columns])

    def _typical(self) -> np.ndarray:
        """Rows that are spread as the fitted ones are."""
        return self._values(None)

    def _asked(self, rows: Any) -> pd.DataFrame:
        return self.data if rows is None else self.new_rows(rows)

    def _counts(self) -> tuple[np.ndarray, np.ndarray]:
        return self._draws.counts(self._rng(0), self._values(None))

    @stored
    def quantities(self) -> xr.Dataset:
        """Cluster counts, hyperparameters, the log likelihood, and the density at seven rows.

        `n_clusters` counts the components that hold a row, and `n_large_clusters` those with over
        1% of the rows. The seven rows lie at quantiles along the data's main direction.
        """
        density = np.exp(self._draws.log_density(probes(self._typical())))
        return self._overview().assign(density=self._by_draw(density, quantile=list(QUANTILES)))

    def _overview(self) -> xr.Dataset:
        """Cluster counts, the hyperparameters and the log likelihood."""
        counts, log_likelihood = self._counts()
        drawn = {rv.name: self.idata["posterior"][rv.name] for rv in self.model.free_RVs}
        common = {n: v for n, v in drawn.items() if not {"component", "stick"} & set(v.dims)}
        return xr.Dataset(
            {
                "n_clusters": self._by_draw((counts > 0).sum(1)),
                "n_large_clusters": self._by_draw((counts > LARGE * self._size).sum(1)),
                **common,
                "log_likelihood": self._by_draw(log_likelihood),
            }
        )

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """Each row's density with its label summed out, computed once for equal rows."""
        distinct, place, _ = distinct_rows(self._values(rows))
        shape = posterior.sizes["chain"], posterior.sizes["draw"], -1
        blocks = self._draws_of(posterior).log_density_blocks(distinct)
        return Pointwise((block.reshape(shape) for block in blocks), place)

    def density(self, points: Any) -> xr.DataArray:
        """The density at `points` under each draw, over (chain, draw, point).

        `points` is a table or an array of rows; for one column, just the values. A NaN cell is
        integrated out, which gives marginal densities.
        """
        rows = self.new_rows([points] if isinstance(points, Real) else points)
        check_size("The densities", self.idata["posterior"].to_dataset(), len(rows))
        values = self._values(rows)
        bare = values.shape[1] == 1 and not isinstance(points, pd.DataFrame | pd.Series)
        labels = values[:, 0] if bare else plain_labels(rows.index)
        return self._by_draw(np.exp(self._draws.log_density(values)), point=labels).rename(
            "density"
        )

    @cached_property
    def _lots(self) -> tuple[np.ndarray, np.ndarray]:
        """Lots of equal rows that take a label together: each one's row of `data`, and its size."""
        return np.arange(len(self.data)), self.repeats

    @cached_property
    def _sample(self) -> tuple[MixtureDraws, np.ndarray]:
        """Some of the draws, and under each a label for every lot: (lot, draw)."""
        values = self._values(None)[self._lots[0]]
        draws = self._draws.spaced(int(np.clip(_LABEL_CELLS // len(values), 50, 1000)))
        return draws, np.ascontiguousarray(draws.labels(self._rng(1), values).T)

    def _overlaps(self, labels: np.ndarray) -> np.ndarray:
        """(draw, slot, cluster): the rows in common, given each lot's cluster."""
        return _partition.overlaps(self._sample[1], labels)

    @cached_property
    def _labels(self) -> np.ndarray:
        return _partition.point_partition(self._sample[1], distinct_rows(self._values(None))[1])

    def fitted_labels(self) -> np.ndarray:
        """The cluster of each row of `data`."""
        return self._labels

    def clusters(self, rows: Any = None) -> pd.Series:
        """Each row's cluster, numbered from 0 by size.

        This is the one partition closest to the posterior's, in variation of information. It
        merges groups that overlap too much to tell which row belongs to which.
        New `rows` go to their most probable cluster.
        """
        if rows is not None:
            return self.memberships(rows).idxmax(axis=1).rename("cluster")
        return pd.Series(index=self._asked(None).index, data=self.fitted_labels(), name="cluster")

    def _aligned(self, merge: bool) -> tuple[np.ndarray, np.ndarray]:
        """Reference labels, and (draw, slot, cluster): whether a slot stands for a cluster."""
        draws, samples = self._sample
        slots = draws.log_weights.shape[1]
        if merge:
            labels = self._labels
        else:
            # The pivot is a draw with the usual number of large components, and the fewest others.
            sizes = np.stack([np.bincount(s, self._lots[1], slots) for s in samples.T])
            large = (sizes > LARGE * self._size).sum(1)
            surplus = np.where(large == np.bincount(large).argmax(), (sizes > 0).sum(1), np.inf)
            labels = _partition.by_size(
                samples[:, surplus.argmin()].astype(np.int64), self._lots[1]
            )
        cluster = _partition.matching(self._overlaps(labels), slots, one_to_one=not merge)
        return labels, cluster[..., None] == np.arange(labels.max() + 1)

    def components(self, merge: bool = True) -> pd.DataFrame:
        """Each cluster's weight, mean and standard deviation, aligned across draws and chains.

        In each draw, the components that mostly hold a cluster's rows are pooled. With
        `merge=False` they are instead matched one to one, to those of a typical draw.

        Columns: `size` (rows), `present` (the share of draws with such a component), and the
        posterior means of `weight`, `mean[column]` and `sd[column]` in those draws, each followed
        by its posterior standard deviation as `..._error`.
        """
        draws, (labels, member) = self._sample[0], self._aligned(merge)
        mean, variance = draws.moments()
        origin = mean[
            0, draws.log_weights[0].argmax()
        ]  # near the data, so squares keep their digits
        mean = mean - origin
        shares = member * np.exp(draws.log_weights)[..., None]
        weight = np.where(member.any(1), shares.sum(1), np.nan)
        centre = shares.mT @ mean / weight[..., None]
        sd = np.sqrt(shares.mT @ (variance + mean**2) / weight[..., None] - centre**2)
        estimates = {"weight": weight}
        for i, name in enumerate(self.measured.columns):
            estimates[f"mean[{name}]"] = centre[..., i] + origin[i]
            estimates[f"sd[{name}]"] = sd[..., i]
        sizes = np.bincount(labels, self._lots[1]).astype(np.int64)
        table = _partition.component_table(sizes, member, estimates)
        return table.rename_axis("cluster" if merge else "component")

    def cluster_log_densities(self, values: np.ndarray) -> np.ndarray:
        """(row, cluster): the log of each cluster's share of the predictive density."""
        draws, member = self._sample[0], self._aligned(merge=True)[1]
        columns = []
        for own in np.moveaxis(member, -1, 0):
            blocks = draws.only(own).log_density_blocks(values)
            columns.append(np.concatenate([log_mean_exp(block.T) for block in blocks]))
        return np.column_stack(columns)

    def memberships(self, rows: Any = None) -> pd.DataFrame:
        """The probability that each of `rows` (by default the fitted ones) is in each cluster."""
        rows = self._asked(rows)
        shares = softmax(self.cluster_log_densities(self._values(rows)), axis=1)
        return pd.DataFrame(shares, rows.index).rename_axis(columns="cluster")

    def outlier_scores(self, rows: Any = None) -> pd.Series:
        """How far each row's log density falls below the median fitted row's, on the same columns.

        About 0 is ordinary. For one normal column, 4.3 is three standard deviations out.
        """
        rows = self._asked(rows)
        values, fitted, draws = self._values(rows), self._typical(), self._sample[0]
        scores = -self.score(rows).to_numpy()
        fitted = fitted[_partition.evenly(len(fitted), 2000)]
        patterns, pattern_of, _ = distinct_rows(np.isnan(values).astype(float))
        for i, missing in enumerate(patterns.astype(bool)):
            peers = np.where(missing, np.nan, fitted)
            gaps = np.isnan(peers).sum(1)
            typical = log_mean_exp(draws.spaced(100).log_density(peers[gaps == gaps.min()]).T)
            scores[pattern_of == i] += np.median(typical)
        return pd.Series(scores, rows.index, name="outlier_score")

    def coclustering(self, rows: int = 1000) -> pd.DataFrame:
        """The chance that two rows share a component, for up to `rows` rows in cluster order."""
        check_count("rows", rows, 1, 10_000)
        order = np.lexsort((self._values(None)[:, 0], self._labels))
        order = order[_partition.evenly(len(order), rows)]
        return _partition.together(self._sample[1][order], self.data.index[order])

    def cluster_sizes(self) -> np.ndarray:
        """(draw, rank): the components' sizes in falling order, under some of the draws."""
        sizes = self._overlaps(np.zeros(len(self._lots[0]), np.int64))[..., 0]
        return -np.sort(-sizes, axis=1)

    def plot(self, kind: str | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the "density", "clusters", "count", "coclustering" or "sizes".

        By default the density for one column, and the clusters for several.
        """
        from bayeszoo.models.mixtures._plots import PLOTS

        kind = kind or ("density" if self.measured.shape[1] == 1 else "clusters")
        return choose("plot", kind, PLOTS)(self, ax)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """The clusters, how sure their number is, and how the data were read."""
        table, counts = self.components(), self.quantities()["n_clusters"].values.ravel()
        low, high = np.quantile(counts, BAND, method="nearest")
        columns = ", ".join(map(str, self.measured.columns))
        noun = "cluster" if len(table) == 1 else "clusters"
        lines = [
            f"The best single clustering of {columns} has {len(table)} {noun}.",
            f"Components holding a row (n_clusters): most often {np.bincount(counts).argmax()}, "
            f"89% interval {low} to {high}. Small ones count too, so this is not a number of "
            "true groups.",
        ]
        if self.diagnose().ascent:
            lines[1] = (
                f"The approximation uses {low} of the components (n_clusters). That is the same "
                "in every draw, and the posterior mostly has more."
            )
        for name, step in (self.options["resolution"] or {}).items():
            if step:
                lines.append(
                    f"Column {name} is treated as rounded to {step:g} (option resolution)."
                )
        if gaps := int(self.repeats @ self.measured.isna().sum(axis=1)):
            blank = int(self.repeats @ self.measured.isna().all(axis=1))
            lines.append(
                f"Missing cells, integrated out: {gaps}. Rows with no values at all: {blank}."
            )
        return lines, table[[c for c in table if c != "present" and not c.endswith("_error")]]


class ProcessMixtureFit(MixtureFit):
    """A fitted Dirichlet or Pitman-Yor process mixture, which can always open another cluster."""

    def truncation(self) -> Truncation:
        """See `Truncation.of_sticks`."""
        return Truncation.of_sticks(self._variable("weights"), self._size)

    def new_clusters(self, rows: int = 1) -> xr.DataArray:
        """The expected number of new clusters among `rows` more rows, by chain and draw.

        For one row this is the chance that it opens a new cluster.
        """
        check_count("rows", rows, 1)
        if "alpha" not in self.model.named_vars:
            raise InputError(
                "With its weights set by `priors`, this mixture opens no new clusters."
            )
        alpha, seen = self._variable("alpha"), self.quantities()["n_clusters"].values.ravel()
        discount = self._variable("discount") if "discount" in self.model.named_vars else 0 * alpha
        before, after = alpha + self._size, alpha + self._size + rows
        safe = np.maximum(discount, 1e-5)
        # At millions of rows log gamma's differences lose their digits, so take their limit.
        far = np.log1p(rows / (before + (discount - 1) / 2))
        growth = gammaln(after + safe) - gammaln(after) - gammaln(before + safe) + gammaln(before)
        growth = np.where(before > 1e4, safe * far, growth)
        plain = np.where(before > 1e4, far, digamma(after) - digamma(before))
        per_unit = np.where(discount > 1e-5, np.expm1(growth) / safe, plain)
        return self._by_draw((alpha + discount * seen) * per_unit).rename("new_clusters")
