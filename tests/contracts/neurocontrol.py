"""A unit of `neurocontrol` is a transition, and the graph has one joint term for them all."""

import numpy as np
import pytest
from scipy import stats

from bayeszoo.inference.graph import named_draws, over_draws


def new_units(fit):
    places = [5, 50, 99]
    return [fit.data.iloc[place - 1 : place + 1] for place in places], places


def graph_law(fit, draw=0):
    """The mean and covariance that the graph gives the outputs, under one draw."""
    node = fit.model["y"].owner
    posterior = fit.idata["posterior"].to_dataset().isel(chain=[0], draw=[draw])
    parts = over_draws(node.op.dist_params(node), named_draws(fit.model, posterior), 1)
    mu, sd, variance, design = (part[0] for part in parts)
    return mu, (design.T * sd**2) @ design + np.diag(variance)


def check_pointwise(fit):
    """Each output's density given the others, under the graph's joint normal."""
    mu, cov = graph_law(fit)
    precision = np.linalg.inv(cov)
    own = np.diag(precision)
    expected = stats.norm.logpdf(precision @ (fit.transitions.outputs - mu) / own, 0, own**-0.5)
    first = fit.idata["posterior"].to_dataset().isel(chain=[0], draw=[0])
    assert next(fit.pointwise(first, None).blocks)[0, 0] == pytest.approx(expected, abs=1e-6)
