"""Small differential equations, and fits of them whose draws are given."""

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.inference.fitting import as_fit
from bayeszoo.inference.graph import labelled
from bayeszoo.inference.recipe import Recipe
from bayeszoo.models.dynamics._ode.problem import Problem

DECAY = {"rhs": {"y": "-k*y"}, "parameters": {"k": 0.5}, "initial": {"y": 1}, "start": 0}
CHAIN = {
    "rhs": {"A": "-k1*A", "B": "k1*A - k2*B"},
    "parameters": {"k1": 0.5, "k2": 0.2},
    "initial": {"A": 1, "B": 0},
    "start": 0,
}
ROBERTSON = {
    "rhs": {"x": "-a*x + c*y*z", "y": "a*x - c*y*z - b*y^2", "z": "b*y^2"},
    "parameters": {"a": 0.04, "b": 3e7, "c": 1e4},
    "initial": {"x": 1, "y": 0, "z": 0},
    "start": 0,
}


def table(times, **columns):
    return pd.DataFrame({"time": np.asarray(times, float)} | columns)


def problem_of(data, **options):
    recipe = Recipe.of("ode_calibration", data, None, options)
    return Problem(recipe.data, recipe.options)


def with_draws(data, options, **draws):
    """A fit whose one chain is these (draw, ...) arrays."""
    recipe = Recipe.of("ode_calibration", data, None, options)
    model, arrays = recipe.build(), {name: np.array(x, float)[None] for name, x in draws.items()}
    tree = xr.DataTree.from_dict({"posterior": labelled(model, arrays, ("chain", "draw"))})
    return as_fit(recipe, model, tree, {"method": "auto", "seed": 0})
