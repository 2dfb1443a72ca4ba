"""Independent draws, where the graph's one unknown has a Dirichlet posterior."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bayeszoo.distributions import Profiles
from bayeszoo.errors import InputError
from bayeszoo.inference.graph import labelled, over_draws, point_function
from bayeszoo.inference.steps import forms
from bayeszoo.registry import Method

_NUMBERS, _FEWEST = 20_000_000, 250  # in all the draws; and draws a chain, however many loci


def _suits(model: pm.Model) -> bool:
    (rv, *others), named = model.free_RVs or [None], model.named_vars
    alone = not (rv is None or others or model.potentials)
    return alone and rv.name in ("theta", "p") and forms.follows(rv, Profiles) and "f" not in named


def _draw(model: pm.Model, *, draws: int, chains: int, random_seed: Any) -> xr.DataTree:
    if not _suits(model):
        raise InputError(
            "Method 'direct' needs the variant 'saturated' or 'equilibrium', with a fixed 'shape'."
        )
    (rv,), rng = model.free_RVs, np.random.default_rng(random_seed)
    terms = point_function(
        model, dict(zip(("shapes", "sizes"), forms.parameters(rv), strict=True))
    )({})
    counts, sizes = model["observed"].get_value(), terms["sizes"]
    if rv.name == "p":
        counts = np.bincount(model["copies"].get_value().ravel(), counts.repeat(2))
    draws = min(draws, max(_FEWEST, _NUMBERS // (chains * len(counts))))
    values = rng.standard_gamma(terms["shapes"] + counts, (chains * draws, len(counts)))
    for own in np.array_split(values, 1 + values.size // 2_000_000):
        own /= np.add.reduceat(own, sizes.cumsum() - sizes, 1).repeat(sizes, 1)
    derived = (
        over_draws(model.deterministics, {rv: values}, len(values), 100)
        if model.deterministics
        else []
    )
    named = zip([rv, *model.deterministics], [values, *derived], strict=True)
    posterior = labelled(
        model, {v.name: x.reshape(chains, draws, -1) for v, x in named}, ("chain", "draw")
    )
    return xr.DataTree.from_dict({"posterior": posterior})


DIRECT = Method(_draw, exact=True, suits=_suits)
