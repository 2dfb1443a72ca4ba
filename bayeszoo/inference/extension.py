"""`Fit.extend`: the same chains, longer."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayeszoo.errors import InputError, check_count
from bayeszoo.inference import large
from bayeszoo.inference.ends import ENDS, as_group, as_points
from bayeszoo.inference.fitting import as_fit, judged, sampler_for
from bayeszoo.inference.methods import Choice, Direct
from bayeszoo.inference.record import ARRAY_BYTES
from bayeszoo.inference.result import Fit
from bayeszoo.inference.sampling import Sampler, Settings, generator


def _drawn_anew(method: Direct, draws: int, rng: np.random.Generator) -> xr.DataTree | None:
    """Spaced draws of a run no shorter than the first, since a short one skimps on warm-up."""
    tree = method._replace(draws=max(draws, method.draws)).run(rng)
    if tree is None or (length := tree["posterior"].sizes["draw"]) <= draws:
        return tree
    kept = np.arange(draws) * length // draws
    groups = {name: own.to_dataset() for name, own in tree.children.items()}
    for name, own in groups.items():
        if "draw" in own.dims:
            own = own.isel(draw=np.isin(own["draw"], kept))
            groups[name] = own.assign_coords(draw=kept.searchsorted(own["draw"].values))
    return xr.DataTree.from_dict(groups)


def extend(fit: Fit, asked: Settings, random_seed: Any) -> Any:
    """See `Fit.extend`."""
    posterior, run = fit.idata["posterior"], dict(fit.run)
    chains, done = posterior.sizes["chain"], posterior.sizes["draw"]
    growing = (fit.idata[name] for name in ("posterior", large.GROUP) if name in fit.idata.children)
    size = sum(own.nbytes for group in growing for own in group.data_vars.values())
    most = ARRAY_BYTES * done // size - done
    check_count("draws", asked.draws, 1)
    assert asked.draws
    if asked.draws > most:
        raise InputError(
            f"A fit's draws may take {ARRAY_BYTES / 1e9:g} GB, which leaves room for "
            f"{max(most, 0):,} more, not {asked.draws:,}."
        )
    # With the seed of the fit itself, a method without chains would repeat its draws.
    seed = run["seed"] if random_seed is None else generator(random_seed).integers(2**62)
    rng = np.random.default_rng([int(seed), chains, done])
    # The first run's settings keep the large variables as far apart as before.
    first = run.setdefault("first_draws", run["draws"])
    settings = replace(asked, draws=first, tune=run["tune"], chains=chains)
    choice = Choice.of(fit.recipe, run["method"])
    sampler = sampler_for(fit.recipe, fit.model, choice, settings, observed="observed" in run)
    if isinstance(sampler, Sampler):
        if ENDS not in fit.idata.children:
            raise InputError(f"This fit has no group {ENDS!r}, so its chains cannot go on.")
        ends, thin = as_points(fit.idata[ENDS].to_dataset()), int(posterior.attrs["thin"])
        tune = sampler.retuning(thin) if asked.tune is None else asked.tune
        later: Any = sampler.resume(ends, rng, tune, asked.draws, thin)
        if later["posterior"].sizes["chain"] < chains:
            raise KeyboardInterrupt
        later[ENDS] = as_group(sampler.ends)
        run |= {name: run.get(name, 0) + count for name, count in sampler.counts.items()}
    elif fit.approximation:
        raise InputError(
            f"Method {choice.name!r} keeps no chains, and a second run would find another "
            "approximation; fit again with more draws."
        )
    elif (later := _drawn_anew(sampler, asked.draws, rng)) is None:
        raise InputError(f"Method {choice.name!r} gave up this time; fit again with more draws.")
    if first:  # so that refits are as long as this fit
        run["draws"] = done + later["posterior"].sizes["draw"]
    # Groups that were derived from the draws are left behind.
    groups = {name: fit.idata[name].to_dataset() for name in run.get("observed", [])}
    for name, own in later.children.items():
        groups[name] = own.to_dataset()
        if "draw" in own.dims and name in fit.idata.children:
            shifted = groups[name].assign_coords(draw=own["draw"].values + done)
            both = [fit.idata[name].to_dataset(), shifted]
            groups[name] = xr.concat(both, "draw", "minimal", "minimal", "override", join="exact")
    if "interrupted" in later["posterior"].attrs:
        groups["posterior"].attrs["interrupted"] = later["posterior"].attrs["interrupted"]
    return judged(as_fit(fit.recipe, fit.model, xr.DataTree.from_dict(groups), run), fit.name)
