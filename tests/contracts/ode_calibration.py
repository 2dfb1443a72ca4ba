"""A unit of `ode_calibration` is a time point, with all its readings."""

import pytest

import bayeszoo as bz


def new_units(fit):
    return [fit.data.iloc[[place]] for place in (5, 2, 9)], [1905, 1902, 1909]


def check_pointwise(fit):
    """The graph has a term for each reading, and its solver's steps also suit the slopes."""
    some = fit.idata["posterior"].to_dataset().isel(draw=slice(5))
    (own,), (graph,) = fit.pointwise(some, None).blocks, bz.Fit.pointwise(fit, some, None).blocks
    assert own == pytest.approx(graph.reshape(*own.shape, 2).sum(-1), abs=1e-5)
