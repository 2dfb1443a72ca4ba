"""`fit`: build, sample, check, and go on until the check passes."""

import copy
import math
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bayeszoo.errors import FitWarning, InputError, notify
from bayeszoo.inference import flags, storage
from bayeszoo.inference.diagnostics import MIN_ESS
from bayeszoo.inference.ends import ENDS, as_group
from bayeszoo.inference.graph import Point
from bayeszoo.inference.methods import Choice, Direct, is_exact
from bayeszoo.inference.recipe import Recipe
from bayeszoo.inference.record import ARRAY_BYTES
from bayeszoo.inference.result import Fit, result_class
from bayeszoo.inference.sampling import InitialValues, Sampler, Settings, generator

ENLARGEMENTS = 2
"""How often a default truncation may be enlarged, each time fourfold if memory allows."""

_SETTLED = 1.05


def as_fit(recipe: Recipe, model: pm.Model, idata: xr.DataTree, run: Mapping[str, Any]) -> Fit:
    """The recipe's kind of `Fit`, flagged if the method of its `run` is approximate."""
    kind: type = result_class(recipe)
    if not is_exact(recipe.entry, run["method"]):
        kind = flags.with_flags(kind)
        flags.mark(idata, run["method"])
    return kind(recipe, model, idata, run)


def _enlarged(result: Fit, trace_bytes: int) -> Recipe | None:
    """The recipe with more room, if its truncation binds and it can have more."""
    truncation, most = result.truncation(), min(4, int(ARRAY_BYTES / (1.05 * trace_bytes)))
    if not (truncation and truncation.binds):
        return None
    for factor in range(most, 1, -1):
        options = result.options | {truncation.option: factor * truncation.size}
        larger = replace(result.recipe, options=options)
        # Refused past a model's limit, or if the user's priors are sized for this truncation.
        with suppress(InputError):
            larger.build()
            return larger
    return None


def sampler_for(
    recipe: Recipe,
    model: pm.Model,
    choice: Choice,
    settings: Settings,
    starts: InitialValues = None,
    observed: bool = False,
) -> Sampler | Direct:
    """`choice.sampler`, which workers can make again. `observed` is for `Fit.observe`'s work."""
    sampler = choice.sampler(recipe, model, settings, starts)
    if isinstance(sampler, Sampler):
        data = {own.name: own.get_value() for own in model.data_vars if observed}
        sampler.counter = result_class(recipe).counter
        sampler.again = partial(_on_worker, recipe, data, choice, settings.for_worker(), starts)
    return sampler


def _on_worker(recipe: Recipe, data: Point, *choices: Any) -> Any:
    model = recipe.build()
    for name, value in data.items():
        model[name].set_value(value)
    return sampler_for(recipe, model, *choices)


def run_recipe(
    recipe: Recipe, settings: Settings, method: str, rng: np.random.Generator, enlargements: int
) -> Fit:
    """Fit a recipe, enlarging its truncation up to `enlargements` times."""
    choice, model = Choice.of(recipe, method), recipe.build()
    choice = choice.settled(recipe, model)
    large = result_class(recipe).large_in(model)
    if replaced := [name for name in large if name in recipe.priors]:
        unedited = replace(recipe, priors={}).build()
        for name in (rv.name for rv in unedited.discrete_value_vars if rv.name in replaced):
            raise InputError(f"{name!r} cannot be replaced in a fit; use `build` and `sample`.")
    run: dict[str, Any] = {
        "method": str(choice),
        "draws": settings.draws,
        "tune": settings.tune,
        "chains": settings.chains,
    }
    # What a fit draws later on, such as labels, must not change when it is saved and loaded.
    run["seed"] = int(copy.deepcopy(rng).integers(2**62))
    found = result_class(recipe).observe(recipe, model, rng)
    starts, notes = result_class(recipe).starts(model, choice.name, settings.chains, rng)
    run |= notes
    if found:
        run["observed"] = list(found)
    sampler = sampler_for(recipe, model, choice, settings, starts, observed=bool(found))
    if not isinstance(sampler, Sampler):
        counted = result_class(recipe).counter(model) or dict
        if (direct := sampler.run(rng)) is not None:
            direct.update(found)
            drawn = as_fit(recipe, model, direct, {**run, **counted()})
            posterior = direct["posterior"]
            if posterior.attrs.get("interrupted"):
                return drawn
            if enlargements and (larger := _enlarged(drawn, posterior.nbytes)):
                # Past the method's own limit this fit stands, and says that its truncation binds.
                with suppress(InputError):
                    return run_recipe(larger, settings, method, rng, enlargements - 1)
            return drawn
        run["method"] = str(choice := Choice("auto", {}, None))
        sampler = sampler_for(recipe, model, choice, settings, starts, observed=bool(found))
        assert isinstance(sampler, Sampler)
    run["compiled"] = sampler.compiled_throughout
    thin, result, settled = 1, None, False
    try:
        while True:
            tree = sampler.double(rng, thin) if settled else sampler.run(rng, thin)
            tree.update(found)
            tree[ENDS] = as_group(sampler.ends)
            run |= sampler.counts
            latest = as_fit(recipe, model, tree, run)
            if latest.idata["posterior"].attrs["interrupted"]:
                # On a tie the earlier run wins, since it has more draws.
                result = max(filter(None, (result, latest)), key=_steps_taken)
                raise KeyboardInterrupt
            result = latest
            if enlargements and (larger := _enlarged(result, sampler.trace_bytes)):
                return run_recipe(larger, settings, method, rng, enlargements - 1)
            diagnosis = result.diagnose()
            longest = result.longest_run()
            # A longer run can cure a short warm-up once, but not chains in separate modes.
            needed = MIN_ESS / 2 if result.multimodal else MIN_ESS / 10 * (thin > 1)
            out_of_reach = diagnosis.min_ess * longest / thin < needed
            hopeless = thin == longest or out_of_reach or np.isnan(diagnosis.max_rhat)
            if settings.draws or hopeless or (diagnosis.mixed and not diagnosis.divergences):
                return result
            # Chains that nearly agree go on. Others start afresh, since R-hat passes reliably only
            # at twice the required ESS. Thinning keeps the trace's size.
            settled = diagnosis.max_rhat < _SETTLED and not diagnosis.divergences
            doublings = 1 if settled else math.ceil(math.log2(2.5 * MIN_ESS / diagnosis.min_ess))
            thin = min(thin * 2 ** min(max(doublings, 1), 3), longest)
    except KeyboardInterrupt:
        if result is None:
            raise
        result.idata["posterior"].attrs["interrupted"] = 1
        return as_fit(recipe, model, result.idata, run)


def _steps_taken(result: Fit) -> int:
    posterior = result.idata["posterior"]
    return posterior.sizes["chain"] * posterior.sizes["draw"] * posterior.attrs["thin"]


def fit(
    name: str,
    data: Any,
    *,
    priors: Mapping[str, Any] | None = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    random_seed: Any = None,
    method: str = "auto",
    executor: Any = None,
    progressbar: bool = True,
    **options: Any,
) -> Any:
    """Build the named model on `data`, sample it and check the result; return its `Fit`.

    A fit that cannot be trusted warns, and says so wherever it is shown.

    Parameters
    ----------
    data
        A DataFrame, an array or a file's path. Some models take a Dask DataFrame or a folder of
        Parquet files, which need not fit in memory.
    priors
        By variable name, a new prior such as `"LogNormal(mu=0, sigma=1)"` or a value to fix.
    draws
        Draws a chain. If unset, sampling goes on until the diagnosis is ok or a budget is spent.
    tune, chains, cores, random_seed, progressbar
        As in `pm.sample`.
    method
        "auto" (an exact shortcut if the model has one, else our steps and NUTS for the rest),
        "nuts", or one that the model declares, with any settings as in "subset(share=0.1)". A fit
        by an approximate one says so everywhere.
    executor
        A `concurrent.futures.Executor` or a Dask client, to run the chains and read large data.
        The draws are the same as without.
    **options
        The model's own; `bayeszoo show NAME` lists them. A `truncation` left unset is enlarged
        if it binds.
    """
    settings = Settings(draws, tune, chains, cores, progressbar, executor)
    rng, recipe = generator(random_seed), Recipe.of(name, data, priors, options, executor)
    return judged(run_recipe(recipe, settings, method, rng, enlargements_for(options)), name)


def enlargements_for(options: Mapping[str, Any]) -> int:
    """How often a truncation may grow: never, if the user's `options` set one."""
    chosen = any(key.endswith("truncation") and value for key, value in options.items())
    return 0 if chosen else ENLARGEMENTS


def judged(result: Fit, label: Any) -> Fit:
    """The fit, with a warning if it is not ok."""
    if not result.diagnose().ok:
        notify(f"{label}: {result.diagnose()}", FitWarning)
    return result


def restored(recipe: Recipe, idata: xr.DataTree, run: Mapping[str, Any]) -> Fit:
    """A fit from the parts that are saved or pickled."""
    return as_fit(recipe, recipe.build(), idata, run)


def load(path: str | os.PathLike[str], **functions: Any) -> Any:
    """Open a saved `Fit`. Options that were functions must be passed again, by keyword."""
    return restored(*storage.read(Path(path), functions))
