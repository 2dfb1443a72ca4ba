"""The speed of `ibp` and `glfm`, beside the GLFM authors' C++."""

import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr
from threadpoolctl import threadpool_limits

import bayeszoo as bz
from bayeszoo.datasets.images import PATTERNS, images
from bayeszoo.inference.sampling import Sampler, Settings
from bayeszoo.models.features._laws import Law
from benchmarks import glfm_peer, mixed
from benchmarks.samplers import timed
from benchmarks.whole import HEADER, measure

SWEEP_TARGET, TIME_TARGET = 10, 5
"""How many times faster a sweep is to be, and how much sooner the C++'s best score is to come."""

_ONE_CHAIN = {"chains": 1, "cores": 1, "random_seed": 1, "progressbar": False}
_SLOTS = (10, 32)  # the C++ leaves two unused: its demos' room, and about our default truncation
_HIDDEN = 0.2
_FIT = (
    "import bayeszoo as bz, numpy as np; "
    "f = bz.fit('ibp', np.load('x.npy'), random_seed=1); "
    "print(len(f.features()), 'features;', f.diagnose())"
)


def _verdict(ratio, target):
    return f"{ratio:.1f}x: target {'met' if ratio >= target else 'MISSED'}"


def _recovered(features):
    """How many planted patterns a row of (feature, pixel) matches, in either orientation."""
    alike = np.corrcoef(PATTERNS, features)[: len(PATTERNS), len(PATTERNS) :]
    return (np.abs(alike) > 0.9).any(1).sum()


def _our_sweep(table):
    """A default chain's sweeps and CPU seconds, and the features of the same fit."""
    model = bz.build("ibp", table)
    step = bz.steps_for(model)[0]
    bz.sample(model, 4, tune=1, **_ONE_CHAIN)
    draws, tune = step.default_draws, step.default_tune_steps
    _, seconds = timed(lambda: bz.sample(model, draws, tune=tune, **_ONE_CHAIN))
    fit = bz.fit("ibp", table, draws=draws, tune=tune, **_ONE_CHAIN)
    return (draws + tune) * step.sweeps, seconds, fit.features()[table.columns].to_numpy()


def _their_sweep(table):
    count = int(np.clip(1_000_000 // len(table), 20, 2000))
    state = glfm_peer.run(table.to_numpy(), ["real"] * table.shape[1], count, _SLOTS[0])
    return state and (count, state.seconds, state.weights[:, 1:, 0].T / state.scale)


@threadpool_limits.wrap(1)
def sweep(sizes, ours=True):
    """One chain of each on simulated images. Our time includes the start and the stored draws."""
    print("| rows | sampler | sweeps | ms a sweep | features | planted ones found | speed |")
    print("|---" * 7 + "|")
    for rows in sizes:
        table, times = images(rows), []
        for name, sampler in {"C++": _their_sweep, "bayeszoo": _our_sweep}.items():
            if name == "C++" and not glfm_peer.installed():
                print(f"| {rows:,} | {name} | {glfm_peer.SKIPPED} | | | | |")
            elif name == "C++" or ours:
                if not (result := sampler(table)):
                    print(f"| {rows:,} | {name} | stopped on an error | | | | |")
                    continue
                count, seconds, features = result
                times.append(1000 * seconds / count)
                speed = _verdict(times[0] / times[1], SWEEP_TARGET) if times[1:] else ""
                found = f"{len(features)} | {_recovered(features)} of {len(PATTERNS)}"
                cells = f"{count:,} | {times[-1]:.3g} | {found} | {speed}"
                print(f"| {rows:,} | {name} | {cells} |", flush=True)


def scaling(sizes):
    """Default fits of simulated images. The targets are linear time, 120 s and 1 GB at 10,000."""
    print(HEADER)
    repr(bz.fit("ibp", images().to_numpy(), draws=10, tune=10, progressbar=False))  # compiles
    for rows in sizes:
        with tempfile.TemporaryDirectory() as folder:
            np.save(Path(folder, "x.npy"), images(rows).to_numpy())
            measure(f"{rows:,} x {PATTERNS.shape[1]}", ["-c", _FIT], folder)


class Result(NamedTuple):
    sweeps: int
    seconds: float
    features: float
    score: float
    note: str = ""


def _their_run(table, slots, length):
    if not (state := glfm_peer.run(table.values, table.kinds, length, slots)):
        return None
    last, averaged = table.scores(state)
    note = f"last state alone {last:.3f}"
    return Result(length, state.seconds, len(state.on) - 1, max(last, averaged), note)


def _our_run(case, truncation, length):
    options = {"chains": 1, "draws": length, "tune": length, "truncation": truncation}
    fit, whole = timed(lambda: case.fit(**options))
    # The same seed and settings, so the same chain.
    sampler = Sampler(fit.model, Settings(length, length, 1, 1, False), "auto", None, True, ["z"])
    _, seconds = timed(lambda: sampler.run(np.random.default_rng(1)))
    sweeps = 2 * length * sampler.steps[0].sweeps
    features = float(fit.quantities()["n_features"].mean())
    score = case.score(_bin_probabilities(case, fit))
    return Result(sweeps, seconds, features, score, f"the whole call {whole:.2f} s")


def _bin_probabilities(case, fit):
    """(row, column): the predictive probability of each hidden cell's bin."""
    truth, draws = case.codes(case.truth), fit.row_draws()
    probabilities = np.zeros(truth.shape)
    for j, link in enumerate(fit.links):
        distinct, edges = case.bins(j, whole=link.kind == "count")
        for rows, law in Law.blocks(draws, j, link, np.flatnonzero(case.hidden[:, j])):
            if link.labelled:
                each = np.exp(law.log_likelihood(truth[rows, j]))
            else:
                ends = np.r_[-np.inf, link.latent(edges), np.inf]
                own = distinct.searchsorted(truth[rows, j])
                low, high = ((ends[i] - law.means[..., 0]) / law.sigma for i in (own, own + 1))
                each = ndtr(high) - ndtr(low)
            probabilities[rows, j] = each.mean(0)
    return probabilities


def _ladder(label, run, length, budget):
    """Print and return separate runs of doubling length, while about `budget` seconds last."""
    results, spent, failures = [], 0, 0
    while spent < budget and failures < 3:
        if not (result := run(length)):
            print(f"| {label} | {length:,} | | | | stopped on an error |")
            failures += 1
            continue
        cells = f"{result.seconds:.2f} | {result.features:.0f} | {result.score:.3f} | {result.note}"
        print(f"| {label} | {result.sweeps:,} | {cells} |", flush=True)
        results.append(result)
        spent, length = spent + result.seconds, 2 * length
        if spent + result.seconds > budget:  # the next would overshoot by more than half its time
            break
    return results


def _summary(theirs, ours):
    best = max(theirs, key=lambda result: result.score, default=None)
    ends = [
        f"{end.score:.3f} | {end.seconds:.1f}" if end else "|" for end in (best, ours and ours[-1])
    ]
    race = "|"
    if best and ours:
        reached = next((result.seconds for result in ours if result.score >= best.score), np.inf)
        race = f"{reached:.2f} | {_verdict(best.seconds / reached, TIME_TARGET)}"
    return " | ".join([*ends, race])


@threadpool_limits.wrap(1)
def held_out(folder, tables, budget, truncation, ours=True):
    """The score of a fifth of the cells against the CPU time of one chain.

    Each time is the sampler's, without building the model or scoring. The C++ has `budget` seconds
    for each of its two sizes. Our `truncation` is fixed, as the C++'s is, so no run is a refit.
    """
    print("| table | sampler | sweeps | CPU s | features | score | note |\n" + "|---" * 7 + "|")
    summaries = []
    for name in tables:
        case, theirs, results = mixed.load(folder, name, _HIDDEN), [], []
        if glfm_peer.installed():
            for slots in _SLOTS:
                run = partial(_their_run, glfm_peer.Table(case), slots)
                theirs += _ladder(f"{name} | C++, {slots} slots", run, 4, budget)
        else:
            print(f"| {name} | C++ | | | | | {glfm_peer.SKIPPED} |")
        if ours:
            run = partial(_our_run, case, truncation)
            run(4)  # compiles
            results = _ladder(f"{name} | bayeszoo", run, 4, budget / 2)
        summaries.append(f"| {name} | {_summary(theirs, results)} |")
    print(
        "\n| table | C++'s best score | after, s | our last score | after, s | "
        "we reach theirs after, s | speed |\n" + "|---" * 7 + "|",
        *summaries,
        sep="\n",
    )
