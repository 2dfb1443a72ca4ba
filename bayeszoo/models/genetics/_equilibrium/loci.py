"""The loci of a resolved table, and what genotype probabilities say of equilibrium."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

_BLOCK = 4_000_000  # draws times genotypes


class Loci(NamedTuple):
    """Genotypes lie end to end, each locus's in the order of `np.tril_indices`."""

    labels: pd.Index
    sizes: np.ndarray  # genotypes
    alleles: np.ndarray  # how many
    counts: np.ndarray

    @classmethod
    def of(cls, data: pd.DataFrame) -> Self:
        """From the long table."""
        place, labels = data["locus"].factorize()
        sizes = np.bincount(place)
        return cls(
            labels.rename("locus"), sizes, np.sqrt(2 * sizes).astype(int), data["count"].to_numpy()
        )

    @property
    def firsts(self) -> np.ndarray:
        """Each locus's first genotype."""
        return self.sizes.cumsum() - self.sizes

    @property
    def totals(self) -> np.ndarray:
        """Each locus's people."""
        return np.add.reduceat(self.counts, self.firsts)

    def copies(self) -> np.ndarray:
        """(genotype, 2): its alleles, among those of all the loci end to end."""
        own = {k: np.transpose(np.tril_indices(k)) for k in set(self.alleles)}
        firsts = np.repeat(self.alleles.cumsum() - self.alleles, self.sizes)
        return np.concatenate([own[k] for k in self.alleles]) + firsts[:, None]

    def blocks(self, draws: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Loci with one number of alleles, a few at a time; and their (locus, genotype) cells."""
        for size in np.unique(self.sizes):
            own = np.flatnonzero(self.sizes == size)
            for loci in np.array_split(own, min(len(own), 1 + len(own) * size * draws // _BLOCK)):
                yield loci, self.firsts[loci, None] + np.arange(size)


def layout(genotypes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each genotype's two alleles, and by (genotype, allele) its copies."""
    high, low = np.tril_indices(alleles := int((2 * genotypes) ** 0.5))
    return high, low, np.eye(alleles)[high] + np.eye(alleles)[low]


def expected(counts: np.ndarray) -> np.ndarray:
    """The genotypes' probabilities in equilibrium, at the allele frequencies of the last axis."""
    high, low, copies = layout(counts.shape[-1])
    p = counts @ copies / (2 * counts.sum(-1, keepdims=True))
    return p[..., high] * p[..., low] * (1 + (high != low))


def lambdas(theta: np.ndarray, pooled: bool = True) -> np.ndarray:
    """For each pair of alleles, or with their terms `pooled`."""
    high, low, _ = layout(theta.shape[-1])
    roots, mixed = np.sqrt(theta[..., high == low]), high != low
    pure, half = roots[..., high[mixed]] * roots[..., low[mixed]], theta[..., mixed] / 2
    pure, half = (part.sum(-1) if pooled else part for part in (pure, half))
    return (pure - half) / (pure + half)


def departures(theta: np.ndarray) -> dict[str, np.ndarray]:
    """The first allele's frequency, lambda, f and, for two alleles, D."""
    high, low, copies = layout(theta.shape[-1])
    p = theta @ copies / 2
    f = 1 - theta @ (high != low) / (1 - (p**2).sum(-1))
    excess = theta[..., 0] - p[..., 0] ** 2 + (0 if len(high) == 3 else np.nan)
    return {"frequency": p[..., 0], "lambda": lambdas(theta), "f": f, "D": excess}
