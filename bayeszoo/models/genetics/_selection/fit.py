"""What can be asked of a fit of selection."""

from collections.abc import Mapping
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr, softmax

from bayeszoo.errors import InputError, choose, some
from bayeszoo.inference.diagnostics import Truncation, band
from bayeszoo.inference.result import stored
from bayeszoo.models._partition import evenly
from bayeszoo.models.genetics._selection.clones_fit import ClonesFit, log_likelihood
from bayeszoo.models.genetics._selection.mutations import COUNTS, SHARES
from bayeszoo.models.genetics._selection.resolve import groups_of
from bayeszoo.models.tables._table_fit import pick

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

REGIONS = pd.Index(["CDR", "FWR"], name="region")
_OLD_RATIO, _DRAWS = 3, 400


def _signed(draws: np.ndarray, index: pd.Index) -> pd.DataFrame:
    draws = draws.reshape(len(draws), -1)
    return pd.DataFrame(
        {"mean": draws.mean(0)} | band(draws) | {"positive": (draws > 0).mean(0)}, index
    )


class SelectionFit(ClonesFit):
    """A strength is the log odds by which replacements are favoured; below 0 they are purged."""

    @stored
    def quantities(self) -> xr.Dataset:
        """The groups' mean strengths, and the spread among clones and donors."""
        posterior = self.idata["posterior"].to_dataset()
        found = posterior[
            [name for name in ("mu", "tau", "donor_sd", "alpha") if name in posterior]
        ]
        if self._mixed:
            variance = np.einsum(
                "dk,dkr->dr", self._variable("weights"), self._variable("offsets") ** 2
            )
            found["spread"] = self._by_draw(np.sqrt(variance), region=REGIONS.to_numpy(object))
        return found

    def truncation(self) -> Truncation | None:
        """Of the Dirichlet process: it binds where its last component has over 5% of the weight."""
        if not self._mixed:
            return None
        last = self._variable("weights")[:, -1]
        return Truncation(self.options["truncation"], float((last > 0.05).mean()))

    def selection(self) -> pd.DataFrame:
        """Each group's mean strength by region, its 89% interval, and its chance of exceeding 0."""
        return _signed(self._variable("mu"), pd.MultiIndex.from_product([self._groups, REGIONS]))

    def contrasts(self) -> pd.DataFrame:
        """The same of each group's CDR less its framework, and of each two groups' difference."""
        mu, found = self._variable("mu"), {}
        for k, name in enumerate(self._groups):
            found[f"{name}: CDR - FWR"] = mu[:, k, 0] - mu[:, k, 1]
        for (a, first), (b, second) in combinations(enumerate(self._groups), 2):
            found |= {
                f"{r}: {first} - {second}": mu[:, a, k] - mu[:, b, k] for k, r in enumerate(REGIONS)
            }
        return _signed(
            np.column_stack(list(found.values())), pd.Index(list(found), name="contrast")
        )

    def selected(self, above: float = 0.0) -> pd.DataFrame:
        """The share of a group's clones, from a typical donor, whose strength is `above` that."""
        gap = self._variable("mu") - above
        if self._mixed:
            over = gap[:, :, None] + self._variable("offsets")[:, None] > 0
            shares = np.einsum("dk,dgkr->dgr", self._variable("weights"), over)
        else:
            shares = ndtr(gap / np.maximum(self._tau()[:, None], 1e-12))
        index = pd.MultiIndex.from_product([self._groups, REGIONS])
        return _signed(shares, index).drop(columns="positive")

    def _strengths(self) -> np.ndarray:
        """(draw, clone, region), for some draws."""
        if not self._mixed and "z" in self.model.named_vars:
            draws = self._positions(self._kept_draws)
            return self._centres(draws, self.data) + self._tau()[draws, None] * self._kept("z")
        draws = evenly(len(self._variable("mu")), _DRAWS if self._mixed else 4000)
        if not self._mixed:
            return self._centres(draws, self.data)
        strength, logs = self._by_component(draws, self.data)
        component = pick(self._rng(2), softmax(logs, 1).swapaxes(1, 2))
        return np.take_along_axis(strength, component[:, None, :, None], 1)[:, 0]

    def clones(self) -> pd.DataFrame:
        """By clone and region: the shrunken strength, and replacements over silent changes.

        `ratio` is infinite without a silent change, and missing without any. `ratio_above_3` is the
        customary flag; chance alone gives about 2.9.
        """
        table = _signed(self._strengths(), pd.MultiIndex.from_product([self.data.index, REGIONS]))
        table.insert(0, "group", groups_of(self.data, self.options["group"]).to_numpy().repeat(2))
        counts, shares = (self.data[names].to_numpy().reshape(-1, 2) for names in (COUNTS, SHARES))
        table["replacement"], table["silent"] = counts.T
        with np.errstate(divide="ignore", invalid="ignore"):
            table["ratio"], table["expected_ratio"] = np.divide(*counts.T), np.divide(*shares.T)
        return table.assign(ratio_above_3=table["ratio"] > _OLD_RATIO)

    def against_neutrality(self) -> pd.DataFrame:
        """By group, how much better LOO predicts than no selection at all, with its error."""
        gains = self.loo().elpd_i.values - log_likelihood(self.data, np.zeros((len(self.data), 2)))
        by_group = pd.Series(gains).groupby(groups_of(self.data, self.options["group"]).to_numpy())
        table = {"elpd_diff": by_group.sum(), "dse": by_group.std() * by_group.size() ** 0.5}
        return pd.DataFrame(table).rename_axis("group")

    def usage(self, reference: Any = None) -> pd.DataFrame:
        """Each group's share of clones in each V family, under a Dirichlet(0.5).

        With a `reference`, which is a group or a dict of shares, `above` is the chance of more.
        """
        if "family" not in self.data:
            raise InputError("Gene usage needs the column 'v_call'.")
        counts = pd.crosstab(
            groups_of(self.data, self.options["group"]).to_numpy(),
            self.data["family"].fillna("unknown").to_numpy(),
        )
        if isinstance(reference, Mapping | pd.Series):
            if absent := [name for name in counts.columns if name not in reference]:
                raise InputError(f"The reference has no share for {some(absent)}.")
            counts = counts.reindex(columns=sorted(reference.keys()), fill_value=0)
        draws = self._rng(3).standard_gamma(counts + 0.5, (4000, *counts.shape))
        draws /= draws.sum(-1, keepdims=True)
        index = pd.MultiIndex.from_product(
            [counts.index, counts.columns], names=["group", "family"]
        )
        table = (
            _signed(draws, index).drop(columns="positive").assign(clones=counts.to_numpy().ravel())
        )
        if isinstance(reference, Mapping | pd.Series):
            other = np.array([reference[name] for name in counts.columns], float)
            table["above"] = (draws > other / other.sum()).mean(0).ravel()
        elif reference is not None:
            at = choose("group", str(reference), {name: k for k, name in enumerate(counts.index)})
            table["above"] = (draws > draws[:, [at]]).mean(0).ravel()
            table["above"] = table["above"].mask(index.codes[0] == at)
        return table

    def plot(
        self, kind: str = "selection", *, ax: "Axes | None" = None, **options: Any
    ) -> "Figure":
        """Draw the groups' "selection", the "mutations" along the gene, or families' "usage"."""
        from bayeszoo.models.genetics._selection.plots import PLOTS

        return choose("plot", kind, PLOTS)(self, ax, **options)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """See `Fit.findings`."""
        targeting, counts = self.options["targeting"], self.data[COUNTS].to_numpy()
        lines = [
            f"{len(counts):,} clones with {counts.sum():,} mutations. A strength above 0 favours "
            "replacements, and one below purges them."
        ]
        if "sequences" in self.data and targeting == "uniform":
            lines.append("Targeting is taken as uniform, under which hot spots mimic selection.")
        return lines, self.selection()
