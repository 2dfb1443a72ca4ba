"""Accuracy against interpretability: factor models on held-out cells of a matrix of counts."""

import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context

import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

import bayeszoo as bz
from bayeszoo.models.factors._low_rank import DEFAULT_RANK
from bayeszoo.models.factors._low_rank_cells import log_count_mass
from bayeszoo.models.factors._metrics import perplexities, umass
from benchmarks.factor_peers import PEERS, installed
from benchmarks.samplers import timed

BASELINES = ["pmf", "nmf"]
POISSON = ["bep_pfa", "sparse_pfa", "restricted_pfa"]

_HIDDEN = 0.1
_LEAST_RATE = 1e-3  # a point estimate can give a hidden count a rate of 0
_CLOSE = 0.02  # as a share of the log perplexity
_DIGITS = {"log_perplexity": 3, "perplexity": 3, "log_perplexity_nonzero": 3, "coherence": 1}
_DIGITS |= {
    "coherence of means": 1,
    "row-sum KS": 3,
    "features": 1,
    "slots full": 2,
    "R-hat": 2,
    "CPU s": 1,
}


def matrices(folder):
    """Which country has a revealed comparative advantage in which product, in two schemes."""
    sitc, hs = (
        pd.read_csv(folder / f"exports_{name}.csv.gz", dtype={"product": str})
        for name in ("sitc2_4digit_1998_2000", "hs_4digit_1962_1980_2017")
    )
    largest = sitc.groupby("country")["export_usd"].sum().nlargest(126).index
    with warnings.catch_warnings(action="ignore", category=bz.InputWarning):
        return {
            "SITC, 1998 to 2000": bz.datasets.rca(sitc, countries=largest),
            "HS, 2017": bz.datasets.rca(hs, year=2017, min_exports=3e9),
        }


def _peer(name, truth, hidden):
    x = truth.to_numpy(float)
    estimate, seconds = timed(lambda: PEERS[name][0](np.where(hidden, np.nan, x), DEFAULT_RANK))
    values, means = x[hidden], estimate.means[hidden]
    if estimate.sigma:
        scores = log_count_mass(values, means, estimate.sigma)
    else:
        scores = stats.poisson.logpmf(values, np.maximum(means, _LEAST_RATE))
    found = {**perplexities(values, scores), "CPU s": seconds}
    if estimate.loadings is not None:
        found["coherence of means"] = umass(x != 0, estimate.loadings).mean()
        found["features"] = DEFAULT_RANK
    return found


def _model(name, truth, hidden, **options):
    if name in BASELINES:
        options = {key: options[key] for key in options if key not in ("truncation", "link")}
    fit, seconds = timed(
        lambda: bz.fit(name, truth.mask(hidden), cores=1, progressbar=False, **options)
    )
    found = {**fit.perplexity(truth), "coherence": fit.coherence(truth), "CPU s": seconds}
    if len(features := fit.features()):
        found["coherence of means"] = umass(truth.to_numpy() != 0, features.to_numpy()).mean()
    found["R-hat"] = fit.diagnose().max_rhat
    if name in BASELINES:
        found["features"] = fit.options["rank"]
    else:
        found["features"] = float(fit.quantities()["n_features"].mean())
        found["slots full"] = fit.truncation().pressure  # as a share of the draws
        found["row-sum KS"] = fit.row_sums().distance
    return found | {"top": fit.top(8)["column"]}


def _job(truth, options, name, split):
    hidden = np.random.default_rng(split).random(truth.shape) < _HIDDEN
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore", bz.FitWarning)  # the table has R-hat
        warnings.simplefilter("ignore", bz.InputWarning)  # hiding cells empties some columns
        if name in PEERS:
            return _peer(name, truth, hidden)
        return _model(name, truth, hidden, random_seed=split, **options)


def held_out(label, truth, models, splits, cores, **options):
    """Print the table of these models and the peers; return it by (method, split)."""
    absent = {name: package for name, (_, package) in PEERS.items() if not installed(package)}
    jobs = list(product([*models, *(name for name in PEERS if name not in absent)], range(splits)))
    with ProcessPoolExecutor(cores, get_context("spawn")) as pool:
        rows = list(pool.map(partial(_job, truth, options), *zip(*jobs, strict=True)))
    table = pd.DataFrame(rows, pd.MultiIndex.from_tuples(jobs))
    shown = [column for column in _DIGITS if column in table]
    print(
        f"\n{label}: {truth.shape[0]} x {truth.shape[1]:,}, {(truth != 0).mean(axis=None):.0%} "
        f"non-zero. Mean ± sd over {splits} splits, each hiding {_HIDDEN:.0%} of the cells. "
        "Lower is better for perplexity and KS, and higher for coherence. "
        "Coherence is averaged over draws; that of means is of the listed features' mean loadings, "
        f"or of a peer's estimate. A peer's rate counts as at least {_LEAST_RATE}.\n"
    )
    print("| method | " + " | ".join(shown) + " |\n" + "|---" * (len(shown) + 1) + "|")
    for name in table.index.unique(0):
        cells = (_spread(table.loc[name, column], _DIGITS[column]) for column in shown)
        print(f"| {name} | " + " | ".join(cells) + " |")
    for name, package in absent.items():
        print(f"| {name} | skipped: {package} is not installed " + "|" * len(shown))
    return table


def _spread(values, digits):
    if values.isna().all():
        return ""
    if np.isinf(values).any():  # R-hat, where chains keep to different numbers of features
        return "inf"
    sd = f" ± {values.std(skipna=False):.{digits}f}" if values.nunique(dropna=False) > 1 else ""
    return f"{values.mean(skipna=False):.{digits}f}{sd}"


def orderings(table):
    """What the thesis found, a sentence each, and whether it holds here."""
    by = {column: table[column].unstack(0) for column in _DIGITS if column in table}

    def lead(column, first, second):
        gaps = by[column][first] - by[column][second]
        return gaps.mean(), (
            f"{first} less {second} is {_spread(gaps, _DIGITS[column])}, and positive in "
            f"{(gaps > 0).sum()} of {len(gaps)} splits"
        )

    coherence = by["coherence"].mean()
    gap, words = lead("coherence", coherence[POISSON].idxmin(), coherence[BASELINES].idxmax())
    yield "Every Poisson model is more coherent than pmf and nmf", gap > 0, words
    rival = coherence[[*BASELINES, *POISSON]].drop("restricted_pfa").idxmax()
    gap, words = lead("coherence", "restricted_pfa", rival)
    yield "restricted_pfa is the most coherent of the five", gap > 0, words
    gap, words = lead("log_perplexity", "restricted_pfa", "bep_pfa")
    close = abs(gap) <= _CLOSE * by["log_perplexity"]["bep_pfa"].mean()
    yield f"Its log perplexity is within {_CLOSE:.0%} of bep_pfa's", close, words
    gap, words = lead("row-sum KS", "bep_pfa", "restricted_pfa")
    yield "Its row sums are nearer the data's than bep_pfa's, by KS distance", gap > 0, words


def compare(folder, splits, cores, **options):
    """The thesis's table, on other trade matrices and with our definitions of its metrics."""
    for label, truth in matrices(folder).items():
        table = held_out(label, truth, [*BASELINES, *POISSON], splits, cores, **options)
        print()
        for claim, holds, evidence in orderings(table):
            print(f"- {claim}: {'holds' if holds else 'DOES NOT HOLD'} ({evidence}).", flush=True)


def text(splits, cores, **options):
    """The same table for words in news stories, then each Poisson model's top words."""
    if not installed("lda"):
        print("Skipped: lda, which has the Reuters counts, is not installed.")
        return
    from lda import datasets

    counts = pd.DataFrame(datasets.load_reuters(), columns=datasets.load_reuters_vocab())
    table = held_out("Reuters", counts, [*BASELINES, *POISSON], splits, cores, **options)
    for name in POISSON:
        print(f"\nThe strongest features of {name}, in the first split:\n")
        words = table.loc[(name, 0), "top"].groupby("feature", sort=False).agg(" ".join)
        print(*(f"- {feature}: {line}" for feature, line in words.head(12).items()), sep="\n")
