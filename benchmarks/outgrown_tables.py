"""`rare_event_glm` and `latent_class` on folders of simulated rows, each in its own process."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import bayeszoo as bz
from benchmarks.whole import HEADER, measure

FILE_ROWS = 1_000_000
SLOPES = np.linspace(-0.5, 0.5, 10)
WEIGHTS = [0.5, 0.3, 0.2]
PROFILES = np.array([[0.85] * 10, [0.15] * 10, [0.85, 0.15] * 5])
TARGETS = 600, 4000  # wall seconds and megabytes
_COMMON = {"cores": 1, "random_seed": 1, "progressbar": False}


def events(rng, intercept):
    """Ten correlated covariates, and whether there was an event."""
    x = rng.standard_normal((10, FILE_ROWS), np.float32)
    x += 0.5 * rng.standard_normal(FILE_ROWS, np.float32)
    happened = rng.random(FILE_ROWS) < expit(intercept + SLOPES @ x)
    return pd.DataFrame(x.T).add_prefix("x").assign(y=happened)


def answers(rng):
    """Ten yes-or-no items from three classes. The first is missing one time in ten."""
    classes = rng.choice(3, FILE_ROWS, p=WEIGHTS)
    yes = rng.random((10, FILE_ROWS), np.float32) < PROFILES.T.astype(np.float32)[:, classes]
    codes = yes.astype(np.int8)
    codes[0, rng.random(FILE_ROWS) < 0.1] = -1
    return pd.DataFrame(
        {f"q{i}": pd.Categorical.from_codes(own, ["no", "yes"]) for i, own in enumerate(codes)}
    )


def _verdict(fit):
    diagnosis = fit.diagnose()
    return f"{'ok' if diagnosis.ok else 'NOT OK'}, ESS {diagnosis.min_ess:.0f}"


def fit_events(folder):
    """Print the reduction's error, and how far the slopes are from the truth."""
    covariates = [f"x{i}" for i in range(10)]
    fit = bz.fit("rare_event_glm", folder, outcome="y", covariates=covariates, **_COMMON)
    notes, slopes = fit.reduction, fit.coefficients()[1:]
    print(
        f"{_verdict(fit)}; {notes['totals'][0]:,} events; {notes['passes']} passes; error "
        f"{notes['error']:.1e}, at most {notes['largest_error']:.1e}; slopes within "
        f"{(abs(slopes['mean'] - SLOPES) / slopes['sd']).max():.1f} sds of the truth"
    )


def fit_answers(folder):
    """Print what was found. LOO, the display and the plots count towards the peak memory."""
    fit = bz.fit("latent_class", folder, **_COMMON)
    began, loo, _ = time.process_time(), fit.loo(), repr(fit)
    for kind in ("profiles", "count", "memberships"):
        fit.plot(kind)
    weights = np.sort(fit.components(merge=False)["weight"])[::-1]
    print(
        f"{_verdict(fit)}; {len(fit.data):,} patterns; weights {weights.round(4).tolist()}; LOO "
        f"over {loo.n_data_points:,}, display and plots {time.process_time() - began:.0f} CPU s"
    )


def _job(label, rows, draw, function):
    with tempfile.TemporaryDirectory() as folder:
        rng = np.random.default_rng(0)
        for i in range(rows // FILE_ROWS):
            table = draw(rng)
            labels = list(table.select_dtypes("category"))
            table.to_parquet(Path(folder, f"{i:04}.parquet"), use_dictionary=labels)
        code = f"import benchmarks.outgrown_tables as b; b.{function.__name__}('.')"
        measure(f"{label}, {rows:,} rows", ["-c", code], folder, targets=TARGETS)


def regression(rows=20_000_000, expected=100_000):
    """With about so many events."""
    intercept = np.log(expected / rows) - SLOPES @ SLOPES / 2
    _job("rare_event_glm", rows, lambda rng: events(rng, intercept), fit_events)


def survey(rows=100_000_000):
    """With an unknown number of classes."""
    _job("latent_class", rows, answers, fit_answers)


def everything():
    """Print a row for each job."""
    print(HEADER)
    regression()
    regression(expected=20)
    survey()
