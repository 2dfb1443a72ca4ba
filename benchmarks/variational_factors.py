"""bep_pfa by `method="variational"`: its speed beside hpfrec's, and its error against MCMC."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

import bayeszoo as bz
from bayeszoo.datasets import capabilities
from bayeszoo.inference.diagnostics import BAND
from bayeszoo.models._buffets import pair
from bayeszoo.models.factors._align import Profiles
from benchmarks import factor_peers, trade
from benchmarks.factors import FEATURES, HPFREC_TARGET, LARGE, SMALL
from benchmarks.samplers import timed

METHODS = ("variational", "variational(rounds=1, kept=10)")

_ITERATIONS = 100  # hpfrec's default, whose score is taken as converged
_NEAR = 0.005  # the share of that score within which it has got there
_CELLS = 12  # rows, whose cells' rates are compared


def cases(folder=None, large=True):
    """By label, a table and the cells to hide, which are those of the first split of `trade`."""
    tables = {
        f"simulated, {rows} x {columns:,}": capabilities(rows, columns, FEATURES, density=0.23)
        for rows, columns in (SMALL, LARGE)[: 1 + large]
    }
    tables |= trade.matrices(folder) if folder else {}
    return {
        label: (table, np.random.default_rng(0).random(table.shape) < trade._HIDDEN)
        for label, table in tables.items()
    }


def _fit(truth, hidden, method, seed, **options):
    """The fit, its held-out log perplexity, and the CPU seconds of the whole call."""
    table = pd.DataFrame(np.where(hidden, np.nan, truth), truth.index, truth.columns)
    options |= {"method": method, "random_seed": seed, "cores": 1, "progressbar": False}
    with warnings.catch_warnings(action="ignore"):
        fit, seconds = timed(lambda: bz.fit("bep_pfa", table, **options))
    return fit, fit.perplexity(truth)["log_perplexity"], seconds


def _hpfrec(truth, hidden):
    """From a number of iterations to hpfrec's held-out log perplexity and CPU seconds.

    It cannot leave cells out, so they hold what the margins expect. That is not timed.
    """
    x = truth.to_numpy(float)
    filled = np.where(hidden, factor_peers.margins(np.where(hidden, np.nan, x), None).means, x)

    @cache
    def run(iterations):
        (scores, loadings), seconds = timed(lambda: factor_peers._hpf(filled, FEATURES, iterations))
        rates = np.maximum((scores @ loadings)[hidden], trade._LEAST_RATE)
        return -stats.poisson.logpmf(x[hidden], rates).mean(), seconds

    return run


def _reach(run, score):
    """By bisection to 10%, the iterations that surely fall short of `score`, and that reach it."""
    short, enough = 0, _ITERATIONS
    while enough - short > max(1, enough // 10):
        middle = (short + enough) // 2
        short, enough = (short, middle) if run(middle)[0] <= score else (middle, enough)
    return short, enough


@threadpool_limits.wrap(1)
def speed(tables, seeds=3, methods=METHODS):
    """Warm whole fits, as medians over seeds, against hpfrec's time to the worse of the scores."""
    if not factor_peers.installed("hpfrec"):
        print("Skipped: hpfrec is not installed.")
        return
    warm = capabilities()
    _fit(warm, np.eye(*warm.shape, dtype=bool), methods[0], 0)
    print(
        "| matrix | method | log perplexity | CPU s | hpfrec, converged | iterations to match | "
        f"CPU s | target {HPFREC_TARGET}x |\n" + "|---" * 8 + "|"
    )
    for label, (truth, hidden) in tables.items():
        run = _hpfrec(truth, hidden)
        converged = run(_ITERATIONS)[0]
        for method in methods:
            runs = [_fit(truth, hidden, method, seed)[1:] for seed in range(seeds)]
            score, seconds = np.median(runs, 0)
            short, enough = _reach(run, max(score, (1 + _NEAR) * converged))
            theirs = run(enough)[1] * (short + 1) / enough  # the least that it may need
            verdict = "met" if theirs >= HPFREC_TARGET * seconds else "MISSED"
            print(
                f"| {label} | {method} | {score:.3f} | {seconds:.2f} | {converged:.3f} | "
                f"{short + 1} | {theirs:.2f} | {theirs / seconds:.1f}x: {verdict} |",
                flush=True,
            )


def _shared(fit, exact):
    """How many of the exact fit's listed features the other has, by the rule of `agreement`."""
    draws = [Profiles(own._z, own._log_loadings) for own in (fit, exact)]
    means = [own.match(range(len(own.z)))[2] for own in draws]
    return int((pair(*means, draws[0]._alike)[1] > 0.7).sum())


def _width(draws):
    return np.diff(np.quantile(draws, BAND, axis=0), axis=0)[0]


@threadpool_limits.wrap(1)
def error(tables, methods=("variational", "variational(starts=4)"), link="poisson", **exactly):
    """Each method beside MCMC, whose settings are `exactly`. Widths are of 89% intervals."""
    print(
        "| matrix | method | CPU s | R-hat | log perplexity | features | shared with MCMC | "
        "error of rates, in sds | width: rates | alpha | loading_mean |\n" + "|---" * 11 + "|"
    )
    for label, (truth, hidden) in tables.items():
        rows = slice(None, None, -(-len(truth) // _CELLS))
        exact = _fit(truth, hidden, "auto", 1, link=link, **exactly)
        true = exact[0]._means(rows)
        for method in ("MCMC", *methods):
            fit, score, seconds = (
                exact if method == "MCMC" else _fit(truth, hidden, method, 1, link=link)
            )
            cells = [label, method, f"{seconds:.1f}", f"{fit.diagnose().max_rhat:.2f}"]
            cells += [f"{score:.3f}", str(len(fit.features()))]
            if method != "MCMC":
                rates = fit._means(rows)
                miss = np.sqrt(np.mean((rates.mean(0) - true.mean(0)) ** 2 / true.var(0)))
                widths = [np.median(_width(rates) / _width(true))]
                for name in ("alpha", "loading_mean"):
                    widths.append(_width(fit._variable(name)) / _width(exact[0]._variable(name)))
                cells += [str(_shared(fit, exact[0])), *(f"{v:.2f}" for v in (miss, *widths))]
            print(f"| {' | '.join(cells)} |", flush=True)
