"""The graph has one term for equal bounded years, and LOO refits for the largest flood."""

import numpy as np
import pymc as pm
import pytest

import bayeszoo as bz
from bayeszoo.inference.graph import named_draws, over_draws

sampled_loo = bz.Fit.loo


def check_pointwise(fit, constant=0):
    model, some = fit.model, fit.idata["posterior"].to_dataset().isel(draw=slice(5))
    own = np.concatenate(list(fit.pointwise(some, None).blocks), -1).sum(-1).ravel()
    draws = {rv: x for rv, x in named_draws(model, some).items() if rv in model.free_RVs}
    terms = [pm.logp(rv, model.rvs_to_values[rv]).sum() for rv in model.observed_RVs]
    graph = sum(over_draws(terms, draws, len(own)))
    assert np.ptp(graph) > 0.5
    assert own - graph == pytest.approx(constant, abs=1e-6)
