"""The feature step against its graph: joint tests, and each move against enumeration."""

import itertools

import numpy as np
import pymc as pm
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import bayeszoo as bz
from bayeszoo.distributions import Buffet, Link, LinkedNormal
from bayeszoo.inference.graph import over_draws
from bayeszoo.inference.kernels.features.chain import SCHEDULE
from bayeszoo.inference.starts import initial_point
from bayeszoo.inference.steps.features import FeatureStep
from tests.proof.features import LABELLED, MIXED, REAL, WIDE, statistics, table_model
from tests.proof.harness import LIMIT, joint_test, z_against, z_between

CASES = {
    "real": {"links": REAL},
    "no bias": {"links": REAL, "bias": False, "offset": True},
    "untied": {"links": REAL, "weights": "untied"},
    "mixed": {"links": MIXED},
    "labelled": {"links": LABELLED, "offset": True},
    "labelled, no bias": {"links": LABELLED, "bias": False},
    "wide": {"links": WIDE},
    "held": {"links": MIXED, "weights": "held"},
    "trial": {"links": MIXED[1:4], "treated": 4, "slots": 3},
}


def shifts(case, count, seed=0, change=None):
    model = table_model(**CASES[case])
    (step,) = bz.steps_for(model)
    assert len(step.vars) == len(model.free_RVs)
    if change:
        change(step)
    hide = np.random.default_rng(1).random(step.observed.shape) < 0.15
    return joint_test(model, step, statistics, hide=hide, count=count, steps=2, seed=seed)


@pytest.mark.parametrize("count", [700, pytest.param(20_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", CASES)
def test_joint(case, count):
    found, moved = shifts(case, count)
    assert max(found.values()) < LIMIT, sorted(found.items(), key=lambda item: -item[1])[:4]
    assert min(moved.values()) > 0.4


def test_joint_with_the_moves_on_whole_features_alone():
    def only_moves(step):
        step.schedule = dict.fromkeys(("complement", "xor", "split", "birth", "switch"), 4)

    for case in ("real", "trial"):
        assert max(shifts(case, 1000, change=only_moves)[0].values()) < LIMIT


def test_joint_test_sees_a_wrong_count_of_rows():
    def miscount(step):
        def problem():
            cells, prior = FeatureStep._problem(step)
            return cells, prior._replace(rows=prior.rows + 3)

        step._problem = problem

    assert max(shifts("real", 700, change=miscount)[0].values()) > LIMIT


X = np.array([[1.0, 0.0], [1.0, 1.0], [0.0, 1.0], [2.0, -1.0]])
TREATED = np.array([0, 0, 1, 1])


def tiny(rows, slots, treatment_slots=0, bias=False):
    """Noise sd 0.5, weights' sd 1 (1.5 for the treated) and alpha 1."""
    with pm.Model() as model:
        mu = Buffet("z", 1.0, shape=(rows, slots)) @ pm.Normal("b", 0, 1, shape=(slots, 2))
        if treatment_slots:
            w = Buffet("w", 1.0, TREATED, shape=(rows, treatment_slots))
            mu += w @ pm.Normal("c", 0, 1.5, shape=(treatment_slots, 2))
        if bias:
            mu += pm.Normal("bias", 0, 1, shape=2)
        pm.Normal("x", mu, 0.5, observed=X[:rows])
    return model


def enumerated(model):
    """Every state of the buffets, and its log density with the weights integrated out."""
    buffets = [rv for rv in model.free_RVs if rv.name in "zw"]
    shapes = [initial_point(model)[rv.name].shape for rv in buffets]
    rows, widths = shapes[0][0], [shape[1] for shape in shapes]
    states = np.array(list(itertools.product((0, 1), repeat=rows * sum(widths))), np.int8)
    states = states.reshape(-1, rows, sum(widths))
    parts = dict(zip(buffets, np.split(states, np.cumsum(widths)[:-1], axis=2), strict=True))
    logs = over_draws([sum(pm.logp(rv, rv) for rv in buffets)], parts, len(states))[0].copy()
    variances = np.repeat([1.0, 2.25][: len(widths)], widths)
    for i in np.flatnonzero(np.isfinite(logs)):
        cov = (states[i] * variances) @ states[i].T + 0.25 * np.eye(rows)
        logs[i] += multivariate_normal(cov=cov + ("bias" in model)).logpdf(X[:rows].T).sum()
    return states, logs


def test_enumeration_has_the_specified_values():
    states, logs = enumerated(tiny(3, 2))
    used = np.bincount(states.any(1).sum(1), np.exp(logs - logsumexp(logs)))
    assert logsumexp(logs) == pytest.approx(-7.781620, abs=1e-6)
    assert used == pytest.approx([0.04334, 0.59802, 0.35864], abs=1e-5)


def summaries(states):
    sizes = states.sum(1)
    overlap = np.einsum("snk,snl->skl", states, states)
    shared = np.einsum("snk,smk->snm", states, states)
    parts = [(sizes > 0).sum(1), sizes[:, 0], sizes[:, -1], overlap[:, 0, 1], overlap[:, 0, -1]]
    return np.column_stack([*parts, shared[:, 0, 0], shared[:, 0, 1], shared[:, 2, 3]]).astype(
        float
    )


@pytest.mark.parametrize("move", list(SCHEDULE)[:7])
@pytest.mark.parametrize("count", [2500, pytest.param(50_000, marks=pytest.mark.slow)])
def test_each_move_keeps_the_exact_posterior(move, count):
    model = tiny(4, 2, 2, bias=True) if move in ("switch", "xor") else tiny(4, 3, bias=True)
    (step,) = bz.steps_for(model)
    states, logs = enumerated(model)
    masses, rng = np.exp(logs - logsumexp(logs)), np.random.default_rng(0)
    step.setup_chain(rng, 0, 0)
    step.run(initial_point(model), 1)
    chain, before = step._chain, states[rng.choice(len(states), count, p=masses)]
    after = before.copy()
    for state in after:
        chain.state.z[:, : state.shape[1]] = state
        moved = type(chain)(rng, chain.cells, chain.prior, chain.state).advance(1, 1, {move: 10})
        state[:] = moved.z[0, :, : state.shape[1]]
    assert (before != after).any((1, 2)).mean() > 0.2
    change = summaries(after) - summaries(before)
    assert (abs(change.mean(0)) <= LIMIT * change.std(0) / np.sqrt(count)).all()


def test_two_and_two_patients_match_enumeration():
    model = tiny(4, 1, 1)
    states, logs = enumerated(model)
    exact = np.tensordot(np.exp(logs - logsumexp(logs)), states, 1)
    posterior = bz.sample(model, 1500, random_seed=1)["posterior"]
    for row, (k, name) in itertools.product(range(4), enumerate("zw")):
        assert z_against(posterior[name][:, :, row, 0], exact[row, k]) < LIMIT


def test_with_every_cell_missing_the_draws_have_the_priors_moments():
    rows, slots, alpha = 12, 10, 2.0
    with pm.Model() as model:
        z = Buffet("z", alpha, shape=(rows, slots))
        cells = pm.Data("cells", np.ones((rows, 2)))
        LinkedNormal("x", z @ pm.Normal("b", shape=(slots, 2)), 1.0, [Link()] * 2, observed=cells)
    cells.set_value(np.full((rows, 2), np.nan))
    z, shape = bz.sample(model, 1500, random_seed=1)["posterior"]["z"].values, alpha / slots
    unused = np.prod(np.arange(1, rows + 1) / (np.arange(1, rows + 1) + shape))
    assert z_against(z.sum(3).mean(2), alpha / (1 + shape)) < LIMIT
    assert z_against(z.any(2).sum(2), slots * (1 - unused)) < LIMIT


@pytest.mark.slow
def test_censored_cells_agree_with_pymcs_own_samplers():
    x = np.array([[0.3, 2], [1.5, 0], [2.5, 4], [0.9, 1], [4.0, 3], [0.2, 6]])
    censored = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [1, 0], [0, 0]])
    with pm.Model() as model:
        z, sigma = Buffet("z", 1.0, shape=(6, 2)), pm.LogNormal("sigma", 0, 0.3, shape=2)
        mu = pm.Normal("bias", 1, sigma) + z @ pm.Normal("b", 0, sigma, shape=(2, 2))
        links = [Link("positive", log=True), Link("count", unit=2.0)]
        LinkedNormal("x", mu, sigma, links, censored=censored, observed=x)
        steps = [pm.BinaryGibbsMetropolis([z]), pm.Slice([sigma, model["bias"], model["b"]])]
        settings = {
            "chains": 2,
            "cores": 1,
            "progressbar": False,
            "compute_convergence_checks": False,
        }
        theirs = pm.sample(2000, tune=200, step=steps, random_seed=1, **settings)["posterior"]
    ours = bz.sample(model, random_seed=1)["posterior"]
    for name, column in itertools.product(("bias", "sigma"), (0, 1)):
        assert z_between(ours[name][..., column], theirs[name][..., column]) < LIMIT
    for row in range(6):
        assert z_between(*(p["z"].values[:, :, row].sum(-1) for p in (ours, theirs))) < LIMIT
