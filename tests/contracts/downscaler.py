"""A unit of `downscaler` is a site, whose readings are scored given those of the others."""

import numpy as np
import pymc as pm
import pytest

from bayeszoo.inference import units
from bayeszoo.inference.graph import named_draws, over_draws


def new_units(fit):
    sites = fit.sites[[5, 2, 9]]
    return [fit.data[fit.data["site"] == site] for site in sites], sites


def check_pointwise(fit):
    """The graph's density of all the readings, less its density of those of the other sites."""
    some, model = fit.idata["posterior"].to_dataset().isel(chain=[0], draw=slice(3)), fit.model
    (own,) = next(fit.pointwise(some, None).blocks)
    site = fit.data["site"].loc[list(model.coords["reading"])].to_numpy()

    def density(kept):
        inputs = {data.name: data.get_value()[kept] for data in units.unit_data(model)}
        part = units.with_units(model, inputs, range(kept.sum()))
        return over_draws([pm.logp(part["y"], part["values"])], named_draws(part, some), 3)[0]

    whole = density(np.ones(len(site), bool))
    for i, name in enumerate(fit.sites):
        assert own[:, i] == pytest.approx(whole - density(site != name), rel=1e-9)
