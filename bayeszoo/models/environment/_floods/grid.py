"""One site's grid, in a fraction of the time that it takes to derive and run the joint density.

The peaks' term is summed in place. The others are the graph's own, but for sigma's floor, which
only NUTS needs.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.basic import Variable
from pytensor.graph.replace import graph_replace

from bayeszoo.distributions.extremes import LEAST_XI, GenExtreme, GenLogistic
from bayeszoo.distributions.floored import AboveFloor
from bayeszoo.inference import grid
from bayeszoo.inference.graph import parents
from bayeszoo.inference.grid import Grid

_CELLS = 2**14  # nodes times peaks, so that they stay in the cache
_BATCH = 2**14


def _of_peaks(flows: np.ndarray, law: list[np.ndarray], logistic: bool) -> np.ndarray:
    """Their log likelihood under each node's mu, sigma and xi, with the peaks in its support."""
    mu, sigma, xi = law
    xi = xi + np.copysign(LEAST_XI, xi) * (abs(xi) < LEAST_XI)
    rate, power, step = xi / sigma, -1 / xi, max(_CELLS // len(flows), 64)
    total = -len(flows) * np.log(sigma)
    for first in range(0, len(mu), step):
        own = slice(first, first + step)
        terms = flows[:, None] - mu[own]
        terms *= rate[own]
        terms += 1
        np.log(terms, out=terms)
        terms *= power[own]
        total[own] += (1 + xi[own]) * terms.sum(0)
        tails = 2 * np.logaddexp(0, terms) if logistic else np.exp(terms, out=terms)
        total[own] -= tails.sum(0)
    return total


def _transform(model: pm.Model, rv: Variable) -> Any:
    return None if isinstance(own := model.rvs_to_transforms[rv], AboveFloor) else own


def _is_plain(model: pm.Model) -> bool:
    """Whether the peaks share a law that `_of_peaks` has, of a few scalars with fixed bounds."""
    peak = model["peak"].owner
    return (
        isinstance(peak.op, (GenExtreme.rv_type, GenLogistic.rv_type))
        and all(own.ndim == 0 for own in peak.op.dist_params(peak))
        and not model.potentials
        and 0 < len(model.free_RVs) <= grid.MOST_UNKNOWNS
        and all(rv.ndim == 0 and rv.dtype == "float64" for rv in model.free_RVs)
        and not any(
            _transform(model, rv) and parents(model, *rv.owner.inputs) for rv in model.free_RVs
        )
    )


def one_site(model: pm.Model) -> Grid:
    """The posterior that `Grid.of` gives."""
    if not _is_plain(model):
        return Grid.of(model)
    vector, peak = pt.vector("unknowns"), model["peak"]
    values, terms = {}, []
    for place, rv in enumerate(model.free_RVs):
        values[rv] = vector[place]
        if transform := _transform(model, rv):
            terms.append(transform.log_jac_det(values[rv], *rv.owner.inputs))
            values[rv] = transform.backward(values[rv], *rv.owner.inputs)
        terms.append(pm.logp(rv, rv, warn_rvs=False))
    for rv in model.observed_RVs:
        if rv is not peak:
            terms.append(pm.logp(rv, model.rvs_to_values[rv], warn_rvs=False).sum())
    wanted = [pt.add(*terms, 0.0), *peak.owner.op.dist_params(peak.owner)]
    others = grid.at_nodes(graph_replace(wanted, values, strict=False), vector)
    free = grid.at_nodes(list(values.values()), vector)
    flows = model.rvs_to_values[peak].get_value()
    logistic = isinstance(peak.owner.op, GenLogistic.rv_type)

    def log_density(points: np.ndarray) -> np.ndarray:
        rest, *law = others(points)
        (mu, sigma, xi), total = law, np.full(len(points), -np.inf)
        with np.errstate(all="ignore"):
            inside = sigma + xi * (np.where(xi < 0, flows.max(), flows.min()) - mu) > 0
            total[inside] = _of_peaks(flows, [own[inside] for own in law], logistic)
            return rest + total

    def values_at(points: np.ndarray) -> dict[Variable, np.ndarray]:
        return dict(zip(values, free(points), strict=True))

    guesses = {"mu": np.median(flows), "log_sigma": np.log(flows.std())}
    start = np.array([0 if _transform(model, rv) else guesses.get(rv.name, 0.0) for rv in values])
    try:
        return Grid.under(model, grid.in_batches(log_density, _BATCH), start, values_at)
    except grid.PlacementError:  # as when a prior far from the peaks presses on the floor
        return Grid.of(model)


def on_grid(model: pm.Model, *, draws: int, chains: int, random_seed: Any) -> xr.DataTree | None:
    """Independent draws from the posterior on a fine grid; for at most three unknowns."""
    return grid.drawn_from(one_site, model, draws, chains, random_seed)


GRID = grid.GRID._replace(run=on_grid)
