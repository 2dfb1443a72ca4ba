"""The moves on rows with counts sample the graph's posterior."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import betaln, gammaln, softmax

import bayeszoo as bz
from bayeszoo.inference.kernels.tallied import chain
from tests.proof.harness import LIMIT, joint_test, slow, z_against
from tests.proof.mixtures import statistics_of


@pytest.fixture
def never_expanded(monkeypatch):
    monkeypatch.setattr(chain, "worth_expanding", lambda *_: False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("pitman_yor_mixture", {"truncation": 4, "resolution": 0}),
        ("dp_mixture", {"truncation": 4, "resolution": 3.0, "covariance": "shared"}),
    ],
)
def test_paths_alone_keep_the_joint_law(name, options, never_expanded, monkeypatch):
    monkeypatch.setattr(chain, "_MOVES", 0)
    table = pd.DataFrame({"x": np.random.default_rng(0).normal(10, 3, 12), "n": 1})
    model = bz.build(name, table, weights="n", **options)
    (step,) = bz.steps_for(model)
    shifts, moved = joint_test(model, step, statistics_of(model), count=1000, steps=1)
    assert max(shifts.values()) < LIMIT, shifts
    assert moved["mu"] > 0.9


def enumerated(values, counts):
    """Of two components, summed over each value's split: E[w0 w1], E[w . mu^2], E[w . variance]."""
    centre = np.average(values, weights=counts)
    x, total = values - centre, counts.sum()
    first = np.indices(counts + 1).reshape(len(counts), -1).T
    sides = np.stack([first, counts - first])
    n, sums = sides.sum(-1), sides @ x
    kappa, shape = 0.1 + n, 2 + n / 2
    rate = 0.25 * np.average(x**2, weights=counts) + (sides @ x**2 - sums**2 / kappa) / 2
    logs = gammaln(shape) - shape * np.log(rate) - np.log(kappa) / 2 - gammaln(sides + 1).sum(-1)
    chance = softmax(logs.sum(0) + betaln(*(n + 1)))
    weight, variance = (n + 1) / (total + 2), rate / (shape - 1)
    square = (centre + sums / kappa) ** 2 + variance / kappa
    both = weight.prod(0) * (total + 2) / (total + 3)
    return [chance @ term for term in (both, (weight * square).sum(0), (weight * variance).sum(0))]


@pytest.mark.parametrize(("moves", "draws"), [(100, 150), slow(0, 1000), slow(100, 1000)])
def test_a_tally_against_enumeration(moves, draws, never_expanded, monkeypatch):
    monkeypatch.setattr(chain, "_MOVES", moves)
    values, counts = np.array([-1.0, -0.4, 0.1, 0.8, 2.0]), np.array([5, 11, 14, 8, 4])
    table = pd.DataFrame({"x": values, "n": counts})
    model = bz.build("gaussian_mixture", table, weights="n", resolution=0)
    posterior = bz.sample(model, draws=draws, chains=2, random_seed=1, progressbar=False).posterior
    w, mu, variance = (posterior[name].values for name in ("weights", "mu", "variance"))
    found = w.prod(-1), (w * mu**2).sum(-1), (w * variance).sum(-1)
    for own, exact in zip(found, enumerated(values, counts), strict=True):
        assert z_against(own, exact) < LIMIT


def test_without_free_weights_a_large_tally_is_left_to_nuts():
    table = pd.DataFrame({"x": [0.0, 1, 2], "n": [1000, 2000, 500]})
    assert bz.steps_for(bz.build("gaussian_mixture", table, weights="n"))
    assert not bz.steps_for(bz.build("gaussian_mixture", table, weights="n", components=1))


@pytest.mark.slow
def test_draws_are_the_same_cold_and_warm(tmp_path):
    script = (
        "import numpy as np, pandas as pd, bayeszoo as bz\n"
        "x = np.random.default_rng(0).gamma(3, size=300_000).round(2)\n"
        "table = pd.DataFrame({'x': x}).value_counts().reset_index()\n"
        "model = bz.build('dp_mixture', table, weights='count', truncation=10, resolution=0)\n"
        "tree = bz.sample(model, 15, tune=5, chains=1, random_seed=1, progressbar=False)\n"
        "print(tree.posterior['mu'].sum().item())"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    cold, warm = (
        subprocess.check_output([sys.executable, "-c", script], env=environment) for _ in "12"
    )
    assert float(cold) == float(warm)
