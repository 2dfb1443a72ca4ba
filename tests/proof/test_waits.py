"""The step for waits samples the graph's posterior, and the graph is the stated mixture."""

import logging

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import stats
from scipy.special import expit

import bayeszoo as bz
from bayeszoo.distributions import WaitMixture
from bayeszoo.inference.kernels.waits.cells import Cells, chances
from bayeszoo.inference.starts import initial_point
from tests.proof.harness import LIMIT, joint_test, z_between

pytestmark = pytest.mark.filterwarnings("ignore:.*(diverged|uncensored waits|NOT OK)")

ATOMS, SHAPES = np.array([0, 3]), np.array([1, 1, 3, 5])
PAIR = np.tile([1, 0], 6)  # out of order, as a graph by hand may have them
LIMITS = np.array([1, 3, 4, 9, 2, 15, *[1e18] * 6])


def by_hand(held=None):
    """Unequal priors, so that a move that mixed up two components would show."""
    with pm.Model() as model:
        weights = np.full((2, 6), 1 / 6)
        if held != "weights":
            weights = pm.Dirichlet("weights", [0.2, 0.3, 0.3, 1.2, 0.5, 0.8], shape=(2, 6))
        logits = np.array([[-2.0, -1, -1, 0]] * 2)
        if held != "logits":
            logits = pm.Normal("logits", logits, [1.5, 0.7, 1, 1.2], shape=(2, 4))
        steps = pm.Data("steps", np.ones(12, int))
        layout = map(pytensor.shared, (PAIR, LIMITS, np.ones(12)))
        WaitMixture("y", weights, logits, ATOMS, SHAPES, *layout, observed=steps)
    return model


def exact_chances(steps, censored, weights, logits):
    """(..., wait), by SciPy."""
    law, steps = stats.nbinom(SHAPES, expit(logits)[..., None, :]), steps[..., None]
    smooth = np.where(censored[..., None], law.sf(steps - 2), law.pmf(steps - 1))
    atoms = np.where(censored[..., None], steps <= ATOMS, steps == ATOMS)
    return (np.concatenate([atoms, smooth], -1) * weights[..., None, :]).sum(-1)


def statistics(draws, data):
    weights = draws.get("weights", np.full((len(data), 2, 6), 1 / 6))
    logits = draws.get("logits", np.tile([-2.0, -1, -1, 0], (len(data), 2, 1)))
    own = PAIR == 0
    fit = exact_chances(data[:, own], (data >= LIMITS)[:, own], weights[:, 0], logits[:, 0])
    return {
        **{f"weight {j}": weights[:, j % 2, j] for j in range(6)},
        **{f"logit {k}": logits[:, k % 2, k] for k in range(4)},
        "geometric weight": weights[..., 2:4].sum((1, 2)),
        "weighted logit": (weights[..., 2:] * logits).sum((1, 2)),
        "likelihood": np.log(fit).sum(1),
        "likelihood of the censored": np.log(fit[:, :3]).sum(1),
    }


@pytest.mark.parametrize("count", [600, pytest.param(10_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", ["all", "no trades", "weights", "logits"])
def test_joint_distribution(case, count):
    model = by_hand(held=case)
    (step,) = bz.steps_for(model)
    step.sweeps, step.trades = (4, (0, 0)) if case == "no trades" else (1, (30, 30))
    assert len(step.vars) == len(model.free_RVs)
    shifts, moved = joint_test(model, step, statistics, count=count, steps=2)
    assert max(shifts.values()) < LIMIT, shifts
    assert min(moved.values()) > 0.99


def test_the_joint_test_sees_censoring_ignored(monkeypatch):
    model, cells = by_hand(), Cells.of
    (step,) = bz.steps_for(model)
    monkeypatch.setattr(Cells, "of", lambda steps, open_, *rest: cells(steps, open_ & False, *rest))
    assert max(joint_test(model, step, statistics, count=400)[0].values()) > LIMIT


def test_graph_and_kernel_are_the_stated_mixture():
    rng = np.random.default_rng(0)
    weights, logits = rng.dirichlet(np.ones(6), 1), np.array([[-6.0, 3, -1, 0.5]])
    steps, censored = np.array([0, 1, 2, 3, 40, 900, 1, 2, 3, 4, 900]), np.arange(11) > 5
    expected, pair = exact_chances(steps, censored, weights[0], logits[0]), 0 * steps
    limit, repeats = np.where(censored, steps, 1e18), np.arange(1.0, 12)
    law = WaitMixture.dist(weights, logits, ATOMS, SHAPES, pair, limit, repeats)
    graph = pm.logp(law, steps).eval(mode="FAST_COMPILE")
    assert graph == pytest.approx(repeats * np.log(expected), rel=1e-9)
    cells = Cells.of(steps, censored, pair, repeats, 1, (ATOMS, SHAPES))
    assert chances(cells, 0, weights, logits)[0] == pytest.approx(expected, rel=1e-9)


def tied_waits(count):
    """A peak and a long tail, a fifth of them censored."""
    rng = np.random.default_rng(0)
    steps = np.where(rng.random(count) < 0.5, rng.poisson(3, count), rng.geometric(0.06, count))
    limit = rng.geometric(0.03, count)
    waits = {"steps": np.minimum(steps, limit), "censored": steps >= limit}
    return pd.DataFrame({"source": "a", "target": "b", **waits})


def test_reports_the_graphs_likelihood():
    model = bz.build("tail_waiting_times", tied_waits(80))
    (step,) = bz.steps_for(model)
    point, _ = step.step(initial_point(model))
    expected = model.compile_logp(model["y"], mode="FAST_COMPILE")(point)
    assert step.report["log_likelihood"][0] == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(
    ("count", "draws", "options"),
    [
        (150, 300, {"shapes": [1, 5]}),
        (150, 500, {}),
        (150, 300, {"priors": {"spread": "Gamma(8, 4)"}}),
    ],
)
@pytest.mark.slow
def test_agrees_with_nuts(count, draws, options):
    run = {"draws": draws, "tune": 300, "random_seed": 1, "cores": 1} | options
    fits = [
        bz.fit("tail_waiting_times", tied_waits(count), method=method, **run)
        for method in ("auto", "nuts")
    ]
    sampler = fits[0].idata["posterior"].attrs["sampler"]
    assert sampler == "waits" + " + nuts" * ("priors" in options)
    ours, nuts = (fit.within([0, 1, 3, 8, 30, 80])["chance"].values[:, :, 0, 1] for fit in fits)
    assert max(z_between(ours[..., i], nuts[..., i]) for i in range(6)) < LIMIT


def test_declines_a_prior_that_it_does_not_know(caplog):
    model = bz.build("tail_waiting_times", tied_waits(80), priors={"logits": "Laplace(-2, 1)"})
    with caplog.at_level(logging.WARNING, "bayeszoo"):
        (step,) = bz.steps_for(model)
    assert "logits (" in caplog.text
    assert step.var_names == ["weights_simplex__"]


def test_refuses_a_pair_that_has_no_mixture():
    model = bz.build("tail_waiting_times", tied_waits(80))
    (step,) = bz.steps_for(model)
    model["pair_of"].set_value(model["pair_of"].get_value() + 1)
    step.setup_chain(np.random.default_rng(0), 0, 0)
    with pytest.raises(ValueError, match="do not fit"):
        step.step(initial_point(model))
