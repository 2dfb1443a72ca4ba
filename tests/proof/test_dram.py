"""DRAM keeps its target, whatever the graph."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo.inference.steps import dram
from bayeszoo.inference.steps.dram import DRAM, second_stage
from tests.odes import CHAIN, table
from tests.proof.harness import LIMIT, joint_test, z_against, z_between


def test_the_second_stage_is_in_detailed_balance():
    """The flow from x to y by way of a refused point is that from y to x by way of the same."""
    rng, law = np.random.default_rng(0), stats.multivariate_normal(np.zeros(2))

    def logp(x):
        return -(np.abs(x).sum() ** 1.5)

    def flow(x, refused, y):
        ratio = second_stage(logp(x), logp(refused), logp(y), refused - x, y - x)
        refusal = 1 - np.exp(logp(refused) - logp(x))
        return np.exp(logp(x) + min(ratio, 0)) * law.pdf(refused - x) * refusal

    for x, y, refused in rng.normal(size=(50, 3, 2)):
        if logp(refused) < min(logp(x), logp(y)):
            assert flow(x, refused, y) == pytest.approx(flow(y, refused, x), rel=1e-9)
        elif logp(refused) < logp(x):
            assert flow(x, refused, y) == 0


@pytest.fixture(scope="module")
def curved():
    with pm.Model() as model:
        x = pm.Normal("x")
        pm.Normal("y", x + x**3 / 4, 1, observed=pm.Data("seen", np.zeros(1)))
        return model, DRAM(moves=10, covariance=4)


def shifts_of(model, step):
    def statistics(draws, data):
        x = draws["x"]
        return {"x": x, "misfit": np.abs(data[:, 0] - x - x**3 / 4)}

    return joint_test(model, step, statistics, count=3000, steps=1)


def test_it_keeps_the_joint(curved):
    shifts, moved = shifts_of(*curved)
    assert max(shifts.values()) < LIMIT
    assert moved["x"] > 0.95


def test_the_proof_fails_if_the_second_try_is_judged_against_the_first(curved, monkeypatch):
    right = dram.second_stage
    monkeypatch.setattr(dram, "second_stage", lambda x, y, *rest: right(x, y, *rest) + (x - y) / 10)
    assert max(shifts_of(*curved)[0].values()) > LIMIT


def test_it_adapts_only_in_tuning_and_blocks_do_not_matter(curved):
    step, runs = curved[1], []
    for sizes in ([40], [1, 9, 30]):
        step.setup_chain(np.random.default_rng(1), 40, 10)
        point = {"x": np.array(0.3)}
        for size in sizes:
            point = {"x": step.run(point, size)["x"][-1]}
        learnt = step.covariance.copy()
        step.stop_tuning()
        runs.append(step.run(point, 10)["x"])
        assert step.covariance == learnt < 4
    assert np.array_equal(*runs)


@pytest.mark.slow
def test_it_keeps_the_joint_of_an_ode():
    data = table([1, 3, 6], B=[0.3, 0.55, 0.4])
    model = bz.build("ode_calibration", data, **CHAIN, noise="lognormal")

    def statistics(draws, data):
        k1, k2, sd = draws["k1"], draws["k2"], draws["noise_sd"][:, 0]
        level = k1 / (k2 - k1) * (np.exp(-3 * k1) - np.exp(-3 * k2))
        return {"k1": k1, "k2": k2, "sd": sd, "misfit": np.log(data[:, 1] / level) / sd}

    shifts, moved = joint_test(model, DRAM(model=model, covariance=np.eye(3) / 4), statistics)
    assert max(shifts.values()) < LIMIT
    assert min(moved.values()) > 0.8


@pytest.mark.slow
def test_it_agrees_with_nuts(example_fit):
    data, options = bz.example("ode_calibration")
    fit = bz.fit("ode_calibration", data, method="dram", random_seed=1, **options)
    assert fit.diagnose().ok
    ours, theirs = (
        np.dstack(list(own.quantities().values())) for own in (fit, example_fit("ode_calibration"))
    )
    for first, second in zip(*(np.moveaxis(own, 2, 0) for own in (ours, theirs)), strict=True):
        assert z_between(first, second) < LIMIT
        assert z_between(abs(first - second.mean()), abs(second - second.mean())) < LIMIT


@pytest.mark.slow
def test_in_pm_sample_beside_another_step_and_on_scales_far_apart():
    with pm.Model():
        flip = pm.Bernoulli("flip", 0.3)
        tiny, wide = pm.Normal("tiny", 1e-6 * flip, 1e-6), pm.Normal("wide", 0, 1e4)
        step, settings = DRAM([tiny, wide]), {"chains": 2, "random_seed": 1, "quiet": True}
        trees = [pm.sample(2000, step=[step], cores=cores, **settings) for cores in (1, 2)]
    draws = trees[0]["posterior"]
    assert z_against(draws["tiny"], 3e-7) < LIMIT
    assert z_against(draws["wide"] ** 2, 1e8) < LIMIT
    assert np.array_equal(draws["wide"], trees[1]["posterior"]["wide"])
    assert 0.2 < trees[0]["sample_stats"]["accepted_first"].mean() < 0.5
