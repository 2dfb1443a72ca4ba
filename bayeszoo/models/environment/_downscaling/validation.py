"""Predictions at held-out sites, beside those of simpler methods."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeszoo.errors import InputError, check_count
from bayeszoo.inference.comparison import doubtful_refits, refitted
from bayeszoo.inference.diagnostics import band
from bayeszoo.inference.sampling import generator

if TYPE_CHECKING:
    from bayeszoo.models.environment._downscaling.fit import FusionFit


def losses(draws: np.ndarray, values: np.ndarray) -> pd.DataFrame:
    """By row of (draw, row). One draw is a point forecast, whose CRPS is its absolute error."""
    count, ends = len(draws), band(draws)
    spread = (2 * np.arange(count) + 1 - count) @ np.sort(draws, 0) / max(count * (count - 1), 1)
    covered = (ends["low"] <= values) & (values <= ends["high"])
    return pd.DataFrame(
        {
            "rmse": (draws.mean(0) - values) ** 2,
            "crps": abs(draws - values).mean(0) - spread,
            "coverage": covered if count > 1 else np.nan,
        }
    )


def scorecard(parts: dict[Any, list[pd.DataFrame]], names: list[str]) -> pd.DataFrame:
    """From each method's `losses`. Coverage is that of 89% intervals."""
    whole = {method: pd.concat(own) for method, own in parts.items()}
    table = pd.DataFrame({method: own.mean() for method, own in whole.items()}).T
    table["rmse"] **= 0.5
    return table.assign(readings=[len(own) for own in whole.values()]).rename_axis(names)


def _line(training: pd.DataFrame, held: pd.DataFrame, fit: "FusionFit", rng: Any) -> np.ndarray:
    """Draws from one least-squares line through all the readings."""
    x, y = training.dropna()[[fit.design.forecast, fit.design.outcome]].to_numpy().T
    line = np.polynomial.Polynomial.fit(x, y, 1)
    noise = np.std(y - line(x)) * rng.standard_normal((400, len(held)))
    return line(held[fit.design.forecast].to_numpy()) + noise


def validate(fit: "FusionFit", folds: int, random_seed: Any) -> pd.DataFrame:
    """See `FusionFit.validate`."""
    design, data, rng = fit.design, fit.data, generator(random_seed)
    check_count("folds", folds, 2, len(fit.sites))
    if len(fit.sites) - -(-len(fit.sites) // folds) < 3:
        raise InputError(f"With {folds} folds of {len(fit.sites)} sites, a refit has fewer than 3.")
    fold_of, models = rng.permutation(len(fit.sites)) % folds, {"downscaler": fit}
    if design.forecast is not None:
        # Kriging alone is the same fields in space and time, without the numerical model.
        options = fit.options | {"forecast": None, "covariates": None}
        recipe = replace(fit.recipe, options=options, priors={})
        models["kriging alone"] = type(fit)(recipe, recipe.build(), fit.idata, fit.run)
    parts: dict[str, list[pd.DataFrame]] = {}
    verdicts = []
    for fold in range(folds):
        out = data[design.site].isin(fit.sites[fold_of == fold])
        training, held = data[~out], data[out]
        scored = held[design.outcome].notna().to_numpy(copy=True)
        if design.differenced:  # a level is kriged from the readings of its time
            scored &= held[design.time].isin(training.dropna()[design.time]).to_numpy()
        draws = {}
        for name, model in models.items():
            refit = refitted(model, training, rng)
            verdicts.append(refit.diagnose().ok)
            draws[name] = refit.nowcast.draws(
                held.assign(**{design.outcome: np.nan}), scored, True, rng
            )
        if design.forecast is not None:
            draws["pooled line"] = _line(training, held[scored], fit, rng)
            draws["raw model"] = held[design.forecast].to_numpy()[None, scored]
        for name, own in draws.items():
            parts.setdefault(name, []).append(losses(own, held[design.outcome].to_numpy()[scored]))
    doubtful_refits(fit, verdicts)
    return scorecard(parts, ["method"])
