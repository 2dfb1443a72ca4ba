"""A unit of `dynamic_copula` is a day, given the earlier ones. The graph's density is joint."""

import pandas as pd
import pymc as pm
import pytest

from bayeszoo.inference.graph import named_draws, over_draws


def new_units(fit):
    rows = fit.data.iloc[[50, 20, 90]]
    return [rows.iloc[[i]] for i in range(3)], pd.DatetimeIndex(rows["date"])


def check_pointwise(fit):
    model, some = fit.model, fit.idata["posterior"].to_dataset().isel(draw=slice(5))
    (own,) = fit.pointwise(some, None).blocks
    draws = {rv: x for rv, x in named_draws(model, some).items() if rv in model.free_RVs}
    (graph,) = over_draws([pm.logp(model["r"], model["returns"])], draws, own[..., 0].size)
    assert own.sum(-1).ravel() == pytest.approx(graph, rel=1e-9)
