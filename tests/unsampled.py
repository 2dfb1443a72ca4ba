"""A fit whose draws are given, for checks that would otherwise compile a gradient each."""

import numpy as np

from bayeszoo.inference.fitting import as_fit
from bayeszoo.inference.graph import labelled, point_function
from bayeszoo.inference.recipe import Recipe
from bayeszoo.inference.sampling import with_data
from bayeszoo.inference.starts import initial_point, jittered


def fit_at(name, data, values=None, *, priors=None, draws=4, **options):
    """Every draw has these `values`; the other variables are somewhere in their priors."""
    recipe = Recipe.of(name, data, priors, options)
    model, rng = recipe.build(), np.random.default_rng(1)
    start = initial_point(model, {n: np.asarray(v, float) for n, v in (values or {}).items()})
    given = {model.rvs_to_values[model[n]].name for n in values or {}}
    moved = jittered(start, rng, False)
    point = {n: x if n in given else (3 * x + moved[n]) / 4 for n, x in start.items()}
    variables = {v.name: v for v in (*model.free_RVs, *model.deterministics)}
    drawn = point_function(model, variables)(point)
    posterior = {n: np.broadcast_to(x, (1, draws, *x.shape)).copy() for n, x in drawn.items()}
    tree = with_data(model, {"posterior": labelled(model, posterior, ("chain", "draw"))})
    run = {"method": "auto", "draws": None, "tune": None, "chains": 4, "seed": 1}
    return as_fit(recipe, model, tree, run)
