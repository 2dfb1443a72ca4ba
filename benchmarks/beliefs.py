"""The belief networks' held-out density, beside that of dp_mixture."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.datasets import make_moons

import bayeszoo as bz
from benchmarks.samplers import timed

FITTED, HELD_OUT = 200, 1000
"""Rows of a simulated case."""


def _faithful():
    table = bz.datasets.load("faithful").sample(frac=1, random_state=0)
    return table[:136], table[136:]


def _ring():
    rng = np.random.default_rng(0)
    angle = rng.uniform(0, 2 * np.pi, FITTED + HELD_OUT)
    return np.split(rng.normal(np.c_[np.cos(angle), np.sin(angle)], 0.1), [FITTED])


def _moons():
    return np.split(make_moons(FITTED + HELD_OUT, noise=0.1, random_state=0)[0], [FITTED])


CASES = {"faithful": _faithful, "ring": _ring, "moons": _moons}
MODELS = {
    "dp_mixture": ("dp_mixture", {"resolution": 0}),
    "one Gaussian": ("gaussian_mixture", {"components": 1, "resolution": 0}),
    "cascading_ibp, plain": ("cascading_ibp", {"extended": False}),
    "cascading_ibp": ("cascading_ibp", {}),
    "indian_chefs": ("indian_chefs", {}),
}


def held_out(cases):
    """Default fits. A difference is from dp_mixture, with its standard error over the rows."""
    print("| data | model | log density a row | difference | hidden units | CPU s | R-hat | ESS |")
    print("|---" * 8 + "|")
    for case in cases:
        train, test = map(pd.DataFrame, CASES[case]())
        for label, (name, options) in MODELS.items():
            call = partial(bz.fit, name, train, random_seed=1, progressbar=False, **options)
            call(draws=4, tune=1)  # compiles
            fit, seconds = timed(call)
            scores, verdict = fit.score(test), fit.diagnose()
            if label == "dp_mixture":
                baseline = scores
            gains, units = scores - baseline, fit.quantities().get("hidden_units")
            print(
                f"| {case} | {label} | {scores.mean():.3f} "
                f"| {gains.mean():+.3f} ± {gains.sem():.3f} "
                f"| {'' if units is None else f'{units.mean():.1f}'} | {seconds:.0f} "
                f"| {verdict.max_rhat:.2f} | {verdict.min_ess:.0f} |",
                flush=True,
            )
