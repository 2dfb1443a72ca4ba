"""Rows' conductances by a grid, which under fixed priors is the whole posterior."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bayeszoo.datasets.energy import Air
from bayeszoo.errors import InputError
from bayeszoo.inference.graph import labelled
from bayeszoo.inference.kernels.surface.conductances import Draws, Rows, integrate
from bayeszoo.registry import Method

type Terms = dict[str, np.ndarray]
"""The site's terms, each as a column of draws."""

_BLOCK = 50_000  # draws times rows in one call of the kernel, which Ctrl-C must wait for


def integrated(
    air: Air,
    seen: np.ndarray,
    medians: tuple[np.ndarray, np.ndarray],
    terms: Terms,
    error: float,
    rng: np.random.Generator | None,
) -> Iterator[np.ndarray]:
    """For blocks of rows, by (draw, row): the log density of Ts, H and LE as `seen`.

    Given an `rng`, it is followed by draws of log ga and log gs.
    """
    weather = [getattr(air, name) for name in Rows._fields[:5]]
    rows, count = np.array([*weather, seen[0] - air.temperature, *seen[1:]]), len(medians[0])
    shared = [np.array(terms[name][:, 0], float) for name in Draws._fields[2:]]
    for first in range(0, rows.shape[1], size := max(1, _BLOCK // count)):
        logs = np.ascontiguousarray(np.log([x[:, first : first + size] for x in medians]))
        shape = (*logs.shape[1:], 4)
        chances = np.full(shape, 0.5) if rng is None else rng.random(shape)
        own = Rows(*np.ascontiguousarray(rows[:, first : first + size]))
        yield integrate(own, Draws(*logs, *shared), float(error), chances)


def _suits(model: pm.Model) -> bool:
    return {rv.name for rv in model.free_RVs} == {"e", "f"} and all(
        name not in model.named_vars for name in ("daily", "closure")
    )


def _run(model: pm.Model, *, draws: int, chains: int, random_seed: Any) -> xr.DataTree:
    """Independent draws of each row's conductances, if no term is shared."""
    if not _suits(model):
        raise InputError("Method 'grid' needs terms='fixed', with no tower and no term to sample.")
    data, count = {d.name: d.get_value() for d in model.data_vars}, chains * draws
    air, size = Air(*(data[name] for name in Air._fields)), len(data["ga0"])
    terms = {name: np.full((count, 1), data.get(name, 0.0)) for name in Draws._fields[2:]}
    ga, gs = data["ga0"] * np.exp(data["ca"]), data["gs0"] * np.exp(data["cs"])
    medians = np.broadcast_to(ga, (count, size)), np.broadcast_to(gs, (count, size))
    seen = np.vstack([data["Ts_seen"], np.full((2, size), np.nan)])
    blocks = integrated(air, seen, medians, terms, data["sensor_error"], random_seed)
    logs = np.concatenate([block[1:] for block in blocks], -1)
    latent = air.latent(*np.exp(logs, out=logs)).mean(1).reshape(chains, draws)
    means = {"mean_H": air.available.mean() - latent, "mean_LE": latent}
    return xr.DataTree.from_dict({"posterior": labelled(model, means, ("chain", "draw"))})


GRID = Method(_run, exact=True, draws=500, suits=_suits)
