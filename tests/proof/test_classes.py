"""The latent class step samples the graph's posterior, also after the user has edited the graph."""

import itertools
import logging

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import betaln, gammaln, logsumexp, softmax

import bayeszoo as bz
from bayeszoo.distributions import (
    LatentClasses,
    LogGamma,
    Profiles,
    Sticks,
    leading_weights,
    stick_weights,
)
from bayeszoo.inference.graph import INTERPRETED, point_function
from bayeszoo.inference.kernels.classes.deals import BOTH, MERGE, SPLIT, deal
from bayeszoo.inference.kernels.classes.people import reseat
from bayeszoo.inference.kernels.classes.plan import Plan
from bayeszoo.inference.kernels.draws import index_below
from bayeszoo.inference.kernels.jit import kernel
from bayeszoo.inference.starts import initial_point
from bayeszoo.inference.units import FORWARD
from tests.proof.harness import LIMIT, constrained, joint_test, z_against, z_between

pytestmark = pytest.mark.filterwarnings("ignore:.*diverged")

SIZES, SHAPES = np.array([2, 3, 1, 2]), np.array([1.0, 2.0, 0.7, 1.0, 1.5, 1.0, 0.6, 1.0])
CHANCES, GAMMA, DIRICHLET, HELD = [0, 0.2, 0.5, 0.3], 0.8, [2.0, 1.0, 0.6], [0.6, 0.3, 0.1]
EVERY_MOVE = Plan(0.5, 0.5, 0.5, 2.0, 0.5, 5)
PRIORS = {
    "count": lambda: leading_weights(
        LogGamma("shares", GAMMA, shape=3), pm.Categorical("count", CHANCES)
    ),
    "sparse": lambda: leading_weights(LogGamma("shares", 0.05, shape=3), 3),
    "process": lambda: stick_weights(Sticks("sticks", pm.Gamma("alpha", 2, 2), shape=2)),
    "sticks": lambda: stick_weights(Sticks("sticks", 1.5, shape=2)),
    "dirichlet": lambda: pm.Dirichlet("shares", DIRICHLET),
    "held": lambda: pm.Data("held", np.array(HELD)),
}


def by_hand(prior, cells, repeats=1, paired=False):
    with pm.Model() as model:
        weights = pm.Deterministic("weights", PRIORS[prior]())
        profiles = Profiles("profiles", SHAPES, SIZES, shape=(3, SIZES.sum()))
        observed = pm.Data("cells", np.array(cells))
        LatentClasses("y", weights, profiles, SIZES, paired, repeats, observed=observed)
    return model


def statistics(draws, data):
    weights, profiles = draws["weights"], draws["profiles"]
    mean = np.einsum("nk,nkl->nl", weights, profiles)
    values = {name: value for name, value in draws.items() if value.ndim == 1}
    values |= {f"share {h}": draws["shares"][:, h] for h in range(3) if "shares" in draws}
    values |= {f"profile {h}": profiles[:, h, h + 1] for h in range(3)}
    spread = np.einsum("nk,nk,nk->n", weights, profiles[..., 0], profiles[..., 2])
    spread -= mean[:, 0] * mean[:, 2]
    alike = ((data[..., 0] == 0) == (data[..., 1] == 0)).mean(1) - 0.5
    return values | {
        "first weight": weights[:, 0],
        "concentration": (weights**2).sum(1),
        "fit": (mean[:, 0] - (data[..., 0] == 0).mean(1)) ** 2,
        "dependence": np.abs(spread),
        "fit of dependence": spread * alike,
    }


def joint_shifts(model, step, count):
    hidden = np.arange(28).reshape(7, 4) % 9 == 3
    return joint_test(model, step, statistics, hide=hidden, count=count, steps=1)


@pytest.mark.parametrize("count", [600, pytest.param(20_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("prior", "paired"),
    [("count", False), ("count", True), ("sparse", False), ("process", True), ("dirichlet", False)],
)
def test_joint_distribution(prior, paired, count):
    model = by_hand(prior, np.zeros((7, 4), int), paired=paired)
    (step,) = bz.steps_for(model)
    assert len(step.vars) == len(model.free_RVs)
    step.plan = EVERY_MOVE
    shifts, moved = joint_shifts(model, step, count)
    assert max(shifts.values()) < LIMIT, shifts
    assert moved.pop("count", 1) > 0.4
    assert min(moved.values()) > 0.99


def test_the_joint_test_sees_a_wrong_prior(monkeypatch):
    model = by_hand("count", np.zeros((7, 4), int))
    (step,) = bz.steps_for(model)
    read = step.graph.log_chances
    monkeypatch.setattr(step.graph, "log_chances", lambda terms: read(terms) + 0.6 * np.arange(4))
    assert max(joint_shifts(model, step, 400)[0].values()) > LIMIT


CELLS, REPEATS = np.array([[0, 0, 0, 1], [1, 2, 0, -1], [1, 1, 0, 0]]), np.array([9, 1, 2])
DRAWN = {  # the levels that each row of CELLS holds, as single draws and as pairs
    False: [[1, 0, 1, 0, 0, 1, 0, 1], [0, 1, 0, 0, 1, 1, 0, 0], [0, 1, 0, 1, 0, 1, 1, 0]],
    True: [[2, 0, 2, 0, 0, 2, 1, 1], [1, 1, 0, 2, 0, 2, 0, 0], [1, 1, 1, 1, 0, 2, 2, 0]],
}


def log_dirichlet_moment(shapes, counts):
    shapes = np.asarray(shapes)
    each = (gammaln(shapes + counts) - gammaln(shapes)).sum(-1)
    return each + gammaln(shapes.sum()) - gammaln(shapes.sum() + counts.sum(-1))


def enumerated(prior, paired):
    """Every allocation's class sizes and tallies, and its posterior by (count, allocation)."""
    ways = [[(a, b, n - a - b) for a in range(n + 1) for b in range(n + 1 - a)] for n in REPEATS]
    held = np.array(list(itertools.product(*ways)))
    sizes, tallies = held.sum(1), held.mT @ np.array(DRAWN[paired])
    logs = -gammaln(held + 1).sum((1, 2))
    for item in np.split(np.arange(SIZES.sum()), SIZES.cumsum()[:-1]):
        logs += log_dirichlet_moment(SHAPES[item], tallies[..., item]).sum(1)
    later = sizes[:, ::-1].cumsum(1)[:, 1::-1]
    labels = {
        "count": [
            np.log(CHANCES[k] * (sizes[:, k:].sum(1) == 0) + 1e-300)
            + log_dirichlet_moment([GAMMA] * k, sizes[:, :k])
            for k in (1, 2, 3)
        ],
        "sticks": [(betaln(1 + sizes[:, :2], 1.5 + later) - betaln(1, 1.5)).sum(1)],
        "dirichlet": [log_dirichlet_moment(DIRICHLET, sizes)],
        "held": [sizes @ np.log(HELD)],
    }
    return sizes, tallies, softmax(logs + np.array(labels[prior]), axis=None)


def started(prior, paired, plan=None):
    model = by_hand(prior, CELLS, REPEATS, paired)
    (step,) = bz.steps_for(model)
    step.plan = plan
    step.setup_chain(np.random.default_rng(1), 0, 0)
    point = initial_point(model)
    return model, step, point | {name: value[0] for name, value in step.run(point, 1).items()}


@kernel
def labels_alone(rng, data, prior, classes, pool, kinds, guided, draws):
    sizes = np.empty((draws, 3))
    for draw in range(draws):
        for _ in range((3 if guided else 30) * len(kinds)):
            deal(rng, data, prior, classes, pool, kinds[index_below(rng, len(kinds))], guided)
        if not len(kinds):
            reseat(rng, data, prior, classes)
        sizes[draw] = classes.sizes
    return sizes


@pytest.mark.parametrize("draws", [20_000, pytest.param(400_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("prior", ["count", "sticks", "dirichlet", "held"])
@pytest.mark.parametrize("move", ["reseat", "blind", "guided", "blind both", "guided both"])
def test_each_move_on_labels_alone(move, prior, draws):
    paired = prior in ("count", "held")
    sizes, _, chances = enumerated(prior, paired)
    step = started(prior, paired)[1]
    kinds = [] if move == "reseat" else [BOTH] if "both" in move else [SPLIT, MERGE]
    chain = step.rng, step._data, step._prior, step._classes, step._pool
    while (step._classes.sizes > 0).sum() != 2:
        labels_alone(*chain, np.zeros(0, int), False, 1)
    drawn = labels_alone(*chain, np.array(kinds, int), "guided" in move, draws)
    # Merging and splitting at once keeps the number of classes.
    chances = chances.sum(0) * ((sizes > 0).sum(1) == 2 if "both" in move else 1)
    measures = [lambda n: (n > 0).sum(1) + 0.0, lambda n: n.max(1), lambda n: (n == 1).sum(1)]
    for measure in measures["both" in move :] + [lambda n: n[:, 0]] * (prior != "count"):
        assert np.ptp(measure(drawn)) > 0
        assert z_against(measure(drawn)[None], np.average(measure(sizes), weights=chances)) < LIMIT


@pytest.mark.parametrize("draws", [5000, pytest.param(200_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("prior", "paired", "plan"),
    [
        ("count", False, Plan()),
        ("count", False, Plan(lightest=200.0)),
        ("count", True, Plan(lightest=200.0)),
        ("count", True, Plan(glides=20.0)),
        ("dirichlet", False, Plan(glides=20.0)),
        ("sticks", False, None),
        ("held", True, None),
    ],
)
def test_moves_on_parameters_against_enumeration(prior, paired, plan, draws):
    """A move that is made many times for each Gibbs sweep decides the chain's law."""
    sizes, tallies, chances = enumerated(prior, paired)
    model, step, point = started(prior, paired, plan)
    step.sweeps = 2
    values = step.run(point, draws)
    occupied = chances.sum(0) @ (sizes > 0).sum(1)
    assert z_against(step.report["n_clusters"][None], occupied) < LIMIT
    for count, chance in enumerate(chances.sum(1) if prior == "count" else [], 1):
        assert z_against(values["count"][None] == count, chance) < LIMIT
    if prior == "dirichlet":
        weights = (DIRICHLET + sizes) / (sum(DIRICHLET) + REPEATS.sum())
        first = (SHAPES[0] + tallies[..., 0]) / (SHAPES[:2].sum() + tallies[..., :2].sum(-1))
        drawn = constrained(model, values)
        mean = (drawn["weights"] * drawn["profiles"][..., 0]).sum(1)
        assert z_against(mean[None], chances[0] @ (weights * first).sum(1)) < LIMIT
        assert z_against(drawn["weights"][None, :, 2], chances[0] @ weights[:, 2]) < LIMIT


def test_the_count_of_a_tiny_table():
    table = pd.DataFrame([[1, 1, 1]] * 2 + [[0, 0, 0]] * 2)
    model = bz.build("latent_class", table, priors={"n_classes": "DiscreteUniform(1, 3)"})
    counts = bz.sample(model, 1000, tune=10, chains=2, random_seed=1)["posterior"]["n_classes"]
    for count, chance in {1: 0.10463, 2: 0.39003, 3: 0.50534}.items():
        assert z_against(counts == count, chance) < LIMIT


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("prior", ["count", "process"])
def test_reports_the_graphs_likelihood(prior, paired):
    model, step, point = started(prior, paired, EVERY_MOVE)
    density = point_function(model, {"y": pm.logp(model["y"], CELLS).sum()})
    for _ in range(10):
        point, (report,) = step.step(point)
        assert report["log_likelihood"] == pytest.approx(density(point)["y"], rel=1e-9)


@pytest.mark.parametrize("paired", [False, True])
def test_the_density_sums_to_one_and_gaps_are_summed_out(paired):
    outcomes = SIZES * (SIZES + 1) // 2 if paired else SIZES
    cells = np.array(list(itertools.product(*(range(-1, n + 1) for n in outcomes))))
    profiles = pm.draw(Profiles.dist(SHAPES, SIZES, shape=(3, 8)), random_seed=1, **FORWARD)
    logs = pm.logp(LatentClasses.dist(HELD, profiles, SIZES, paired), cells).eval(mode=INTERPRETED)
    assert logsumexp(logs[(cells >= 0).all(1)]) == pytest.approx(0, abs=1e-12)
    logs = logs.reshape(outcomes + 2)
    assert logs[1, 0, 1, 2] == pytest.approx(logsumexp(logs[1, 1:, 1, 2]))
    parts = zip(*(np.split(a, SIZES.cumsum()[:-1]) for a in (profiles[0], SHAPES)), strict=True)
    own = pm.logp(Profiles.dist(SHAPES, SIZES), profiles[0]).eval(mode=INTERPRETED)
    assert own == pytest.approx(sum(stats.dirichlet.logpdf(*p) for p in parts if len(p[0]) > 1))


def summaries(tree):
    weights, profiles = (tree["posterior"][name].values for name in ("weights", "profiles"))
    pair = (weights * profiles[..., 0] * profiles[..., 2]).sum(-1)
    return weights.max(-1), (weights * profiles[..., 1]).sum(-1), pair


@pytest.mark.slow
def test_agrees_with_nuts_on_a_crowded_table():
    """Many individuals to a pattern, so the step glides."""
    model = bz.build("latent_class", bz.datasets.load("values"), weights="Freq", classes=2)
    ours, nuts = (
        bz.sample(model, 1000, tune=300, chains=2, random_seed=1, method=method)
        for method in ("auto", "nuts")
    )
    assert max(map(z_between, summaries(ours), summaries(nuts))) < LIMIT


SHAPE_NAMES = {"gamma", "profile_shape"}


def claimed(model):
    return {model.values_to_rvs[v].name for step in bz.steps_for(model) for v in step.vars}


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({"priors": {"n_classes": "Geometric(0.1)"}}, set()),
        ({"priors": {"n_classes": 2}}, set()),
        ({"priors": {"gamma": "Gamma(2, 2)", "profile_shape": "Gamma(2, 2)"}}, SHAPE_NAMES),
        ({"prior": "dp", "priors": {"alpha": "LogNormal(0, 1)"}}, set()),
        ({"prior": "sparse"}, set()),
        ({"classes": 1}, set()),
        ({"classes": 2, "priors": {"weights": "Dirichlet([3, 1])"}}, set()),
    ],
)
def test_claims_under_other_priors(options, left):
    model = bz.build("latent_class", bz.datasets.load("values"), weights="Freq", **options)
    assert claimed(model) == {rv.name for rv in model.free_RVs} - left


@pytest.mark.parametrize("draws", [0, pytest.param(3000, marks=pytest.mark.slow)])
def test_a_count_that_something_else_reads_is_left_to_pymc(caplog, draws):
    with by_hand("count", CELLS, REPEATS) as model:
        pm.Potential("penalty", -1.0 * model["count"])
    with caplog.at_level(logging.WARNING, "bayeszoo"):
        assert claimed(model) == {"shares", "profiles"}
    assert "the potential penalty depends on it" in caplog.text
    if draws:
        chances = enumerated("count", False)[2].sum(1) * np.exp(-np.arange(3))
        counts = bz.sample(model, draws, tune=100, chains=2, random_seed=1)["posterior"]["count"]
        assert z_against(counts, np.average([1, 2, 3], weights=chances)) < LIMIT


def test_declines_what_it_does_not_know():
    with pm.Model() as tempered:
        shares = LogGamma("shares", 1, shape=3)
        weights = leading_weights(shares / 2, pm.Categorical("count", CHANCES))
        profiles = Profiles("profiles", 1, SIZES, shape=(3, 8))
        LatentClasses("y", weights, profiles, SIZES, observed=CELLS)
    assert claimed(tempered) == {"profiles"}
    with by_hand("count", CELLS) as ordered:
        pm.Potential("order", 3 * ordered["profiles"][0, 0])
    assert claimed(ordered) == set()
