"""What can be asked of a network of markers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy.sparse.csgraph import connected_components
from threadpoolctl import threadpool_limits

from bayeszoo.datasets.columns import as_list
from bayeszoo.datasets.vcf import read_vcf
from bayeszoo.errors import FitWarning, InputError, check_share, choose, notify
from bayeszoo.inference.diagnostics import band
from bayeszoo.inference.recipe import Recipe
from bayeszoo.models._partition import evenly
from bayeszoo.models.genetics._dosages import squared_correlations
from bayeszoo.models.genetics._linkage import pairs
from bayeszoo.models.genetics._linkage.resolve import as_copies
from bayeszoo.models.networks._fit import NetworkFit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DRAWS, _NETWORKS, _SIMULATED = 1000, 100, 10_000


class LinkageFit(NetworkFit):
    """A marker that repeats another is no node; `blocks` and `tags` list it with that other.

    Arrows are not causes, so the chains are judged on which markers are adjacent.
    """

    _judged_edges = "skeleton"

    @property
    def options(self) -> dict[str, Any]:
        """See `Fit.options`. The rows are never counted cells."""
        return super().options | {"weights": None}

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """See `Fit.resized`."""
        return super().resized(table, {"weights": None}, rows, rng)

    @classmethod
    def generated(
        cls, recipe: Recipe, model: pm.Model, truth: xr.Dataset, rng: np.random.Generator
    ) -> pd.DataFrame:
        """See `Fit.generated`."""
        uncounted = replace(recipe, options=recipe.options | {"weights": None})
        return super().generated(uncounted, model, truth, rng)

    def new_rows(self, rows: Any) -> pd.DataFrame:
        """See `Fit.new_rows`. Alleles may be written in any form, and come back as copies."""
        table = super().new_rows(rows) if (vcf := read_vcf(rows)) is None else vcf
        return as_copies(table, self.options)

    def adjacency(self) -> pd.DataFrame:
        """The probability that an arc joins two markers, either way."""
        return self._square(self._chances("skeleton"), "marker", "other")

    @cached_property
    def _tables(self) -> np.ndarray:
        return pairs.tables(self.patterns.codes, self.patterns.counts, self.patterns.sizes[0])

    @cached_property
    def _r2(self) -> np.ndarray:
        """Of the sample's alleles or, if it is unphased, of its genotypes."""
        return squared_correlations(self.data.astype(float).to_numpy())

    def ld(self, columns: Any = None, source: str = "pairs") -> pd.DataFrame:
        """D, |D'| and r^2 of each pair of `columns`, with 89% intervals, beside their `adjacency`.

        The `source` "pairs" is a flat Dirichlet on each pair's four haplotypes. "network" gives
        what the posterior's networks imply, by simulation; unphased, that is the genotypes' r^2.
        """
        for name in self.options["merged"].keys() & {*as_list(columns)}:
            raise InputError(
                f"Marker {name!r} repeats {self.options['merged'][name]!r}; ask for that."
            )
        implied, items = (
            choose("source", source, {"pairs": False, "network": True}),
            self._pairs(columns),
        )
        ends, rng = np.array(items[0])[np.array(np.triu_indices(len(items[0]), 1))], self._rng(21)
        if implied:
            with threadpool_limits(1):  # threads only slow so many small products
                found = self._implied(rng, items[0])
        else:
            found = pairs.measures(
                np.stack(
                    [pairs.haplotype_draws(rng, own, _DRAWS) for own in self._tables[*ends]], 1
                )
            )
        table = {"adjacency": self._chances("skeleton")[*ends]}
        if places := self.options["positions"]:
            chromosome, at = map(np.array, zip(*(places[name] for name in self.data), strict=True))
            table["distance"] = np.where(
                chromosome[ends[0]] == chromosome[ends[1]], abs(at[ends[0]] - at[ends[1]]), np.nan
            )
        for name, draws in found.items():
            table |= {name: draws.mean(0)} | {
                f"{name}_{end}": own for end, own in band(draws).items()
            }
        return pd.DataFrame(table, items[1])

    def _implied(self, rng: np.random.Generator, items: list[int]) -> dict[str, np.ndarray]:
        found, upper = [], np.triu_indices(len(items), 1)
        for draw in evenly(len(self.networks), _NETWORKS):
            rows = self.networks[draw : draw + 1].simulate(rng, _SIMULATED)[0][:, items]
            if self.options["phased"]:
                found.append(
                    pairs.measures(pairs.tables(rows, np.full(len(rows), 1 / len(rows)), 2)[upper])
                )
            else:
                found.append({"r2": squared_correlations(rows.astype(float))[upper]})
        return {name: np.array([own[name] for own in found]) for name in found[0]}

    def _skeletons(self, floor: Any) -> np.ndarray:
        if floor is None:
            floor = pairs.chance_information(self._tables)
        elif not (isinstance(floor, int | float) and floor >= 0):
            raise InputError(f"Option 'floor' must be a number of bits, at least 0, not {floor!r}.")
        dags = self.dags[evenly(len(self.dags), _DRAWS)]
        return (dags | dags.mT) & (pairs.mutual_information(self._tables) + 1e-12 >= floor)

    def together(self, floor: float | None = None) -> pd.DataFrame:
        """The probability that a path joins two markers. See `blocks` for the `floor`."""
        parts = np.array(
            [connected_components(own, directed=False)[1] for own in self._skeletons(floor)]
        )
        return self._square(
            np.array([(parts == own[:, None]).mean(0) for own in parts.T]), "marker", "other"
        )

    def boundaries(self, floor: float | None = None) -> pd.Series:
        """For each two neighbours, the probability that no arc spans the gap between them.

        A marker that repeats another is joined to it for certain.
        """
        nodes = self._with_merged(pd.Series(range(len(self.patterns.items)), self.patterns.items))
        names, places = nodes.index, pd.Series(range(len(nodes)), dtype=np.int16)
        last = places.groupby(nodes.to_numpy()).max().to_numpy()
        reach = np.maximum((self._skeletons(floor) * last).max(2), last)
        furthest = np.maximum.accumulate(reach[:, nodes], axis=1)
        index = pd.MultiIndex.from_arrays([names[:-1], names[1:]], names=["before", "after"])
        return pd.Series((furthest <= np.arange(len(names))).mean(0)[:-1], index, name="boundary")

    def _with_merged(self, by_node: pd.Series) -> pd.Series:
        merged, markers = self.options["merged"], list(self.options["alleles"])
        return by_node[[merged.get(name, name) for name in markers]].set_axis(
            pd.Index(markers, name="marker")
        )

    def blocks(self, threshold: float = 0.5, floor: float | None = None) -> pd.Series:
        """Each marker's block: runs of neighbours, cut where a boundary is that probable.

        Weak arcs would join blocks, so those whose two markers share fewer bits of mutual
        information than the `floor` are ignored. By default that is what chance could give.
        """
        check_share("threshold", threshold)
        labels = np.append(0, (self.boundaries(floor) >= threshold).cumsum())
        return pd.Series(
            labels, pd.Index(list(self.options["alleles"]), name="marker"), name="block"
        )

    def block_path(
        self, kappas: Sequence[float] = (0, 2, 5, 10, 20), floor: float | None = None
    ) -> pd.DataFrame:
        """Refit with each of the `kappas`: a column of `blocks` for each."""
        from bayeszoo.inference.comparison import refitted

        found = {}
        for kappa in as_list(kappas):
            recipe = replace(self.recipe, options=self.recipe.options | {"kappa": kappa})
            refit = refitted(
                type(self)(recipe, self.model, self.idata, self.run), self.data, self._rng(22)
            )
            if not refit.diagnose().ok:
                notify(f"The refit with kappa={kappa} is {refit.diagnose()}", FitWarning)
            found[kappa] = refit.blocks(floor=floor)
        return pd.DataFrame(found).rename_axis(columns="kappa")

    def tags(self, r2: float = 0.8) -> pd.DataFrame:
        """Each marker's `tag`, from a greedy set that predicts them all with that sample `r2`."""
        check_share("r2", r2)
        covers, tag = (
            (self._r2 >= r2) | np.eye(len(self._r2), dtype=bool),
            np.full(len(self._r2), -1),
        )
        while (left := tag < 0).any():
            best = (covers & left).sum(1).argmax()
            tag[covers[best] & left] = best
        table = {"tag": self.patterns.items[tag], "r2": self._r2[tag, range(len(tag))]}
        return pd.DataFrame(
            {
                name: self._with_merged(pd.Series(own, self.patterns.items))
                for name, own in table.items()
            }
        )

    def _plots(self) -> dict[str, Callable[..., "Figure"]]:
        from bayeszoo.models.genetics._linkage.plots import PLOTS

        return PLOTS | {kind: plot for kind, plot in super()._plots().items() if kind == "chains"}

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """See `Fit.findings`."""
        blocks, tags, merged = self.blocks(), self.tags()["tag"], self.options["merged"]
        rows = (
            "haplotypes"
            if self.options["phased"]
            else "unphased genotypes, so this is genotypic association"
        )
        lines = [
            f"{len(blocks)} markers of {len(self.data):,} {rows}. Blocks: {blocks.nunique()}. Tags "
            f"that predict every marker with a squared correlation of 0.8: {tags.nunique()}.",
            *[f"{len(merged)} markers repeat another, and are modelled with it."] * bool(merged),
            f"The chains differ by at most {self._diagnosis.arc_range:.2f} on any adjacency. "
            "Arrows are not causes.",
            *self._row_notes(),
        ]
        names = blocks.index.to_series().groupby(blocks)
        table = {
            "first": names.first(),
            "last": names.last(),
            "markers": names.size(),
            "tags": tags.groupby(blocks).nunique(),
        }
        return lines, pd.DataFrame(table)
