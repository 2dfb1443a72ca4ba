"""The method, from a graph to draws."""

import numpy as np
import pymc as pm
import xarray as xr

from bayeszoo.errors import InputError, check_count
from bayeszoo.inference import large
from bayeszoo.inference.diagnostics import Searches
from bayeszoo.inference.graph import labelled
from bayeszoo.models.factors._variational import SEARCHES
from bayeszoo.models.factors._variational.draws import draw
from bayeszoo.models.factors._variational.reading import Read
from bayeszoo.models.factors._variational.search import search
from bayeszoo.registry import Method


def variational(
    model: pm.Model,
    *,
    draws: int,
    chains: int,
    random_seed: np.random.Generator,
    starts: int = 1,
    rounds: int = 10,
    kept: int = 25,
) -> xr.DataTree:
    """Independent draws from a variational approximation; see `family` and `search`.

    Gamma factors with the counts shared out by exp(E log loading) are the usual ones for Poisson
    factorisation. Ours are shares that depend on the row's pattern, the patterns' choice by the
    other rows' loadings, the estimate of the evidence, and the search.

    Parameters
    ----------
    starts
        How many separate searches the chains take turns to draw from.
    rounds
        The most times that a search adds features. It stops once that gains little.
    kept
        The most draws a chain of z, the loadings and the bias.
    """
    for name, count in (("starts", starts), ("rounds", rounds), ("kept", kept)):
        check_count(name, count, 1)
    if starts > chains:
        raise InputError(f"Setting 'starts' is {starts}, but there are only {chains} chains.")
    read, rng = Read.of(model), random_seed
    found = [search(own, read.problem, rounds) for own in rng.spawn(starts)]
    table = read.problem.slots, len(read.problem.cells.view_of)
    every = -(-draws // min(kept, large.most_kept(table[0] * table[1], len(read.seen))))
    logs = np.empty((chains, len(range(0, draws, every)), *table), np.float32)
    drawn = [
        draw(rng, found[c % starts][0], read.seen, draws, every, logs[c]) for c in range(chains)
    ]
    small, some = (
        {role: np.stack([own[role] for own in part]) for role in part[0]}
        for part in zip(*drawn, strict=True)
    )
    some |= {"z": np.packbits(some["z"], -1), "table 0": logs}
    groups = {
        "posterior": labelled(
            model, read.named(small) | {"size": small["size"]}, ("chain", "draw")
        ),
        large.GROUP: large.group_of(model, read.named(some), np.arange(0, draws, every)),
        SEARCHES: xr.Dataset(
            {
                "bound": ("start", [bounds[-1] for _, bounds in found]),
                "steps": ("start", [len(bounds) for _, bounds in found]),
            }
        ),
    }
    unfinished = sum(not q.settled for q, _ in found)
    groups["posterior"].attrs.update(Searches(starts, unfinished)._asdict())
    return xr.DataTree.from_dict(groups)


VARIATIONAL = Method(variational, exact=False, draws=500)
