"""opinion_dynamics: whether LOO finds the rule behind the data, the two regimes, and its speed."""

from functools import partial

import pandas as pd

import bayeszoo as bz
from bayeszoo.datasets.debates import debates
from bayeszoo.models.dynamics.opinion_dynamics import society
from benchmarks.samplers import timed

RULES = {
    "variances": {},
    "means": {"moments": 1},
    "degroot": {"rule": "degroot"},
    "bounded_confidence": {"rule": "bounded_confidence"},
}
_fit = partial(
    bz.fit, "opinion_dynamics", bounds=(0, 100), topic="topic", random_seed=1, progressbar=False
)


def rivals(truth="variances", panels=5):
    """Every rule on data from one of them, under default settings."""
    data, fits, seconds = debates(panels, truth), {}, {}
    for name, options in RULES.items():
        fits[name], seconds[name] = timed(partial(_fit, data, **options))
    table = bz.compare(fits)[["elpd_diff", "dse", "ok"]].assign(seconds=pd.Series(seconds))
    print(table.round(1))


def larger(panels=50):
    """A default fit of ten times the example."""
    _fit(debates(panels), draws=4, tune=4)
    fit, seconds = timed(partial(_fit, debates(panels)))
    print(f"{len(fit.data):,} rows: {seconds:.0f} CPU s. {fit.diagnose()}")


def regimes(runs=100):
    """A hundred agents with p = 0.7, after 1,000 exchanges each."""
    society(p=0.7, s0=0.1, runs=1)
    for moments in (1, 2):
        for s0 in (0.03, 0.1, 0.2):
            call = partial(society, p=0.7, s0=s0, moments=moments, runs=runs, random_seed=1)
            found, seconds = timed(call)
            end = found.isel(sweep=-1)
            print(
                f"moments {moments}, s0 {s0}: {end['clusters'].mean():.1f} clusters, consensus "
                f"{end['consensus']:.0%}, {runs * 1e5 / seconds:.2g} exchanges a second"
            )
