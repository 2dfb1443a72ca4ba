"""Linkage disequilibrium in a region as a network: its blocks, and the markers that tag it."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm

from bayeszoo import datasets
from bayeszoo.datasets.vcf import read_vcf
from bayeszoo.distributions.dag import FORBIDDEN, FREE, REQUIRED
from bayeszoo.errors import InputError, check_count, check_positive
from bayeszoo.inference.steps.networks.families import MOST_FAMILIES, count_families
from bayeszoo.models.genetics._dosages import squared_correlations
from bayeszoo.models.genetics._linkage.people_fit import result
from bayeszoo.models.genetics._linkage.resolve import resolve
from bayeszoo.models.networks._experiments import Experiments
from bayeszoo.models.networks._graph import network_coords, observe
from bayeszoo.models.networks._graph import structure as dag_prior
from bayeszoo.registry import register

_DISTANT = 0.5  # a squared correlation above which any two markers are candidates
_UNLINKED = 10  # lengths, which is how far apart two chromosomes count


def _rules(data: pd.DataFrame, structure: str, window: int) -> np.ndarray:
    ahead = np.arange(data.shape[1]) - np.c_[: data.shape[1]]
    if structure in ("chain", "independent"):
        return np.where((ahead == 1) & (structure == "chain"), REQUIRED, FORBIDDEN).astype(np.int8)
    near = (abs(ahead) <= window) | (squared_correlations(data.astype(float).to_numpy()) > _DISTANT)
    return np.where(
        near & (ahead > 0 if structure == "ordered" else ahead != 0), FREE, FORBIDDEN
    ).astype(np.int8)


def _distances(markers: pd.Index, positions: Any, length: float) -> Any:
    """In lengths."""
    if positions is None:
        return 0.0
    chromosome, at = map(np.array, zip(*(positions[name] for name in markers), strict=True))
    return np.where(chromosome[:, None] == chromosome, abs(at[:, None] - at) / length, _UNLINKED)


@register(
    result=result,
    resolve=resolve,
    example=lambda: (datasets.load("haplotypes"), {}),
    document=read_vcf,
)
def linkage_network(
    data: pd.DataFrame,
    *,
    columns: str | Sequence[str] | None = None,
    positions: str | Mapping[str, Any] | pd.DataFrame | None = None,
    phased: bool | None = None,
    subject: str | None = None,
    kappa: float = 2.0,
    length: float = 100_000.0,
    structure: Literal["learnt", "ordered", "chain", "independent"] = "learnt",
    max_parents: int = 3,
    window: int = 20,
    ess: float = 1.0,
    rarest: float = 0.01,
    alleles: Mapping[str, Sequence[str]] | None = None,
    merged: Mapping[str, str] | None = None,
) -> pm.Model:
    """A Bayesian network over the markers, whose arcs cost more with distance.

    The source learns one network; sampling it, and this prior, are ours. Equivalent graphs tie::

        P(dag) ~ [no cycle] prod(exp(-kappa - |position[i] - position[j]| / length)),  over its arcs
        y[i, j] ~ Categorical(table[j, y[i, parents of j]]),  under the BDeu prior

    Parameters
    ----------
    columns
        The markers, in order if there is no map; by default all. Cells may be missing.
    positions
        The map: a table or file of markers with a `position` and perhaps a `chromosome`, or a dict.
    phased
        Whether there are haplotypes: rows of single alleles, or calls such as "A|G". By default
        the cells decide. Unphased genotypes have three states; no phase is ever invented.
    subject
        The column that says whose each haplotype is.
    kappa
        The cost of an arc. A higher one gives smaller blocks.
    length
        The distance that costs as much as one unit of `kappa`.
    structure
        "ordered" makes arcs follow the map. "chain" and "independent" are fixed baselines.
    max_parents
        Of one marker.
    window
        Parents are among so many markers on either side, or have a squared correlation over 0.5.
    ess
        The equivalent sample size of each table's prior.
    rarest
        Markers with a lower minor allele frequency are left out.
    alleles
        Set by the fit: each marker's two alleles, of which the second is counted.
    merged
        Set by the fit: for each marker that repeats another, that other.
    """
    check_count("max_parents", max_parents, 1, 6)
    check_count("window", window, 1)
    check_positive("length", length)
    if isinstance(kappa, bool) or not (
        isinstance(kappa, int | float | np.number) and np.isfinite(kappa)
    ):
        raise InputError(f"Option 'kappa' must be a number, not {kappa!r}.")
    rules, patterns = _rules(data, structure, window), Experiments.of(data, {})
    most = min(max_parents, (rules != FORBIDDEN).sum(0).max())
    if (families := count_families(rules, most)) > MOST_FAMILIES:
        raise InputError(
            f"These {data.shape[1]} markers allow {families:,} families, and the limit is "
            f"{MOST_FAMILIES:,}; lower 'window' or 'max_parents', or fit the region in parts."
        )
    with pm.Model(coords=network_coords(patterns)) as model:
        cost = kappa + _distances(data.columns, positions, length)
        observe(patterns, dag_prior(np.zeros(most + 1), rules, -cost), ess)
    return model
