"""The factor step against its graph."""

import numpy as np
import pymc as pm
import pytest
from scipy.special import logsumexp, softmax

import bayeszoo as bz
from bayeszoo.distributions import Buffet, Counts, LogLoadings
from bayeszoo.inference.kernels.factors.buffet import BuffetPrior
from bayeszoo.inference.kernels.factors.chain import Schedule
from tests.proof import factors
from tests.proof.factors import MOVES, count_model, hidden, statistics
from tests.proof.harness import LIMIT, joint_test, z_against, z_between

EVERY = Schedule(sweeps=2, pairs=3, restarts=0.5)
CASES = {
    "plain": {},
    "clumps": {"scale": 3.0},
    "large counts": {"scale": 15.0, "columns": 3},
    "extras": {"extras": True, "scale": 1.5},
    "extras, large counts": {"extras": True, "scale": 8.0, "columns": 3},
    "bernoulli": {"link": "bernoulli", "extras": True},
    "held bias": {"held": ["bias"], "scale": 2.0},
    "held loadings": {"held": ["loadings"], "scale": 5.0},
    "held bias, bernoulli": {"held": ["bias"], "link": "bernoulli"},
}
COUNTS = [pytest.param(600, id="short"), pytest.param(20_000, id="long", marks=pytest.mark.slow)]


def shifts_of(options, schedule, masked, count):
    model = count_model(**options)
    (step,) = bz.steps_for(model)
    assert set(step.vars) == set(model.value_vars)
    step.schedule, step.cycles = schedule, 2
    hide = hidden(columns=options.get("columns", 5)) if masked else None
    return joint_test(model, step, statistics, hide=hide, count=count, steps=2)


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_keeps_the_joint_distribution(case, masked, count):
    shifts, moved = shifts_of(CASES[case], EVERY, masked, count)
    assert max(shifts.values()) < LIMIT, shifts
    assert min(moved.values()) > 0.5, moved


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("move", MOVES)
def test_each_move_alone_keeps_the_joint_distribution(move, count):
    shifts, moved = shifts_of(CASES["extras"], MOVES[move], True, count)
    assert max(shifts.values()) < LIMIT, shifts
    assert moved["z"] > 0.3


def test_the_joint_test_finds_a_planted_error(monkeypatch):
    monkeypatch.setattr(BuffetPrior, "refit", lambda self, *_: (self, 0.0))
    assert max(shifts_of({}, MOVES["pairs"], False, 600)[0].values()) > LIMIT


BINARY = np.array([[1.0, 1, 0], [1, 0, 0], [0, 1, 1]])
MIXED = np.array([[4.0, 1, 0], [2, 0, 0], [0, 1, 3]])


def unit_buffet(rows, slots):
    return Buffet("z", 1.0, shape=(rows, slots))


def exact(x, bias):
    every, log_likelihood = factors.log_likelihoods(x, bias=bias)
    log_prior = pm.logp(Buffet.dist(1.0, shape=(3, 2)), every).eval(mode="FAST_COMPILE")
    return every, log_prior + log_likelihood


def summaries(z):
    sizes = z.sum(-2)
    return [
        *((sizes > 0).sum(-1) == k for k in (1, 2)),
        sizes.max(-1),
        *z.sum(-1).T.swapaxes(1, -1),
    ]


@pytest.mark.parametrize(
    ("bias", "evidence", "by_count"),
    [(0, -11.285430, [0, 0.35718, 0.64282]), (0.1, -10.194460, [0.02273, 0.49907, 0.47820])],
)
def test_the_enumeration_has_the_known_values(bias, evidence, by_count):
    every, log_joint = exact(BINARY, bias)
    assert logsumexp(log_joint) == pytest.approx(evidence, abs=1e-6)
    used = every.any(1).sum(1)
    assert np.bincount(used, softmax(log_joint)) == pytest.approx(by_count, abs=1e-5)


@pytest.mark.parametrize("x", [BINARY, MIXED], ids=["binary", "counts"])
@pytest.mark.parametrize("bias", [0, 0.1])
@pytest.mark.parametrize("move", ["scan", "exchange", "all"])
def test_moves_agree_with_enumeration(move, bias, x):
    every, log_joint = exact(x, bias)
    model = factors.fixed_model(x, unit_buffet, bias=bias)
    drawn = factors.chains_of_z(model, MOVES.get(move, EVERY), draws=2000)
    for own, values in zip(summaries(drawn), summaries(every), strict=True):
        assert z_against(own, softmax(log_joint) @ values) < LIMIT


def test_split_merge_alone_agrees_with_enumeration():
    """Without a bias every row has a feature, so split-merge reaches every z."""
    every, log_joint = exact(MIXED, 0)
    drawn = factors.chains_of_z(factors.fixed_model(MIXED, unit_buffet, bias=0), MOVES["pairs"])
    for own, values in zip(summaries(drawn), summaries(every), strict=True):
        assert z_against(own, softmax(log_joint) @ values) < LIMIT


def hand_written(likelihood):
    with pm.Model() as model:
        z = Buffet("z", pm.Gamma("alpha", 4, 2), shape=(3, 4))
        rate = z @ pm.Gamma("loadings", 0.8, 1.5, shape=(4, 3)) + pm.Exponential("bias", 3, shape=3)
        likelihood("x", rate, observed=pm.Data("cells", MIXED))
    return model


def test_a_hand_written_graph_keeps_its_joint_distribution():
    (step,) = bz.steps_for(model := hand_written(Counts))
    shifts, moved = joint_test(model, step, statistics, count=600, steps=1)
    assert set(moved) == {value.name for value in model.value_vars}
    assert max(shifts.values()) < LIMIT, shifts
    ours, pymcs = (
        bz.sample(hand_written(kind), 5, tune=5, chains=1, random_seed=1)["posterior"]
        for kind in (Counts, pm.Poisson)
    )
    assert ours.dataset.equals(pymcs.dataset)


def edited(edit):
    with pm.Model() as model:
        z = Buffet("z", 1.0, np.arange(3) < 3 - (edit == "gated"), shape=(3, 2))
        mean = pm.LogNormal("mean", 0, 0.5)
        loadings = pm.math.exp(LogLoadings("log_loadings", 2.0, mean, shape=(2, 3)))
        bias = pm.Gamma("bias", 2, [4, 8, 2] if edit == "by column" else 4, shape=3)
        rate = (
            z @ loadings
            + bias
            + {"twice": bias, "mean again": mean + np.zeros(3)}.get(edit, 0 * np.ones(3))
        )
        if edit in model.named_vars:
            pm.Potential("tilt", -(model[edit] ** 2).sum())
        Counts("x", rate, observed=MIXED)
    return model


@pytest.mark.parametrize(
    ("edit", "left"),
    [
        ("none", set()),
        ("by column", {"bias"}),
        ("twice", {"bias"}),
        ("bias", {"bias"}),
        ("mean again", {"mean"}),
        ("log_loadings", {"log_loadings", "mean"}),
        ("z", {"z", "log_loadings", "mean", "bias"}),
        ("gated", {"z", "log_loadings", "mean", "bias"}),
    ],
)
def test_the_step_leaves_what_it_does_not_account_for(edit, left):
    model = edited(edit)
    ours = [step for step in bz.steps_for(model) if step.name == "factors"]
    claimed = {model.values_to_rvs[value].name for step in ours for value in step.vars}
    assert {rv.name for rv in model.free_RVs} - claimed == left


@pytest.mark.slow
def test_beside_nuts_it_agrees_with_pymcs_own_samplers():
    model, settings = edited("twice"), {"chains": 2, "random_seed": 1, "progressbar": False}
    ours = bz.sample(model, 1500, tune=300, **settings)["posterior"]
    with model:
        flips = pm.BinaryGibbsMetropolis([model["z"]])
        theirs = pm.sample(2500, tune=300, step=flips, cores=1, **settings)["posterior"]
    for name in ("z", "log_loadings", "bias", "mean"):
        first, second = (p[name].sum(p[name].dims[2:]) for p in (ours, theirs))
        assert z_between(first, second) < LIMIT


def test_pm_sample_makes_the_same_draws():
    model, settings = edited("none"), {"tune": 12, "chains": 1, "random_seed": 3}
    ours = bz.sample(model, 20, initvals={}, progressbar=False, **settings)
    theirs = pm.sample(20, step=bz.steps_for(model), model=model, progressbar=False, **settings)
    assert (ours["posterior"]["z"].values == theirs["posterior"]["z"].values).all()
    for name in ("posterior/mean", "sample_stats/log_likelihood"):
        assert ours[name].values == pytest.approx(theirs[name].values)
    last = {v.name: ours["posterior"][v.name].values[0, -1] for v in model.free_RVs}
    rate = last["z"] @ np.exp(last["log_loadings"]) + last["bias"]
    graphs = pm.logp(pm.Poisson.dist(rate), MIXED).sum().eval(mode="FAST_COMPILE")
    assert ours["sample_stats/log_likelihood"].values[0, -1] == pytest.approx(graphs)
