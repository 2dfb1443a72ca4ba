"""The error rates and power of case_control_ibp's biomarker labels, over simulated trials."""

import numpy as np
import pandas as pd

import bayeszoo as bz
from bayeszoo.datasets.trials import PREDICTIVE, PROGNOSTIC
from benchmarks.samplers import timed

SCENARIOS = {
    "no effect": (100, {"effect": "none", "baseline": True}),
    "constant effect": (50, {"effect": "constant", "baseline": True, "correlation": 0.5}),
    "on treatment": (20, {}),
    "baseline": (20, {"baseline": True}),
}
"""How many trials each has, and the simulator's options."""

_SHORT = {"chains": 2, "draws": 50, "tune": 100, "cores": 1, "progressbar": False}


def _labels(seed, simulated):
    """By marker and mode. The calibrated labels do not depend on the fit's own length."""
    table = bz.datasets.trial(random_seed=seed, **simulated)
    options = bz.example("case_control_ibp")[1]
    fit = bz.fit("case_control_ibp", table, random_seed=seed, **options, **_SHORT)
    calibrated, seconds = timed(fit.biomarkers)
    labels = {
        "calibrated": calibrated["label"],
        "descriptive": fit.biomarkers("descriptive")["label"],
        "markers alone": calibrated["alone"],
    }
    return pd.DataFrame(labels), seconds


def _rates(labels, claim, planted):
    """By mode: the share of the claims that are false, and of the planted markers found."""
    claimed, true = labels.isin([claim, "both"]), labels.index.isin(planted)
    return claimed[~true].sum() / claimed.sum().clip(lower=1), claimed[true].mean()


def error_rates(scenarios=(), share=1.0):
    """Print a table. The false discovery rates should be at most 10% in the calibrated mode."""
    print("| scenario | trials | mode | prognostic FDR | found | predictive FDR | found | CPU s |")
    print("|---" * 8 + "|")
    for name in scenarios or SCENARIOS:
        count, simulated = SCENARIOS[name]
        first, count = 1000 * (1 + list(SCENARIOS).index(name)), max(2, round(share * count))
        runs = [_labels(first + i, simulated) for i in range(count)]
        predictive = () if "effect" in simulated else PREDICTIVE
        rates = np.array(
            [
                [*_rates(own, "prognostic", PROGNOSTIC), *_rates(own, "predictive", predictive)]
                for own, _ in runs
            ]
        )
        means, errors = rates.mean(0).T, rates.std(0, ddof=1).T / np.sqrt(count)
        for mode, mean, error in zip(runs[0][0], means, errors, strict=True):
            cells = [
                "" if np.isnan(m) else f"{100 * m:.1f} ± {100 * e:.1f}%"
                for m, e in zip(mean, error, strict=True)
            ]
            cost = f"{np.median([s for _, s in runs]):.1f}" if mode == "calibrated" else ""
            print("|", " | ".join([name, str(count), mode, *cells, cost]), "|", flush=True)
