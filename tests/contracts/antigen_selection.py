"""A unit of `antigen_selection` is a clone, whose own strengths are integrated out."""

import numpy as np
import pymc as pm
import pytest
from scipy.special import logsumexp, softmax

from bayeszoo.inference.graph import named_draws, over_draws


def new_units(fit):
    places = [5, 2, 9]
    return [fit.data.iloc[[place]] for place in places], fit.data.index[places]


def check_pointwise(fit):
    """Against the graph's own likelihood, summed over a fine grid of every clone's z."""
    model, posterior = fit.model, fit.idata["posterior"].to_dataset().isel(chain=[0], draw=[0])
    nodes = np.linspace(-6, 6, 41)
    z = np.stack(np.meshgrid(nodes, nodes), -1).reshape(-1, 1, 2)
    draws = {
        rv: np.broadcast_to(value, (len(z), *value.shape[1:]))
        for rv, value in named_draws(model, posterior).items()
        if rv in model.free_RVs
    }
    draws[model["z"]] = np.broadcast_to(z, (len(z), len(fit.data), 2))
    (terms,) = over_draws([pm.logp(model["y"], model["counts"])], draws, len(z))
    (own,) = fit.pointwise(posterior, None).blocks
    weights = softmax(-(z**2).sum(-1) / 2)
    assert own[0, 0] == pytest.approx(logsumexp(terms, 0, weights), abs=1e-4)
