"""The speed of the Poisson factor models: one sweep, and whole default fits."""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import bayeszoo as bz
from bayeszoo.datasets import capabilities
from bayeszoo.inference.starts import initial_point
from benchmarks import factor_peers, trade
from benchmarks.samplers import timed
from benchmarks.whole import HEADER, measure

SMALL, LARGE, FEATURES = (126, 744), (123, 4890), 15
JAGS_TARGET, HPFREC_TARGET = 300, 2
"""How many of our sweeps are to fit in one of JAGS's, and in one iteration of hpfrec."""

_DENSITY = 0.23
_MEGABYTES = 2000
_ALIKE = 0.9  # the correlation from which a feature's loadings are the planted ones
_ROOT = Path(__file__).parents[1]


def _our_sweep(table, sweeps):
    """CPU seconds of a warm bep_pfa chain's draw with one sweep, and the features in use."""
    model, rng = bz.build("bep_pfa", table), np.random.default_rng(1)
    (step,) = bz.steps_for(model)
    step.setup_chain(rng, sweeps, sweeps)
    point = initial_point(model)
    point |= step.disperse(point, 1, rng)
    point |= {name: value[-1] for name, value in step.run(point, 1, sweeps // 4 + 1).items()}
    step.stop_tuning()
    pairs = -(-step.schedule.pairs // step.schedule.sweeps)  # a sweep's share, rounded up
    step.cycles, step.schedule = 1, step.schedule._replace(sweeps=1, pairs=pairs)
    last, seconds = timed(lambda: step.run(point, 1, sweeps))
    return seconds / sweeps, last["z"][0].any(0).sum()


def _against(theirs, ours, target, absent):
    if theirs is None:
        return f"{absent} | "
    verdict = "met" if theirs >= target * ours else "MISSED"
    return f"{1000 * theirs:,.1f} | {theirs / ours:,.1f}x: {verdict}"


@threadpool_limits.wrap(1)
def sweep(sweeps, large_jags):
    """Simulated matrices, as counts and cut down to zeros and ones.

    Our sweep has the rows, the split-merge proposals, the hyperparameters and the loadings, in 40
    slots. The peers are given the planted number of features.
    """
    print(
        f"| matrix | non-zero | features in use | our ms | JAGS ms | target {JAGS_TARGET}x | "
        f"hpfrec ms | target {HPFREC_TARGET}x |\n" + "|---" * 8 + "|"
    )
    for size in (SMALL, LARGE):
        counts = capabilities(*size, FEATURES, density=_DENSITY)
        for kind, table in {"counts": counts, "0/1": counts.clip(upper=1)}.items():
            x, (ours, used) = table.to_numpy(), _our_sweep(table, sweeps)
            asked = size == SMALL or large_jags
            jags = factor_peers.jags_sweep(x, FEATURES, -(-sweeps // 50)) if asked else None
            hpfrec = factor_peers.hpfrec_iteration(x, FEATURES)
            cells = [
                f"{size[0]} x {size[1]:,}, {kind} | {(x > 0).mean():.0%} | {used}",
                f"{1000 * ours:.2f}",
                _against(
                    jags, ours, JAGS_TARGET, "skipped: R has no rjags" if asked else "not run"
                ),
                _against(hpfrec, ours, HPFREC_TARGET, "skipped: not installed"),
            ]
            print(f"| {' | '.join(cells)} |", flush=True)
    _scaling(sweeps)


def _scaling(sweeps):
    print("\n| matrix | non-zeros | features in use | ms a sweep | ns a non-zero | and feature |")
    print("|---" * 6 + "|")
    cases = [(*SMALL, FEATURES, density) for density in (0.08, _DENSITY, 0.6)]
    cases += [(504, 744, FEATURES, _DENSITY), (126, 2976, FEATURES, _DENSITY)]
    cases += [(*SMALL, features, _DENSITY) for features in (5, 30)]
    for *sizes, density in cases:
        table = capabilities(*sizes, density=density)
        (seconds, used), nonzero = _our_sweep(table, sweeps), np.count_nonzero(table)
        each = 1e9 * seconds / nonzero
        cells = f"{nonzero:,} | {used} | {1000 * seconds:.2f} | {each:.0f} | {each / used:.1f}"
        print(f"| {sizes[0]} x {sizes[1]:,} | {cells} |", flush=True)


def report(path):
    """Make the pickled fit, and say what it found."""
    name, table, loadings, options = pd.read_pickle(path)
    with warnings.catch_warnings(action="ignore"):
        fit = bz.fit(name, table, random_seed=1, progressbar=False, **options)
    features, diagnosis = fit.features(), fit.diagnose()
    words = f"{len(features)} features, {fit.agreement()['agreement'].mean():.0%} shared by chains"
    if loadings is not None:
        alike = np.corrcoef(loadings, features)[: len(loadings), len(loadings) :]
        words += f", {(alike > _ALIKE).any(1).sum()} of the {len(loadings)} planted"
    verdict = "OK" if diagnosis.ok else "NOT OK"
    print(f"{words}; {verdict}: R-hat {diagnosis.max_rhat:.3f}, ESS {diagnosis.min_ess:.0f}")


def _cases(names, folder, sizes):
    """Each one's label, model, table, planted loadings, options and target in seconds."""
    if "small" in sizes and folder:
        label, table = next(iter(trade.matrices(folder).items()))
        label += f" ({len(table)} x {table.shape[1]})"
        yield from ((label, name, table, None, {}, 60) for name in names)
    for key, size, seconds in (("small", SMALL, 60), ("large", LARGE, 300)):
        if key in sizes:
            planted = capabilities(*size, FEATURES, truth=True)
            label = f"{size[0]} x {size[1]:,} simulated"
            yield from (
                (label, name, planted.data, planted.loadings, {}, seconds) for name in names
            )
    if "panel" in sizes:
        planted = capabilities(*SMALL, FEATURES, years=45, truth=True)
        label = f"{SMALL[0]} x {SMALL[1]} x 45 years simulated"
        yield label, "dynamic_pfa", planted.data, planted.loadings, {"time": "year"}, 900


def fits(names, folder, sizes, **settings):
    """Each fit in a process of its own, with compiled kernels, features and chain agreement."""
    print(HEADER)
    with tempfile.TemporaryDirectory() as scratch:
        path = str(Path(scratch, "job.pkl"))
        command = ["-c", "import sys, benchmarks.factors as f; f.report(sys.argv[1])", path]
        for label, name, table, loadings, options, seconds in _cases(names, folder, sizes):
            compiling = options | {"draws": 8, "tune": 4, "truncation": 10}
            pd.to_pickle((name, table.iloc[:90, :60], None, compiling), path)
            subprocess.run([sys.executable, *command], cwd=_ROOT, check=True, capture_output=True)
            pd.to_pickle((name, table, loadings, options | settings), path)
            default = all(value is None for value in settings.values())
            measure(f"{name}: {label}", command, _ROOT, targets=default and (seconds, _MEGABYTES))
