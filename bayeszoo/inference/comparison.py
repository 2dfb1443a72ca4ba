"""Ranking fits by how well they predict."""

import hashlib
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from inspect import signature
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDData

from bayeszoo.errors import FitWarning, InputError, check_count, notify, unknown
from bayeszoo.inference import criteria, workers
from bayeszoo.inference.fitting import run_recipe
from bayeszoo.inference.ranking import ranked
from bayeszoo.inference.recipe import Recipe
from bayeszoo.inference.result import Fit
from bayeszoo.inference.sampling import Settings, generator

CRITERIA = {
    "loo": (),
    "waic": (),
    "kfold": ("folds", "random_seed", "executor"),
    "lfo": ("start", "time", "random_seed", "executor"),
}
"""With their own options."""


def kfold(fit: Fit, folds: int, random_seed: Any, executor: Any) -> ELPDData:
    """See `Fit.kfold`. One seed gives every fit of the same data the same folds."""
    units = fit.units()
    if units.size != len(fit.data):
        raise InputError(f"k-fold leaves out rows, but the unit of {fit.name} is the {fit.unit}.")
    return kfold_by(
        fit, units, np.arange(units.size), type(fit).score, folds, random_seed, executor
    )


def kfold_by(
    fit: Fit,
    units: xr.DataArray,
    unit_of: np.ndarray,
    score: Callable[[Any, pd.DataFrame], pd.Series],
    folds: int,
    random_seed: Any,
    executor: Any,
) -> ELPDData:
    """k-fold over units that are sets of rows. `score(fit, rows)` scores theirs, in order."""

    def without(chosen: np.ndarray) -> pd.DataFrame:
        return fit.data[~chosen[unit_of]]

    def scores(refit: Fit, chosen: np.ndarray) -> np.ndarray:
        return score(refit, fit.data[chosen[unit_of]]).to_numpy()

    return kfold_with(fit, units, without, scores, folds, random_seed, executor)


def _settings(fit: Fit, executor: Any) -> Settings:
    run = fit.run
    return Settings(run["draws"], run["tune"], run["chains"], None, False, executor)


def _refit(recipe: Recipe, settings: Settings, method: str, rng: np.random.Generator) -> Fit:
    refit = run_recipe(recipe, settings, method, rng, 0)
    if refit.idata["posterior"].attrs.get("interrupted"):
        raise KeyboardInterrupt
    return refit


def refitted(fit: Fit, data: pd.DataFrame, rng: np.random.Generator, executor: Any = None) -> Any:
    """The same model and run on other data, in silence. The `executor` gets its chains."""
    return _refit(replace(fit.recipe, data=data), _settings(fit, executor), fit.run["method"], rng)


def refit_each(
    fit: Fit,
    tables: Iterable[tuple[pd.DataFrame, np.random.Generator]],
    use: Callable[[int, Any], Any],
    executor: Any,
) -> list[bool]:
    """`use(place, refit)` for each table, and say which were ok. The `executor` gets whole fits."""
    settings = _settings(fit, None)
    settings = settings if executor is None else settings.for_worker()
    jobs = (
        partial(_refit, replace(fit.recipe, data=data), settings, fit.run["method"], rng)
        for data, rng in tables
    )

    def verdict(place: int, refit: Fit) -> bool:
        use(place, refit)
        return refit.diagnose().ok

    return workers.spread(jobs, executor, verdict)


def doubtful_refits(fit: Fit, verdicts: list[bool]) -> bool:
    """Whether any refit was not ok, with a warning if so."""
    if failed := verdicts.count(False):
        notify(f"{failed} of the {len(verdicts)} refits of {fit.name} were not ok.", FitWarning)
    return bool(failed)


def draw_count(fit: Fit) -> int:
    """Of all the chains."""
    sizes = fit.idata["posterior"].sizes
    return sizes["chain"] * sizes["draw"]


def kfold_with(
    fit: Fit,
    units: xr.DataArray,
    without: Callable[[np.ndarray], pd.DataFrame],
    score: Callable[[Any, np.ndarray], np.ndarray],
    folds: int,
    random_seed: Any,
    executor: Any,
    fold_of: np.ndarray | None = None,
) -> ELPDData:
    """k-fold over any units. Given a mask of them: the data `without` those, and their `score`."""
    check_count("folds", folds, 2, units.size)
    rng = generator(random_seed)
    fold_of = rng.permutation(units.size) % folds if fold_of is None else fold_of
    fitted = score(fit, np.ones(units.size, bool))
    pointwise, counts = np.empty(units.size), np.empty(folds, int)

    def use(fold: int, refit: Fit) -> None:
        pointwise[fold_of == fold], counts[fold] = score(refit, fold_of == fold), draw_count(refit)

    tables = ((without(fold_of == fold), own) for fold, own in enumerate(rng.spawn(folds)))
    warning = doubtful_refits(fit, refit_each(fit, tables, use, executor))
    return criteria.estimate(
        criteria.ELPDDataFolds, pointwise, fitted, units, int(counts.min()), warning=warning
    )


def fingerprints(columns: np.ndarray) -> list[bytes]:
    """Of (column, unit) floats, whatever the columns' order."""
    return sorted(
        hashlib.sha256(np.where(np.isnan(c), np.inf, c + 0.0).tobytes()).digest() for c in columns
    )


def _check_same_periods(fits: Mapping[str, Fit], start: Any, time: Any) -> None:
    from bayeszoo.inference.future import Schedule

    (first, ours), *others = ((name, Schedule.of(fit, start, time)) for name, fit in fits.items())
    for name, theirs in others:
        if ours.first != theirs.first or not np.array_equal(ours.place, theirs.place):
            raise InputError(
                f"{first!r} and {name!r} cut time into different periods, so their forecasts "
                "cannot be compared."
            )
        tables = fits[first].data, fits[name].data
        for column in tables[0].columns.intersection(tables[1].columns):
            if not np.array_equal(*(pd.factorize(t[column].astype(str))[0] for t in tables)):
                raise InputError(
                    f"{first!r} and {name!r} have their rows in different orders, so their "
                    "forecasts cannot be paired."
                )


def compare(fits: Mapping[str, Fit], ic: str = "loo", **options: Any) -> pd.DataFrame:
    """ArviZ's comparison table, unrounded and best first, with a column `ok` from the diagnoses.

    If any fit is by an approximate method, a column `approximation` names it.

    Parameters
    ----------
    fits
        Fits of the same data, by name.
    ic
        "loo", "waic", "kfold" or, to judge forecasts, "lfo".
    **options
        Those of `Fit.kfold` or `Fit.lfo`. For models of a matrix: `unit`.
    """
    if ic not in CRITERIA:
        raise unknown("criterion", ic, CRITERIA)
    if (
        not isinstance(fits, Mapping)
        or len(fits) < 2
        or not all(isinstance(f, Fit) for f in fits.values())
    ):
        raise InputError("compare needs two fits or more by name, as in {'dp': dp, 'two': two}.")
    for fit, option in product(fits.values(), options):
        of_units = () if ic == "lfo" else signature(fit.scored).parameters
        if option not in (known := [*CRITERIA[ic], *of_units]):
            raise unknown(f"{ic} option", option, known)
    unit = {"unit": options["unit"]} if "unit" in options else {}
    (first, (measure, data)), *others = ((name, fit.scored(**unit)) for name, fit in fits.items())
    for name, (own_measure, own_data) in others:
        if own_measure != measure:
            raise InputError(
                f"{first!r} scores {measure} and {name!r} {own_measure}, so their scores cannot "
                "be compared."
            )
        if own_data != data:
            raise InputError(
                f"{first!r} and {name!r} were fitted to different data (other rows, columns, "
                "order, gaps or units of measurement), so their scores cannot be compared."
            )
    if ic == "lfo":
        _check_same_periods(fits, options.get("start"), options.get("time"))
    estimates = {name: getattr(fit, ic)(**options) for name, fit in fits.items()}
    table = ranked(estimates)
    table["ok"] = pd.Series({name: fit.diagnose().ok for name, fit in fits.items()})
    if any(fit.approximation for fit in fits.values()):
        table["approximation"] = pd.Series({name: fit.approximation for name, fit in fits.items()})
    if doubtful := list(table.index[~table["ok"]]):
        warnings.warn(
            f"These fits are not ok, so their ranks may be wrong: {doubtful}.", FitWarning, 2
        )
    return table
