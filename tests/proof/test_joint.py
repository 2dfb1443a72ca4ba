"""Every route through the mixture step leaves the graph's joint distribution unchanged."""

import numpy as np
import pymc as pm
import pytest
from pymc.model.transform.conditioning import change_value_transforms

import bayeszoo as bz
from bayeszoo.inference.kernels.mixture import chain, marginal_moves
from tests.proof.harness import LIMIT, joint_test, slow
from tests.proof.mixtures import by_hand, by_hand_in_two_columns, ours, statistics_of

GAPS = np.array([[0, 0], [1, 0], [0, 1], [0, 0], [1, 1], [1, 0]], bool)
GAPS_IN_FIVE = np.random.default_rng(0).random((6, 5)) < 0.25


def ordered_means():
    model = ours("gaussian_mixture", components=3, covariance="shared")
    return change_value_transforms(model, {"mu": pm.distributions.transforms.ordered})


BOTH_ENGINES = {
    "dp": (ours, None),
    "dp with room": (lambda: ours(truncation=12), None),
    "pitman-yor": (lambda: ours("pitman_yor_mixture", priors={"discount": "Beta(3, 4)"}), None),
    "finite": (lambda: ours("gaussian_mixture", components=2), None),
    "shared": (lambda: ours(covariance="shared"), None),
    "rounded": (lambda: ours(resolution=3.0), None),
    "other priors": (
        lambda: ours(priors={"alpha": "LogNormal(0, 0.5)", "sigma": "HalfNormal(2)"}),
        None,
    ),
    "fixed sigma": (lambda: ours(priors={"sigma": 1.5}), None),
    "full with gaps": (lambda: ours(columns=2), GAPS),
    "diagonal with gaps": (lambda: ours(columns=2, covariance="diagonal", resolution=2.0), GAPS),
    "shared in two": (lambda: ours(columns=2, covariance="shared"), None),
    "one rounded of two": (lambda: ours(columns=2, resolution={0: 3.0, 1: 0}), GAPS),
    "hand: sticks, log-normal": (lambda: by_hand("stick_breaking", "log_normal"), None),
    "hand: beta, conjugate": (lambda: by_hand("beta", "conjugate"), None),
    "hand: own centres": (lambda: by_hand("dirichlet", "own_centres"), None),
    "hand: one sigma": (lambda: by_hand("beta", "one_sigma"), None),
    "hand: wishart": (by_hand_in_two_columns, None),
}
DEFAULT_ENGINE = {
    "full": (lambda: ours(columns=2), None),
    "five columns": (lambda: ours(columns=5), GAPS_IN_FIVE),
    "two rounded": (lambda: ours(columns=2, resolution=3.0), None),
    "fixed weights": (
        lambda: ours("gaussian_mixture", components=2, priors={"weights": [0.3, 0.7]}),
        None,
    ),
    "fixed means": (lambda: ours(priors={"mu": [7, 9, 11, 13]}), None),
    "hyperprior": (lambda: ours(priors={"kappa": "Gamma(3, 6)"}), None),
    "ordered": (ordered_means, None),
    "hand: renormalised": (lambda: by_hand("renormalised", "conjugate"), None),
    "hand: renormalised, log-normal": (lambda: by_hand("renormalised", "log_normal"), None),
}
QUICK = ("dp", "pitman-yor", "finite", "rounded", "full with gaps", "shared in two")
# Each is close to a case that always runs.
VARIANTS = ("dp with room", "shared", "fixed sigma", "full", "two rounded", "fixed weights")
VARIANTS += ("hand: own centres", "hand: one sigma", "hand: renormalised, log-normal")
SIZES = [2000, pytest.param(10_000, marks=pytest.mark.slow)]


def prove(model, hide=None, least_moved=0.9, **options):
    (step,) = bz.steps_for(model)
    shifts, moved = joint_test(model, step, statistics_of(model), hide=hide, **options)
    worst = max(shifts, key=shifts.get)
    assert shifts[worst] < LIMIT, f"the joint law shifted in {worst}"
    assert min(moved.values()) > least_moved, moved
    return moved


@pytest.fixture
def marginal(monkeypatch):
    """Use the marginal moves however few the rows."""
    monkeypatch.setattr(chain, "prefers_marginal", lambda rows: True)
    monkeypatch.setattr(chain, "marginal_moves_needed", lambda rows: 250)


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize(
    "case", [slow(c) if c in VARIANTS else c for c in BOTH_ENGINES | DEFAULT_ENGINE]
)
def test_step_as_it_comes(case, count):
    build, hide = (BOTH_ENGINES | DEFAULT_ENGINE)[case]
    prove(build(), hide, count=count, steps=2)


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize("case", [c if c in QUICK else slow(c) for c in BOTH_ENGINES])
def test_marginal_moves(case, count, marginal):
    build, hide = BOTH_ENGINES[case]
    prove(build(), hide, count=count)


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize(
    ("move", "case", "variable"),
    [
        ("TRADE", "dp", "mu"),
        ("TRADE", "shared in two", "precision_cholesky-cov__"),
        ("TRADE", "full with gaps", "precision_cholesky-cov__"),
        ("TRADE", "hand: sticks, log-normal", "sigma_log__"),
        ("REDRAW_ATOM", "dp with room", "mu"),
        ("REDRAW_ATOM", "other priors", "sigma_log__"),
        ("REDRAW_TAIL", "dp with room", "alpha_log__"),
        ("REDRAW_TAIL", "pitman-yor", "discount_logodds__"),
        ("SWAP", "pitman-yor", "mu"),
        ("SWAP", "hand: own centres", "mu"),
        ("RESCALE", "shared in two", "precision_cholesky-cov__"),
    ],
)
@pytest.mark.slow
def test_each_marginal_move_alone(move, case, variable, count, marginal, monkeypatch):
    shares = np.eye(5)[getattr(marginal_moves, move)]
    monkeypatch.setattr(chain.Chain, "shares", lambda self: shares)
    build, hide = BOTH_ENGINES[case]
    assert prove(build(), hide, least_moved=-1, count=count)[variable] > 0.3


@pytest.fixture
def crude_summary(marginal, monkeypatch):
    """A summary so poor that only the exact correction can save the chain."""

    def crude(values, counts, fineness):
        return values[::2], np.full(len(values[::2]), 2)

    monkeypatch.setattr(chain, "quadrature", crude)


@pytest.mark.parametrize("count", SIZES)
def test_exact_correction_of_a_summary(crude_summary, count):
    prove(ours(rows=10), least_moved=0.5, count=count)


def test_harness_catches_a_missing_correction(crude_summary, monkeypatch):
    monkeypatch.setattr(chain, "accept", lambda rng, log_ratio: True)
    with pytest.raises(AssertionError, match="shifted"):
        prove(ours(rows=10))


@pytest.mark.parametrize("field", ["nu", "kappa", "psi"])
def test_harness_catches_a_planted_error(field, monkeypatch):
    run = chain.run_gibbs

    def wrong(rng, sticks, prior, *rest):
        run(rng, sticks, prior._replace(**{field: 1.4 * getattr(prior, field)}), *rest)

    monkeypatch.setattr(chain, "run_gibbs", wrong)
    with pytest.raises(AssertionError, match="shifted"):
        prove(ours())


def test_harness_catches_a_step_that_stands_still(monkeypatch):
    monkeypatch.setattr(chain.Gibbs, "plan", lambda *_: chain.Plan(0, 0, 0))
    with pytest.raises(AssertionError, match="alpha_log__"):
        prove(ours(), count=50)
