"""The graph of `poisson_order_k` has one term for all the counts, since they share k."""

import numpy as np
import pymc as pm
import pytest

from bayeszoo.inference.batches import PoissonOrderK
from bayeszoo.inference.graph import INTERPRETED, named_draws, over_draws


def check_pointwise(fit):
    """Against the graph's means and amounts, under each draw's own k."""
    model, some = fit.model, fit.idata["posterior"].to_dataset().isel(draw=slice(5))
    draws = {rv: x for rv, x in named_draws(model, some).items() if rv in model.free_RVs}
    node, paid = model["count"].owner, pm.logp(model["paid"], model["amounts"])
    means, amounts = over_draws([node.op.dist_params(node)[0], paid], draws, 20)
    k = fit.quantities()["k"].values[:, :5].reshape(20, 1)
    counts = fit.data["count"].to_numpy()
    terms = pm.logp(PoissonOrderK.dist(k, np.array(means)), counts).eval(mode=INTERPRETED)
    terms[:, counts > 0] += amounts
    blocks, place = fit.pointwise(some, None)
    assert np.concatenate(list(blocks), -1)[..., place].reshape(20, -1) == pytest.approx(terms)
