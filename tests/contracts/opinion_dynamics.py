"""A unit of `opinion_dynamics` is a listener, whose own two terms are integrated out."""

import numpy as np
import pymc as pm
import pytest
from scipy.special import logsumexp, softmax

from bayeszoo.inference.graph import named_draws, over_draws


def new_units(fit):
    labels = [2, 5, 9]
    return [fit.data[fit.data["listener"] == label] for label in labels], labels


def check_pointwise(fit, side=45):
    """Against the graph's own likelihood, summed over a fine grid of every listener's terms."""
    model, posterior = fit.model, fit.idata["posterior"].to_dataset().isel(chain=[0], draw=[0])
    effects, who = [rv for rv in model.free_RVs if rv.ndim], model["who"].get_value()
    axes = np.meshgrid(*[np.linspace(-5, 5, side)] * len(effects))
    z = np.reshape(axes, (len(effects), -1, 1))
    draws = {
        rv: np.repeat(value, z.shape[1], 0)
        for rv, value in named_draws(model, posterior).items()
        if rv in model.free_RVs
    }
    draws |= {rv: np.tile(own, who.max() + 1) for rv, own in zip(effects, z, strict=True)}
    (terms,) = over_draws([pm.logp(model["after"], model["answers"])], draws, z.shape[1], 1000)
    by_listener = np.add.reduceat(terms, np.unique(who, return_index=True)[1], 1)
    exact = logsumexp(by_listener, 0, softmax(-(z**2).sum(0) / 2))
    (own,) = fit.pointwise(posterior, None).blocks
    assert own[0, 0] == pytest.approx(exact, abs=0.01)
