"""How genotypes, exposures and covariates become columns."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import as_list, complete_numbers
from bayeszoo.distributions.interactions import Terms
from bayeszoo.models.genetics._dosages import new_dosages
from bayeszoo.models.regression._outcome import known_codes

FEWEST = 5
"""People in each genotype class, for a SNP to have a dominance column."""


def gene_codes(shares: np.ndarray, coding: str) -> np.ndarray:
    """(genotype, additive or dominance), given the genotypes' `shares`."""
    copies, (p0, p1, p2) = np.arange(3.0), shares
    if coding == "functional":
        return np.c_[copies, [0, 1, 0]]
    centred = copies - shares @ copies
    dominance = np.array([-2 * p1 * p2, 4 * p0 * p2, -2 * p0 * p1])
    return np.c_[centred, dominance / max(shares @ centred**2, 1e-12)]


class Coder(NamedTuple):
    """One column of the table, as columns of the design: `(raw - centre) / scale`."""

    name: Any
    labels: list[str]
    centre: np.ndarray
    scale: float = 1.0
    levels: list[Any] | None = None  # of a categorical one
    codes: np.ndarray | None = None  # of a SNP: by genotype, and last for a missing one

    @classmethod
    def of_gene(cls, cells: pd.Series, coding: str, dominance: bool) -> "Coder":
        """A missing genotype gets the mean code."""
        counts = np.bincount(cells.dropna().round().astype(int), minlength=3)
        shares = counts / max(int(counts.sum()), 1)
        codes = gene_codes(shares, coding)[:, : 1 + (dominance and counts.min() >= FEWEST)]
        labels = [f"{cells.name}", f"{cells.name} dominance"][: codes.shape[1]]
        return cls(cells.name, labels, np.zeros(1), codes=np.vstack([codes, shares @ codes]))

    @classmethod
    def of(cls, cells: pd.Series) -> "Coder":
        """Centred; numbers are divided by twice their sd or, with two values, by the gap."""
        if cells.dtype == "category":
            levels = cells.cat.categories.tolist()
            shares = np.bincount(cells.cat.codes, minlength=len(levels))[1:] / len(cells)
            return cls(cells.name, [f"{cells.name}={x}" for x in levels[1:]], shares, levels=levels)
        scale = 2 * cells.std(ddof=0) if cells.nunique() > 2 else np.ptp(cells.to_numpy())
        return cls(cells.name, [str(cells.name)], np.array([cells.mean()]), float(scale) or 1.0)

    def __call__(self, table: pd.DataFrame) -> np.ndarray:
        """(row, label). A SNP's cells must be dosages."""
        if self.codes is not None:
            copies = table[self.name].to_numpy(float)
            between = [np.interp(copies, range(3), own[:3]) for own in self.codes.T]
            return np.where(np.isnan(copies)[:, None], self.codes[3], np.column_stack(between))
        if self.levels:
            raw = known_codes(table, self.name, self.levels)[:, None] == np.arange(
                1, len(self.levels)
            )
            return raw - self.centre
        return (complete_numbers(table, self.name)[:, None] - self.centre) / self.scale


class Design:
    """The coders of resolved data. The factors are the SNPs and then the exposures."""

    def __init__(self, data: pd.DataFrame, options: Mapping[str, Any]) -> None:
        self.options, snps = options, as_list(options["columns"])
        self.factors = [
            Coder.of_gene(data[n], options["coding"], options["dominance"]) for n in snps
        ]
        self.factors += [Coder.of(data[name]) for name in as_list(options["exposures"])]
        self.covariates = [Coder.of(data[name]) for name in as_list(options["covariates"])]
        widths, self.genes = [len(coder.labels) for coder in self.factors], len(snps)
        self.terms = Terms.of(np.repeat(range(len(widths)), widths), self.genes)

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        """The graph's coordinates."""
        names = [str(coder.name) for coder in self.factors]
        effects = [label for coder in self.factors for label in coder.labels]
        pairs = [f"{names[a]} x {names[b]}" for a, b in self.terms.pairs]
        among_genes = self.genes * (self.genes - 1) // 2
        return {
            "factor": names,
            "gene_pair": pairs[:among_genes],
            "exposure_pair": pairs[among_genes:],
            "covariate": [label for coder in self.covariates for label in coder.labels],
            "effect": effects,
            "interaction": [f"{effects[a]} x {effects[b]}" for a, b, _ in self.terms.products],
        }

    def matrices(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The covariates' columns and the factors', for rows whose SNPs are dosages."""
        empty = np.zeros((len(table), 0))
        covariates, x = (
            np.hstack([empty, *(c(table) for c in own)]) for own in (self.covariates, self.factors)
        )
        return covariates, x

    def with_dosages(self, table: pd.DataFrame) -> pd.DataFrame:
        """New rows, whose genotypes may be in any form."""
        dosages = new_dosages(
            table, self.options["alleles"], fractional=not self.options["dominance"]
        )
        return pd.concat([table.drop(columns=dosages.columns, errors="ignore"), dosages], axis=1)
