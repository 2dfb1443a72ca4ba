"""A unit of `heat_flux` is a dry daytime row, whose own two conductances are integrated out."""

import numpy as np
import pymc as pm
import pytest
from scipy.special import logsumexp, softmax

from bayeszoo.inference.graph import named_draws, over_draws


def new_units(fit):
    places = [25, 22, 120]
    return [fit.data.iloc[[place]] for place in places], places


def check_pointwise(fit, side=161):
    """Against the graph's own likelihood, summed over a fine grid of every row's e and f."""
    model, posterior = fit.model, fit.idata["posterior"].to_dataset().isel(chain=[0], draw=[0])
    nodes, rows = np.linspace(-6, 6, side), fit.units()["row"].values
    e, f = (
        np.broadcast_to(z.reshape(-1, 1), (side**2, len(rows))) for z in np.meshgrid(nodes, nodes)
    )
    draws = {
        rv: np.broadcast_to(value, (side**2, *value.shape[1:]))
        for rv, value in named_draws(model, posterior).items()
        if rv in model.free_RVs
    }
    draws |= {model["e"]: e, model["f"]: f}
    terms = np.zeros(e.shape)
    for rv in model.observed_RVs:
        seen = np.isin(rows, model.coords[model.named_vars_to_dims[rv.name][0]])
        terms[:, seen] += over_draws([pm.logp(rv, model.rvs_to_values[rv])], draws, side**2)[0]
    (own,) = fit.pointwise(posterior, None).blocks
    assert own[0, 0] == pytest.approx(logsumexp(terms, 0, softmax(-(e**2 + f**2) / 2, 0)), abs=1e-4)
