"""A unit of `rain_retrieval` is a pixel. The graph holds its rain and its channels apart."""

import numpy as np
import pymc as pm
import pytest

from bayeszoo.inference.graph import named_draws, over_draws


def check_pointwise(fit):
    model, some = fit.model, fit.idata["posterior"].to_dataset().isel(chain=[0], draw=slice(3))
    draws = {rv: x for rv, x in named_draws(model, some).items() if rv in model.free_RVs}
    pixels = fit.units()["pixel"].values
    terms = np.zeros((3, len(pixels)))
    for rv in model.observed_RVs:
        own = np.isin(pixels, model.coords[model.named_vars_to_dims[rv.name][0]])
        terms[:, own] += over_draws([pm.logp(rv, model.rvs_to_values[rv])], draws, 3)[0]
    (own,) = fit.pointwise(some, None).blocks
    assert own[0] == pytest.approx(terms, rel=1e-7, abs=1e-6)
