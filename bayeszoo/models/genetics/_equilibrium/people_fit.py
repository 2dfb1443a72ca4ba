"""A fit of genotype counts, as a law of one individual's genotype at a locus."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.datasets import labels
from bayeszoo.datasets.calls import allele_pair
from bayeszoo.datasets.columns import column, first_row
from bayeszoo.errors import InputError
from bayeszoo.inference import units
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.result import Fit, Pointwise
from bayeszoo.inference.sampling import generator
from bayeszoo.models.genetics._equilibrium.loci import Loci
from bayeszoo.models.tables._table_fit import pick

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

_MOST_LISTED = 1_000_000  # individuals; past this, a unit stands for all with its genotype


class GenotypeFit(Fit):
    """The hooks of `hardy_weinberg`. New rows are individuals, with a `locus` and a `genotype`."""

    @property
    def unit(self) -> str:
        """What LOO leaves out: one person at one locus."""
        return "individual"

    @cached_property
    def _loci(self) -> Loci:
        return Loci.of(self.data)

    @cached_property
    def _theta(self) -> np.ndarray:
        return self._variable("theta")

    @property
    def _listed(self) -> bool:
        return self._loci.counts.sum() <= _MOST_LISTED

    def _loci_of(self, rows: pd.DataFrame) -> np.ndarray:
        if "locus" not in rows and len(self._loci.labels) == 1:
            return np.zeros(len(rows), int)
        if ((places := labels.codes(rows, "locus", self._loci.labels.tolist())) < 0).any():
            raise InputError(
                f"Column 'locus' must name fitted loci, but {first_row(places < 0, rows['locus'])}."
            )
        return places

    def _cells_of(self, rows: pd.DataFrame) -> np.ndarray:
        def keys(loci: np.ndarray, genotypes: pd.Series) -> pd.Index:
            pairs = (sorted(allele_pair(cell) or ()) for cell in genotypes)
            return pd.Index([f"{at} {pair}" for at, pair in zip(loci, pairs, strict=True)])

        own = np.repeat(np.arange(len(self._loci.sizes)), self._loci.sizes)
        cells = keys(own, self.data["genotype"]).get_indexer(
            keys(self._loci_of(rows), column(rows, "genotype"))
        )
        if (cells < 0).any():
            raise InputError(
                "Column 'genotype' must pair its locus's alleles, but "
                f"{first_row(cells < 0, rows['genotype'])}."
            )
        return cells

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """See `Fit.pointwise`."""
        counts, draws = self._loci.counts, self._positions(posterior)
        cells = np.flatnonzero(counts) if rows is None else self._cells_of(rows)
        parts = np.array_split(cells, 1 + len(cells) * len(draws) // units.BLOCK_CELLS)
        shape = posterior.sizes["chain"], posterior.sizes["draw"], -1
        blocks = (np.log(self._theta[np.ix_(draws, own)]).reshape(shape) for own in parts)
        listed = rows is None and self._listed
        return Pointwise(blocks, np.arange(len(cells)).repeat(counts[cells] if listed else 1))

    def thinned(self, cells: int) -> xr.Dataset:
        """See `Fit.thinned`. Individuals with one genotype cost no more than one."""
        return super().thinned(min(cells, len(self.data)))

    def units(self) -> xr.DataArray:
        """The individuals, with the `row` of the data that counts them."""
        counts = self._loci.counts
        cells = np.flatnonzero(counts)
        coords = (
            {"row": cells.repeat(counts[cells])}
            if self._listed
            else {"row": cells, "count": counts[cells]}
        )
        places = np.arange(len(coords["row"]))
        return xr.DataArray(
            places, {self.unit: places} | {n: (self.unit, v) for n, v in coords.items()}, self.unit
        )

    def scored(self) -> tuple[str, list[bytes]]:
        """See `Fit.scored`."""
        from bayeszoo.inference.comparison import fingerprints

        return "each individual's genotype", fingerprints(self._loci.counts[None])

    def _for_ranking(self, criterion: "ELPDData") -> "ELPDData":
        if not self._listed:
            criterion.grouped = replace(criterion)
        return criterion

    def loo(self) -> "ELPDData":
        """See `Fit.loo`."""
        return self._for_ranking(super().loo())

    def waic(self) -> "ELPDData":
        """See `Fit.waic`."""
        return self._for_ranking(super().waic())

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Draws of each new individual's `genotype` at its locus; without rows, of the `counts`."""
        if rows is None:
            return super().predict(random_seed=random_seed)
        table, rng, loci = self.new_rows(rows), generator(random_seed), self._loci
        units.check_size("The predictions", self.idata["posterior"].to_dataset(), len(table))
        spans = ((loci.firsts[at], loci.sizes[at]) for at in self._loci_of(table))
        cells = np.column_stack(
            [first + pick(rng, self._theta[:, first : first + size]) for first, size in spans]
        )
        drawn = self.data["genotype"].to_numpy(object)[cells]
        return xr.Dataset({"genotype": self._by_draw(drawn, individual=plain_labels(table.index))})

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """So many individuals at each locus."""
        return table.assign(count=rows * ~table["locus"].duplicated())

    @classmethod
    def simulated(
        cls, table: pd.DataFrame, options: Mapping[str, Any], drawn: Mapping[str, np.ndarray]
    ) -> pd.DataFrame:
        """See `Fit.simulated`."""
        return table.assign(count=drawn["counts"])
