"""How far each locus is from Hardy-Weinberg equilibrium, and whether equilibrium is tenable."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayeszoo import datasets
from bayeszoo.datasets.vcf import read_vcf
from bayeszoo.distributions import Profiles, Tallies
from bayeszoo.distributions.profiles import by_item
from bayeszoo.inference.graph import plain_labels
from bayeszoo.models.genetics._equilibrium.counts import resolve
from bayeszoo.models.genetics._equilibrium.direct import DIRECT
from bayeszoo.models.genetics._equilibrium.fit import EquilibriumFit
from bayeszoo.models.genetics._equilibrium.loci import Loci
from bayeszoo.registry import register


def _from_alleles(loci: Loci, shape: Tensor, inbred: bool) -> Tensor:
    """The genotypes' probabilities, when alleles pair at random or are identical with chance f."""
    p = Profiles("p", shape, loci.alleles, dims="allele")
    copies = pm.Data("copies", loci.copies(), dims=("genotype", "copy"))
    first, second = copies[:, 0], copies[:, 1]
    pure, f = pt.eq(first, second), 0.0
    if inbred:
        rarest = by_item(p, pt.as_tensor(loci.alleles), 1.0).min(0)
        lowest = -rarest / (1 - rarest)
        f = pm.Deterministic(
            "f", lowest + (1 - lowest) * pm.Uniform("share", dims="locus"), dims="locus"
        )
        f = f[np.repeat(np.arange(len(loci.sizes)), loci.sizes)]
    theta = (1 - f) * (2 - pure) * p[first] * p[second] + f * pure * p[first]
    return pm.Deterministic("theta", theta, dims="genotype")


@register(
    result=EquilibriumFit,
    resolve=resolve,
    example=lambda: (datasets.load("loci"), {}),
    methods={"direct": DIRECT},
    document=read_vcf,
)
def hardy_weinberg(
    data: pd.DataFrame,
    *,
    columns: str | Sequence[str] | None = None,
    locus: str | Sequence[str] | None = None,
    group: str | None = None,
    variant: Literal["saturated", "equilibrium", "inbreeding"] = "saturated",
) -> pm.Model:
    """Genotype counts at each locus, with a bounded coefficient of departure from equilibrium.

    The source prints no formula for its coefficient; this one has the properties that it states::

        theta ~ Dirichlet(shape = 1),  counts ~ Multinomial(n, theta)
        lambda = (G - theta[AB] / 2) / (G + theta[AB] / 2),  G = sqrt(theta[AA] theta[BB])

    The data are counts in columns such as AA, AB and BB, with a row a locus; a triangular table
    of one locus; or people's genotypes.

    Parameters
    ----------
    columns
        The counts' columns, or the markers; by default all that are named or written as such.
    locus
        For counts, the columns that label the rows.
    group
        A column of populations, each of which is judged apart.
    variant
        "saturated" leaves the genotypes free. In "equilibrium" they follow from the alleles'
        frequencies, and in "inbreeding" from those and one uniform coefficient f.
    """
    loci = Loci.of(data)
    coords = {
        "locus": plain_labels(loci.labels),
        "genotype": range(len(data)),
        "allele": range(loci.alleles.sum()),
    }
    with pm.Model(coords=coords) as model:
        shape = pm.Data("shape", 1.0)
        if variant == "saturated":
            theta = Profiles("theta", shape, loci.sizes, dims="genotype")
        else:
            theta = _from_alleles(loci, shape, variant == "inbreeding")
        counts = pm.Data("observed", loci.counts, dims="genotype")
        people = pm.Data("people", loci.totals, dims="locus")
        Tallies(
            "counts", theta, loci.sizes, people, observed=counts, shape=len(data), dims="genotype"
        )
    return model
