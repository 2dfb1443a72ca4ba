"""A unit of `hardy_weinberg` is one individual, and the graph has a term for each locus."""

import numpy as np
import pytensor.tensor as pt
import pytest
from scipy.special import gammaln


def new_units(fit):
    places = [5, 2, 9]
    return [fit.data.iloc[[place]][["locus", "genotype"]] for place in places], places


def simulated_size(data):
    (people,) = set(data.groupby("locus")["count"].sum())
    return people


def check_pointwise(fit):
    """The individuals' terms and the number of their orders make up the graph's."""
    some, counts = fit.idata["posterior"].to_dataset().isel(draw=slice(5)), fit.data["count"]
    blocks, place = fit.pointwise(some, None)
    own = np.concatenate(list(blocks), -1)[..., place].sum(-1)
    orders = gammaln(fit.loci()["n"] + 1).sum() - gammaln(counts + 1).sum()
    graph = fit.model.compile_logp([fit.model["counts"]], mode="FAST_COMPILE")
    theta = fit.model["theta"]
    forward = fit.model.rvs_to_transforms[theta].forward
    value = forward(pt.as_tensor(some["theta"].values[0, 0]), *theta.owner.inputs)
    value = value.eval(mode="FAST_COMPILE")
    assert own[0, 0] + orders == pytest.approx(graph({fit.model.value_vars[0].name: value}))
