"""The mixtures' coordinate ascent: its speed against scikit-learn, and its error against MCMC."""

import time
import warnings
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from threadpoolctl import threadpool_limits

import bayeszoo as bz
from bayeszoo.inference.diagnostics import band
from benchmarks.samplers import timed

_COMMON = {"random_seed": 1, "progressbar": False}
_THEIRS = {"full": "full", "diagonal": "diag", "shared": "tied"}
_HELD_OUT, _FOLDS = 2000, 4
_EQUAL = 0.002  # nats a row by which scikit-learn's score may fall short and count as equal
_LEAST_SECONDS = 4  # it goes on past its default 100 iterations until it has had these,
_MOST_SECONDS = 12  # and is stopped at these, so that its default's time may be a lower bound
REAL = ("faithful", "galaxies", "penguins")

# A case is a real table or simulated (rows, columns), and a covariance.
CASES = [
    *((name, "full") for name in REAL),
    *(((rows, columns), "full") for rows in (1000, 10_000, 100_000) for columns in (1, 4, 10)),
    ((10_000, 4), "diagonal"),
    ((10_000, 4), "shared"),
    ((10_000, 4, "skewed"), "full"),
]


def _real(name):
    table = bz.datasets.load(name).select_dtypes("number")
    return table.drop(columns="year", errors="ignore").dropna().to_numpy(float)


def _simulated(rows, columns):
    """Six Gaussians of unequal sizes and shapes, which overlap less as the columns grow."""
    rng = np.random.default_rng(columns)
    means = rng.normal(0, 4 / columns**0.25, (6, columns))
    roots = 0.8 * np.eye(columns) + rng.normal(0, 0.5 / columns**0.5, (6, columns, columns))
    labels = rng.choice(6, rows, p=[0.35, 0.25, 0.2, 0.1, 0.07, 0.03])
    return means[labels] + (roots[labels] @ rng.normal(size=(rows, columns, 1)))[..., 0]


def _splits(data):
    """Pairs of fitted and held-out rows."""
    if data not in REAL:
        rows = _simulated(data[0] + _HELD_OUT, data[1])
        if "skewed" in data:  # no finite mixture is right, and more components keep paying
            rows = np.exp(rows / 3)
        return [(rows[_HELD_OUT:], rows[:_HELD_OUT])]
    rows = _real(data)
    folds = np.random.default_rng(0).permutation(len(rows)) % _FOLDS
    return [(rows[folds != fold], rows[folds == fold]) for fold in range(_FOLDS)]


@threadpool_limits.wrap(1)  # idle threads would count against its CPU seconds
def _trace(rows, held_out, covariance):
    """scikit-learn's CPU seconds and held-out score after each iteration of its default call.

    Its own `score` is of a density that sums to under 1, so its point estimate is scored instead.
    """
    trace, kind = [], _THEIRS[covariance]

    class Watched(BayesianGaussianMixture):
        def _print_verbose_msg_iter_end(self, iteration, _):
            nonlocal resumed
            seconds = time.process_time() - resumed + (trace[-1][0] if trace else 0)
            self._set_parameters(self._get_parameters())
            point = GaussianMixture(covariance_type=kind)
            for name in ("weights_", "means_", "precisions_cholesky_"):
                setattr(point, name, getattr(self, name))
            trace.append((seconds, point.score(held_out)))
            if seconds > (_LEAST_SECONDS if iteration >= 100 else _MOST_SECONDS):
                raise StopIteration
            resumed = time.process_time()

    resumed = time.process_time()
    with suppress(StopIteration), warnings.catch_warnings(action="ignore"):
        Watched(n_components=30, covariance_type=kind, max_iter=1000, random_state=1).fit(rows)
    return np.array(trace)


def traces(case):
    """`_trace` on each of a case's splits."""
    return [_trace(*split, case[1]) for split in _splits(case[0])]


@threadpool_limits.wrap(1)
def against_sklearn(cases=CASES, traces=traces):
    """Warm CPU seconds of the whole `fit` and held-out nats a row, beside scikit-learn's.

    `equal_seconds` is when its score first came within `_EQUAL` of ours, were it told when to stop.
    """
    found, options = {}, _COMMON | {"method": "variational", "truncation": 30}
    for data, covariance in cases:
        ours, splits, theirs = [], _splits(data), traces((data, covariance))
        bz.fit("dp_mixture", splits[0][0][:50], covariance=covariance, **options)
        for rows, held_out in splits:
            call = partial(bz.fit, "dp_mixture", rows, covariance=covariance, **options)
            fit, seconds = timed(call)
            clusters = float(fit.quantities()["n_clusters"].mean())
            ours.append((seconds, fit.score(held_out).mean(), clusters))
        seconds, score, clusters = np.mean(ours, axis=0)
        steps = np.arange(max(map(len, theirs)))
        trace = np.mean([own.take(steps, axis=0, mode="clip") for own in theirs], axis=0)
        default, equal = trace[:100][-1], trace[trace[:, 1] >= score - _EQUAL, 0]
        found[str(data), covariance] = {
            "seconds": seconds,
            "score": score,
            "clusters": clusters,
            "default_seconds": default[0],
            "default_score": default[1],
            "equal_seconds": equal[0] if len(equal) else np.inf,
            "best_score": trace[:, 1].max(),
            "tried_seconds": trace[-1, 0],
            "iterations": len(trace),
        }
    return pd.DataFrame(found).T


def against_mcmc(names=REAL, model="dp_mixture"):
    """The approximation's error, with densities taken at the table's own rows."""
    found = {}
    for name in names:
        rows, own = _real(name), {}
        for method in ("auto", "variational"):
            fit, seconds = timed(partial(bz.fit, model, rows, method=method, **_COMMON))
            density, quantities = fit.density(rows).values.reshape(-1, len(rows)), fit.quantities()
            ends = band(density)
            own[method] = density.mean(0), density.std(0), ends["high"] - ends["low"]
            short = _COMMON | {"method": method} | ({"draws": 250} if method == "auto" else {})
            with warnings.catch_warnings(action="ignore", category=bz.FitWarning):
                scores = [bz.fit(model, a, **short).score(b) for a, b in _splits(name)]
            found[name, method] = {
                "seconds": seconds,
                "clusters": fit.clusters().nunique(),
                **{n: float(quantities[n].mean()) for n in ("n_clusters", "n_large_clusters")},
                "alpha": float(quantities["alpha"].mean()),
                "score": np.concatenate(scores).mean(),
            }
        (mean, sd, width), (rough, _, rough_width) = own.values()
        found[name, "variational"] |= {
            "median_error": np.median(abs(rough / mean - 1)),
            "rms_error_in_sds": np.sqrt(np.mean(((rough - mean) / sd) ** 2)),
            "median_width_ratio": np.median(rough_width / width),
            "least_width_ratio": np.min(rough_width / width),
        }
    return pd.DataFrame(found).T
