"""The step for mixtures of curves, held to its graph, to enumeration, to NUTS and to the truth."""

import logging
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import betaln, logsumexp, softmax

import bayeszoo as bz
from bayeszoo.datasets.curves import crossing_curves
from bayeszoo.inference.kernels.curves import chain, regression
from bayeszoo.inference.kernels.curves.basis import CHUNK
from bayeszoo.inference.starts import initial_point
from bayeszoo.inference.steps.curves import basis_of
from bayeszoo.models.mixtures._curve_draws import CurveDraws
from tests.proof.curves import graph_kernel, small, statistics_of
from tests.proof.harness import LIMIT, joint_test, z_against, z_between

pytestmark = pytest.mark.filterwarnings("ignore:.*diverged", "ignore::bayeszoo.FitWarning")

SIZES = [500, pytest.param(5000, marks=pytest.mark.slow)]
IDLE = chain.Plan(25, crossovers=0, splits=0, redeal_chance=0.0, sweep=False, swap=False)
MOVES = {
    "sweep": IDLE._replace(sweep=True),
    "crossover": IDLE._replace(crossovers=3),
    "redeal": IDLE._replace(redeal_chance=1.0),
    # Each round's moves on the scales would hide a split that gave the wrong ones.
    "strangers": IDLE._replace(rounds=1, splits=60, twin_share=0.0),
    "twins": IDLE._replace(rounds=1, splits=60, twin_share=1.0),
    "swap": IDLE._replace(swap=True),
}
OTHER_PRIORS = {
    "alpha": "LogNormal(0, 0.5)",
    "sigma": "HalfStudentT(4, 1)",
    "amplitude": "Gamma(3, 1)",
    "length": "Uniform(0.5, 4)",
}
GRAPHS = {
    "one covariate": {},
    "more rows than functions": {"rows": 24, "truncation": 6},
    "two covariates": {"covariates": 2, "rows": 10},
    "inducing points": {"covariates": 3, "rows": 10},
    "one curve": {"truncation": 1, "rows": 20},
    "other priors": {"priors": OTHER_PRIORS},
    "priors by slot": {"priors": {"intercept": "Normal([6, 9, 11, 14], [1, 2, 3, 1])"}},
    "fixed weights": {"priors": {"weights": [0.1, 0.4, 0.2, 0.3]}},
    "fixed scales": {"priors": {"sigma": [0.5, 1, 2, 1], "length": 1.0}},
    "fixed intercept": {"priors": {"intercept": 10.0}},
    "unknown coefficients": {"priors": {"coefficients": "Normal(0.5, 2)"}},
}


def prove(model, **options):
    (step,) = bz.steps_for(model)
    shifts, moved = joint_test(model, step, statistics_of(model), **options)
    worst = max(shifts, key=shifts.get)
    assert shifts[worst] < LIMIT, f"the joint law shifted in {worst}"
    assert min(moved.values()) > 0.9, moved


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize("case", GRAPHS)
def test_step_keeps_the_joint_law(case, count):
    prove(small(**GRAPHS[case]), count=count, steps=3)


@pytest.mark.parametrize("count", [150, pytest.param(2000, marks=pytest.mark.slow)])
def test_step_keeps_the_joint_law_over_several_chunks(count):
    prove(small(rows=CHUNK + 60), count=count, steps=2)


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize("move", [*MOVES, "scales"])
def test_each_move_keeps_the_joint_law(move, count, monkeypatch):
    monkeypatch.setattr(chain.Chain, "plan", lambda *_: MOVES.get(move, IDLE))
    prove(small(rows=8, covariates=2, truncation=5), count=count, steps=1)


@pytest.mark.parametrize("field", ["spread", "laws"])
def test_harness_catches_a_planted_error(field, monkeypatch):
    run, factor = chain.run_rounds, {"spread": 1.4, "laws": np.array([1, 1, 1.4, 1])}[field]

    def wrong(rng, sticks, problem, *rest):
        run(rng, sticks, problem._replace(**{field: factor * getattr(problem, field)}), *rest)

    monkeypatch.setattr(chain, "run_rounds", wrong)
    with pytest.raises(AssertionError, match="shifted"):
        prove(small(), steps=1)


FIVE = pd.DataFrame({"x": [-1.0, -0.6, 0.1, 0.5, 1.2], "y": [-0.9, 0.8, 0.1, -0.5, 1.0]})
SLOTS, ALPHA = 3, 1.5
FIXED = {"alpha": ALPHA, "amplitude": 0.7, "length": 1.0, "intercept": "Normal(0, 0.5)"}
NOISES = {"fixed": 0.4, "free": "LogNormal(-1, 1.2)"}
LABELLINGS = np.array(list(product(range(SLOTS), repeat=len(FIVE))))


def five_points(noise):
    priors = FIXED | {"sigma": NOISES[noise]}
    options = {"outcome": "y", "covariates": "x", "basis_size": 3, "truncation": SLOTS}
    return bz.build("gp_mixture", FIVE, priors=priors, **options)


@cache
def enumerated(noise):
    """Each labelling's probability, with a free noise integrated out by quadrature."""
    basis = basis_of(five_points(noise)["y"])
    cov = 0.7**2 * graph_kernel(basis, FIVE[["x"]].to_numpy(), [1.0]) + 0.5**2
    nodes = np.linspace(-5, 5, 101 if noise == "free" else 1)
    masses = stats.norm.pdf(nodes)
    sigmas = np.exp(-1 + 1.2 * nodes) if noise == "free" else [0.4]

    @cache
    def evidence(*rows):
        y, own = FIVE["y"].to_numpy()[list(rows)], cov[np.ix_(rows, rows)]
        fits = [
            stats.multivariate_normal.logpdf(y, cov=own + s**2 * np.eye(len(y))) for s in sigmas
        ]
        return logsumexp(fits, b=masses / masses.sum())

    def log_posterior(labels):
        counts = np.bincount(labels, minlength=SLOTS)
        prior = betaln(1 + counts, ALPHA + len(labels) - counts.cumsum())[:-1].sum()
        return prior + sum(evidence(*np.flatnonzero(labels == k)) for k in set(labels))

    return softmax([log_posterior(labels) for labels in LABELLINGS])


def features(labels):
    """(labelling, feature): each row's slot, each pair's togetherness, and the curves' number."""
    slots = labels[..., None] == np.arange(SLOTS)
    first, second = np.triu_indices(labels.shape[1], 1)
    number = slots.any(1).sum(1)[:, None] == np.arange(1, SLOTS + 1)
    return np.hstack(
        [slots.reshape(len(labels), -1), labels[:, first] == labels[:, second], number]
    )


@pytest.mark.parametrize("draws", [3000, pytest.param(40_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("move", MOVES)
def test_each_move_agrees_with_enumeration(move, noise, draws, monkeypatch):
    """A draw labels the rows exactly and then repeats the move, so the move has the last word."""
    model, labels, moved, run = five_points(noise), [], [], chain.run_rounds

    def watched(rng, sticks, problem, state, labelling, *rest):
        if len(moved) < 200:
            twin = np.random.default_rng()
            twin.bit_generator.state = rng.bit_generator.state
            start = regression.Curves(*map(np.copy, state))
            run(twin, sticks, problem, start, labelling, *rest[:-1], IDLE._replace(rounds=0))
        before = labelling.labels.copy()
        run(rng, sticks, problem, state, labelling, *rest)
        labels.append(labelling.labels.copy())
        moved.extend([(before != labels[-1]).any()] * (len(moved) < 200))

    monkeypatch.setattr(chain, "run_rounds", watched)
    plan = MOVES[move]._replace(rounds=min(MOVES[move].rounds, 10))
    monkeypatch.setattr(chain.Chain, "plan", lambda *_: plan)
    (step,) = bz.steps_for(model)
    step.setup_chain(np.random.default_rng(1), 0, 0)
    step.run(initial_point(model), draws)
    seen, exact = features(np.array(labels[20:])), enumerated(noise) @ features(LABELLINGS)
    assert np.mean(moved) > 0.4
    assert max(z_against(own[None], p) for own, p in zip(seen.T, exact, strict=True)) < LIMIT


@pytest.mark.parametrize("covariates", [1, 2, 3])
def test_one_curve_is_gaussian_process_regression(covariates):
    rng = np.random.default_rng(covariates)
    x = rng.uniform(0, 10, (45, covariates))
    y = np.sin(x.mean(1)) + 0.2 * rng.normal(size=len(x))
    table, length = pd.DataFrame(x).assign(y=y), [1.0, 3.0, 5.0][covariates - 1]
    priors = {"sigma": 0.2, "amplitude": 0.8, "length": length, "intercept": "Normal(1, 2)"}
    options = {"outcome": "y", "covariates": range(covariates), "truncation": 1}
    fit = bz.fit("gp_mixture", table, priors=priors, draws=400, tune=0, random_seed=1, **options)
    new = x[:5] if covariates == 3 else rng.uniform(0, 10, (5, covariates))

    def kernel(a, b):
        return 4 + 0.8**2 * np.exp(-0.5 * (((a[:, None] - b) / length) ** 2).sum(-1))

    gain = np.linalg.solve(kernel(x, x) + 0.2**2 * np.eye(len(x)), kernel(x, new)).T
    means, variances = 1 + gain @ (y - 1), np.diag(kernel(new, new) - gain @ kernel(x, new))
    assert fit.kernel_error() < 1e-3
    for drawn, mean, variance in zip(fit.mean(new).values.T, means, variances, strict=True):
        assert z_against(drawn.T, mean) < LIMIT
        assert z_against((drawn.T - mean) ** 2, variance) < LIMIT


def test_flat_curves_are_a_mixture_of_normals():
    model = small(priors={"amplitude": 0.0, "weights": [0.1, 0.4, 0.2, 0.3]})
    normals = pm.NormalMixture.dist(model["weights"], model["intercept"], model["sigma"])
    y = model["outcome"].get_value()
    difference = pm.logp(model["y"], y) - pm.logp(normals, y)
    assert np.abs(pm.draw(difference, 5, random_seed=1, mode="FAST_COMPILE")).max() < 1e-9


def potential(model):
    pm.Potential("pull", -((model["coefficients"][0, 0] - 1) ** 2) - model["variance"][0] / 4)


@pytest.mark.parametrize("edit", [None, potential], ids=["plain", "potential"])
@pytest.mark.slow
def test_agrees_with_nuts(edit, caplog):
    # Much noise, so that NUTS can visit the whole posterior.
    with small(truncation=2, priors={"variance": "InverseGamma(8, 30)"}) as model:
        edit and edit(model)
    statistics, summaries = statistics_of(model), []
    for method in ("auto", "nuts"):
        with caplog.at_level(logging.WARNING, "bayeszoo"):
            posterior = bz.sample(model, 1000, tune=500, random_seed=1, method=method)["posterior"]
        draws = {n: v.values.reshape(-1, *v.shape[2:]) for n, v in posterior.dataset.items()}
        summaries.append(statistics(draws, model["outcome"].get_value()))
    ours, nuts = ({name: v.reshape(4, -1) for name, v in own.items()} for own in summaries)
    distances = {name: z_between(ours[name], nuts[name]) for name in ours}
    assert max(distances.values()) < LIMIT, distances
    assert ("coefficients (the potential pull" in caplog.text) == bool(edit)


def test_crossover_mends_a_wrong_join(monkeypatch):
    """Start from the upper and the lower envelope of two lines that cross."""
    x, sign = np.linspace(-1, 1, 600), np.resize([1, -1], 600)
    noise = 0.05 * np.random.default_rng(0).normal(size=len(x))
    priors = {"weights": [0.5, 0.5]}

    def run(y, start, crossovers):
        plan = MOVES["sweep"]._replace(rounds=4, crossovers=crossovers)
        monkeypatch.setattr(chain.Chain, "plan", lambda *_: plan)
        options = {"outcome": "y", "covariates": "x", "truncation": 2, "priors": priors}
        model = bz.build("gp_mixture", {"x": x, "y": y + noise}, **options)
        tree = bz.sample(model, 60, tune=0, chains=1, initvals=start, random_seed=1)
        return model, tree["posterior"].to_dataset()

    _, envelopes = run(sign * (np.abs(x) + 0.05), {"intercept": np.array([0.5, -0.5])}, 0)
    start = {name: own.values[0, -1] for name, own in envelopes.drop_vars("sigma").items()}
    crossed = []
    for crossovers in (0, 3):
        ends = CurveDraws.of(*run(sign * x, start, crossovers)).at(np.array([[-0.9], [0.9]]))
        crossed.append(np.mean(ends.means[:, 0].prod(-1) < 0))
    assert crossed[0] == 0
    assert crossed[1] > 0.7


@pytest.mark.slow
def test_intervals_are_calibrated():
    """The truth's rank among the draws is uniform when the truth comes from the prior."""
    like, ranks = crossing_curves(60), []
    options = {"outcome": "y", "covariates": "x", "box": {"x": (-1, 11)}, "truncation": 8}
    options["priors"] = {"centre": 0.0, "scale": 1.0}
    for seed in range(200):
        table, truth = bz.simulate("gp_mixture", like, random_seed=seed, **options)
        fit = bz.fit("gp_mixture", table, draws=150, tune=50, chains=2, random_seed=seed, **options)
        tree = fit.idata.copy()
        del tree["quantities"]
        tree["posterior"] = truth.drop_vars(["centre", "scale"]).expand_dims(chain=[0], draw=[0])
        true = type(fit)(fit.recipe, fit.model, tree, fit.run).quantities()
        below = fit.quantities() < true.squeeze(["chain", "draw"], drop=True)
        shares = below.drop_vars(["n_curves", "n_large_curves"]).mean(["chain", "draw"])
        ranks.append(np.concatenate([np.ravel(share) for share in shares.values()]))
    covered = (np.abs(np.array(ranks) - 0.5) < 0.445).mean(0)
    assert np.abs(covered - 0.89).max() < LIMIT * np.sqrt(0.89 * 0.11 / len(ranks))
    assert min(stats.kstest(own, "uniform").pvalue for own in np.transpose(ranks)) > 1e-3
