"""ADVI against each model's exact default, on the examples: time, and error in the summary."""

import warnings
from functools import partial

import numpy as np

import bayeszoo as bz
from bayeszoo.inference.diagnostics import elements
from benchmarks.samplers import timed

MODELS = (
    "flood_volume",
    "ode_calibration",
    "dynamic_copula",
    "rare_event_glm",
    "panel_ridge",
    "dropout_shrinkage",
    "gaussian_mixture",
    "dp_mixture",
)
METHODS = ("advi", "advi(full_rank=True)")


def errors(fit, exact):
    """By quantity: the error of its mean in exact sds, and its sd over the exact one."""
    own, true = elements(fit.quantities()), elements(exact.quantities())
    # Some models list only the elements that mix worst, which differ from fit to fit.
    pairs = [(own[name], true[name]) for name in own.keys() & true.keys() if true[name].std()]
    return np.array([(abs(a.mean() - b.mean()) / b.std(), a.std() / b.std()) for a, b in pairs]).T


def against_exact(models=MODELS, methods=METHODS):
    """CPU seconds are those of a whole call to `fit`, once its code is compiled."""
    print(
        "| model | exact, s | method | s | steps | error: median, worst | sd ratio: median, least "
        "| Pareto k |\n" + "|---" * 8 + "|"
    )
    for name in models:
        data, options = bz.example(name)
        fit = partial(bz.fit, name, data, cores=1, random_seed=1, progressbar=False, **options)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", bz.FitWarning)
            fit(method="advi(steps=1)", draws=4, chains=1)
            fit(draws=4, tune=1, chains=1)
        exact, seconds = timed(fit)
        first = f"`{name}` | {seconds:.1f}"
        for method in methods:
            rough, seconds = timed(partial(fit, method=method))
            (gaps, ratios), found = errors(rough, exact), rough.diagnose().optimisation
            print(
                f"| {first} | `{method}` | {seconds:.1f} | "
                f"{found.steps:,}{' (not converged)' * bool(found.unsettled)} | "
                f"{np.median(gaps):.2f}, {gaps.max():.2f} | "
                f"{np.median(ratios):.2f}, {ratios.min():.2f} | {found.pareto_k:.2f} |",
                flush=True,
            )
            first = "|"
