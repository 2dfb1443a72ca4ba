"""Effective samples per CPU second, side by side."""

from functools import partial

import numpy as np
from arviz_stats.base import array_stats

from benchmarks import samplers
from benchmarks.cases import table

TARGETS = {"galaxies": 2, "faithful": 2, "penguins": 2, "10000": 10}
"""Times the best BNPmix method, on the density and on the cluster count."""

_ONE_COLUMN = {"galaxies": 5000, "faithful": 5000}
_DRAWS = {"galaxies": 10_000, "faithful": 10_000, "penguins": 10_000}


def _bnpmix(method):
    return lambda rows, draws: samplers.r_script("bnpmix.R", rows, draws, method)


# By contender: its function, the R package it needs, and its draws a chain in each case.
CONTENDERS = {
    "bayeszoo": (samplers.bayeszoo, None, _DRAWS | {"10000": 2000}),
    "bayeszoo, default call": (samplers.bayeszoo, None, dict.fromkeys(TARGETS)),
    "bz.sample, graph by hand": (samplers.sample_by_hand, None, _ONE_COLUMN),
    "BNPmix MAR": (_bnpmix("MAR"), "BNPmix", _DRAWS | {"10000": 100}),
    "BNPmix ICS": (_bnpmix("ICS"), "BNPmix", _DRAWS | {"10000": 4000}),
    "BNPmix SLI": (_bnpmix("SLI"), "BNPmix", _DRAWS | {"10000": 4000}),
    "NIMBLE": (partial(samplers.r_script, "nimble.R"), "nimble", _ONE_COLUMN),
    "PyMC + nutpie": (samplers.plain_pymc, None, dict.fromkeys(_ONE_COLUMN, 1000)),
}


def efficiency(draws, seconds):
    """The smallest bulk ESS a second over the last axis, and the largest R-hat."""
    axes = {"chain_axis": 0, "draw_axis": 1}
    return np.min(array_stats.ess(draws, **axes)) / seconds, np.max(array_stats.rhat(draws, **axes))


def compare(case):
    """Print one case's table, and how the ratio to BNPmix stands against its target."""
    rows, rates = table(case), {}
    print(f"\n{case}: {rows.shape[0]:,} x {rows.shape[1]}; * marks R-hat above 1.01\n")
    print(
        "| sampler | density ESS/s | count ESS/s | mean count | CPU s | set-up s |\n"
        + "|---" * 6
        + "|"
    )
    for name, (sampler, package, draws) in CONTENDERS.items():
        if case not in draws:
            continue
        if package and not samplers.r_has(package):
            print(f"| {name} | skipped: R has no {package} | | | | |")
            continue
        run = sampler(rows, draws[case])
        figures = [efficiency(part, run.seconds) for part in (run.density, run.count)]
        rates[name] = np.array([rate for rate, _ in figures])
        cells = " | ".join(
            f"{rate:,.{int(rate < 10)}f}{'*' * int(rhat > 1.01)}" for rate, rhat in figures
        )
        print(
            f"| {name} | {cells} | {run.count.mean():.2f} | {run.seconds:.1f} | "
            f"{run.compiling:.1f} |",
            flush=True,
        )
    # A peer counts even if it has not converged, which can only flatter it.
    if peers := [rate for name, rate in rates.items() if name.startswith("BNPmix")]:
        ratios = rates["bayeszoo"] / np.max(peers, axis=0)
        verdict = "met" if ratios.min() >= TARGETS[case] else "MISSED"
        print(f"\n{ratios[0]:.1f}x and {ratios[1]:.1f}x the best BNPmix: target {verdict}")


def race(ours, peers, target):
    """Print our run and the peers', given as {name: (R package or None, function)}.

    The figure is the least ESS a second over all that a run judges.
    """
    print(
        "| sampler | least ESS/s | least ESS | R-hat | means | CPU s | set-up s |\n"
        + "|---" * 7
        + "|"
    )
    rates = []
    for name, (package, sampler) in ({"bayeszoo": (None, lambda: ours)} | peers).items():
        if package and not samplers.r_has(package):
            print(f"| {name} | skipped: R has no {package} | | | | | |")
            continue
        run = sampler()
        judged = np.dstack([run.density, run.count])
        rate, rhat = efficiency(judged, run.seconds)
        rates.append(rate)
        means = ", ".join(f"{mean:.3g}" for mean in judged.mean((0, 1)))
        cells = f"{rate:.3g} | {rate * run.seconds:.0f} | {rhat:.3f} | {means}"
        print(f"| {name} | {cells} | {run.seconds:.0f} | {run.compiling:.0f} |", flush=True)
    # A peer counts even if it has not converged, which can only flatter it.
    if rates[1:]:
        ratio = rates[0] / max(rates[1:])
        print(f"\n{ratio:,.0f}x the best peer: target {'met' if ratio >= target else 'MISSED'}")
