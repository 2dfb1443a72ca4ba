"""The Gaussian mixtures' method "variational": a quick look, by coordinate ascent."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bayeszoo.errors import FitWarning, notify
from bayeszoo.inference.diagnostics import Searches
from bayeszoo.inference.graph import Point, labelled
from bayeszoo.inference.kernels.partition import LARGE
from bayeszoo.inference.variational_mixture.approximation import Approximation
from bayeszoo.inference.variational_mixture.ascent import counts_of
from bayeszoo.models.mixtures._draws import Draws
from bayeszoo.models.mixtures._fit import QUANTILES, probes
from bayeszoo.models.mixtures._tallied_fit import typical
from bayeszoo.registry import Method


def _typical(q: Approximation) -> np.ndarray:
    return q.rows if q.graph.likelihood.repeats is None else typical(q.rows, q.repeats)


def _quantities(
    q: Approximation, counts: np.ndarray, roles: Point, drawn: xr.Dataset
) -> xr.Dataset:
    """`MixtureFit.quantities` with no pass over the rows for each draw, which would cost the most.

    So the clusters are counted by q's own labels, and the log likelihood is left out.
    """
    shape, mean = (drawn.sizes["chain"], drawn.sizes["draw"]), roles["mean"]
    cov = np.ascontiguousarray(np.broadcast_to(roles["cov"], (*mean.shape, mean.shape[-1])))
    if (log_weights := roles.get("weights")) is None:
        log_weights = np.tile(q.priors.weights.fixed, (len(mean), 1))
    density = np.exp(Draws(log_weights, mean, cov, q.resolution).log_density(probes(_typical(q))))
    least = {"n_clusters": 0.5, "n_large_clusters": LARGE * q.repeats.sum()}
    dims, free = ("chain", "draw"), {rv.name: drawn[rv.name] for rv in q.model.free_RVs}
    return xr.Dataset(
        {
            **{name: (dims, np.full(shape, (counts > rows).sum())) for name, rows in least.items()},
            **{n: own for n, own in free.items() if not {"component", "stick"} & set(own.dims)},
            "density": ((*dims, "quantile"), density.reshape(*shape, -1)),
        },
        {name: drawn[name] for name in dims} | {"quantile": list(QUANTILES)},
    )


def variational(
    model: pm.Model, *, draws: int, chains: int, random_seed: Any
) -> xr.DataTree | None:
    """Independent draws from one approximation, dealt into `chains`; None if it does not settle."""
    q, rng = Approximation(model), np.random.default_rng(random_seed)
    q.check_room(chains * draws)
    state = q.optimise(rng)
    if not state.converged:
        message = "Method 'variational' did not converge, so the posterior is sampled instead."
        notify(message, FitWarning)
        return None
    roles = q.draw(rng, state, chains * draws)
    arrays = {n: x.reshape(chains, draws, *x.shape[1:]) for n, x in q.variables(roles).items()}
    posterior = labelled(model, arrays, ("chain", "draw"))
    quantities = _quantities(q, counts_of(state.updated), roles, posterior)
    posterior.attrs.update(Searches(1, 0)._asdict(), elbo=state.bound)
    return xr.DataTree.from_dict({"posterior": posterior, "quantities": quantities})


METHODS = {"variational": Method(variational, exact=False, draws=400)}
