"""Whether antibodies' mutations show selection by antigen, by region and group."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayeszoo import datasets
from bayeszoo.datasets import labels
from bayeszoo.distributions import Sticks, stick_weights
from bayeszoo.errors import check_count
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.grid import GRID
from bayeszoo.models.genetics._selection.fit import SelectionFit
from bayeszoo.models.genetics._selection.mutations import COUNTS, SHARES
from bayeszoo.models.genetics._selection.resolve import groups_of, resolve
from bayeszoo.registry import register

_REPLACEMENTS = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0]])  # by region, the class that it favours


def _chances(strength: Tensor, shares: Tensor) -> Tensor:
    odds = shares * pt.exp(strength @ _REPLACEMENTS)
    return odds / odds.sum(-1, keepdims=True)


@register(
    result=SelectionFit,
    resolve=resolve,
    example=lambda: (datasets.load("antibodies"), {"group": "isotype"}),
    methods={"grid": GRID},
)
def antigen_selection(
    data: pd.DataFrame,
    *,
    group: str | None = None,
    donor: str | None = None,
    germline: str = "germline_alignment",
    targeting: str | Mapping[str, Any] | pd.DataFrame = "motifs",
    cdr: Sequence[int] | None = None,
    clones: Literal["normal", "dp"] = "normal",
    truncation: int = 10,
) -> pm.Model:
    """Each clone's replacement mutations are favoured or purged, in the CDRs and the framework.

    Its source is a laboratory study with no model. This one is ours, a hierarchical form of the
    field's standard test::

        strength[i, r] = mu[group[i], r] + tau[r] z[i, r]
        mu ~ Normal(0, 1.5),  tau ~ HalfNormal(0.5),  z ~ Normal(0, 1)
        counts[i] ~ Multinomial(n[i], expected[i] * exp(strength[i, CDR], 0, strength[i, FWR], 0))

    The data are an AIRR table, or the counts cdr_r, cdr_s, fwr_r and fwr_s with their shares
    expected_cdr_r and so on.

    Parameters
    ----------
    group
        A column such as the isotype or the diagnosis. Non-productive clones are a group apart.
    donor
        A column of donors, each of whom shifts the strengths.
    germline
        The column of germlines, aligned to `sequence_alignment`.
    targeting
        Where mutations fall by chance: "motifs" learns hot spots from the silent changes;
        "uniform"; or a table or file with each `fivemer`'s `mutability`.
    cdr
        Each CDR's first and last codon, for sequences without IMGT gaps.
    clones
        How clones differ: normally, or by a Dirichlet process of strengths that groups shift.
    truncation
        The components of that process.
    """
    check_count("truncation", truncation, 2, 100)
    member, groups = groups_of(data, group).factorize(sort=True)
    donors = [] if donor is None else labels.levels(data, donor)
    coords = {"clone": plain_labels(data.index), "class": COUNTS, "region": ["CDR", "FWR"]}
    coords |= {"group": plain_labels(groups), "donor": plain_labels(donors)}
    with pm.Model(
        coords=coords | {"component": range(truncation), "stick": range(truncation - 1)}
    ) as model:
        counts = pm.Data("counts", data[COUNTS].to_numpy(), dims=("clone", "class"))
        shares = pm.Data("shares", data[SHARES].to_numpy(), dims=("clone", "class"))
        total = pm.Data("total", data[COUNTS].sum(axis=1).to_numpy(), dims="clone")
        strength = pm.Normal("mu", 0, 1.5, dims=("group", "region"))[
            pm.Data("member", member, dims="clone")
        ]
        if len(donors) > 1:
            shifts = pm.HalfNormal("donor_sd", 0.5, dims="region") * pm.Normal(
                "donor_z", dims=("donor", "region")
            )
            strength += shifts[pm.Data("donor_of", labels.codes(data, donor, donors), dims="clone")]
        if clones == "dp":
            weights = pm.Deterministic(
                "weights",
                stick_weights(Sticks("sticks", pm.Gamma("alpha", 2, 2), dims="stick")),
                dims="component",
            )
            atoms = pm.Normal("atoms", dims=("component", "region"))
            offsets = pm.Deterministic(
                "offsets", atoms - weights @ atoms, dims=("component", "region")
            )
            laws = pm.Multinomial.dist(
                total[:, None], _chances(strength[:, None] + offsets, shares[:, None])
            )
            pm.Mixture("y", weights, laws, observed=counts, dims=("clone", "class"))
            return model
        if len(data) > 1:
            strength += pm.HalfNormal("tau", 0.5, dims="region") * pm.Normal(
                "z", dims=("clone", "region")
            )
        pm.Multinomial(
            "y", total, _chances(strength, shares), observed=counts, dims=("clone", "class")
        )
    return model
