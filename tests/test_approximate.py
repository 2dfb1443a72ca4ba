"""The approximate kernels, the flag on every fit by one, the budget calculator and the race."""

import inspect
import math

import arviz as az
import numba
import numpy as np
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo.approximate import Tradeoff, race
from bayeszoo.datasets.curves import crossing_curves
from bayeszoo.inference.kernels import draws
from bayeszoo.inference.kernels.curves import chain
from bayeszoo.inference.methods import Choice, is_exact
from bayeszoo.inference.recipe import Recipe
from bayeszoo.registry import catalogue, lookup
from tests.proof.harness import LIMIT, z_against
from tests.test_methods import fit as level_fit

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")

SHIPPED = [name for name, (family, _) in catalogue().items() if family != "user"]
INEXACT = [(n, m) for n in SHIPPED for m, method in lookup(n).methods.items() if not method.exact]
BRIEF = {"draws": 50, "tune": 20, "chains": 2, "cores": 1, "random_seed": 1}
NEEDS = {"gaussian": {"order": None}}  # by method, where the example's options rule it out
XY = {"outcome": "y", "covariates": "x"}


def example_by(name, method, **changes):
    data, options = bz.example(name)
    return bz.fit(name, data, method=method, **options | BRIEF | changes)


@pytest.mark.parametrize("name", sorted({name for name, _ in INEXACT}))
def test_no_default_is_approximate(name):
    data, options = bz.example(name)
    default = inspect.signature(bz.fit).parameters["method"].default
    chosen = Choice.of(Recipe.of(name, data, None, options), default)
    assert is_exact(lookup(name), str(chosen))


@pytest.mark.parametrize(("name", "method"), INEXACT)
def test_an_approximate_fit_says_so_everywhere(name, method, tmp_path):
    example_by(name, method, **NEEDS.get(method, {})).save(tmp_path / "fit.nc")
    fit, opened = bz.load(tmp_path / "fit.nc"), az.from_netcdf(tmp_path / "fit.nc")
    assert fit.approximation.startswith(method)
    summary, waic = fit.summary(), fit.waic()
    texts = [text.get_text() for text in fit.plot().texts]
    assert texts.count(f"APPROXIMATE: {fit.approximation}") == 1
    for shown in (fit, fit._repr_html_(), summary, summary.to_html(), fit.diagnose(), waic):
        assert "APPROXIMATE" in str(shown)
    rows = bz.example(name)[0].iloc[:3]
    for result in (opened, opened["posterior"], summary, fit.predict(rows), fit.score(rows)):
        assert result.attrs["approximation"] == waic.approximation == fit.approximation


@pytest.mark.parametrize(
    ("name", "whole", "partial"),
    [
        ("gp_mixture", "low_rank(basis=500)", "low_rank(basis=6)"),
        ("latent_class", "rounded(above=inf)", "rounded(above=5)"),
    ],
)
def test_with_no_error_a_kernel_is_the_proved_one_draw_for_draw(name, whole, partial):
    exact, same, other = (
        example_by(name, method).idata["posterior"].to_dataset()
        for method in ("auto", whole, partial)
    )
    assert same.equals(exact)
    assert not other.equals(exact)


@pytest.mark.parametrize(
    ("name", "method", "priors", "message"),
    [
        ("gp_mixture", "low_rank(basis=0)", None, "'basis' must be a whole number"),
        ("gp_mixture", "low_rank(basis=2.5)", None, "'basis' must be a whole number"),
        ("gp_mixture", "low_rank", {"coefficients": "Normal(0, 2)"}, "keep their own prior"),
        ("latent_class", "rounded(above=-1)", None, "at least 1"),
    ],
)
def test_bad_settings(name, method, priors, message):
    with pytest.raises(bz.InputError, match=message):
        example_by(name, method, priors=priors)


@pytest.mark.parametrize("trials", [0, 1, 7, 300, 10**12])
def test_a_rounded_multinomial_keeps_its_total_and_nearly_its_law(trials):
    compiled = numba.njit(lambda *arguments: draws.add_rounded_multinomial(*arguments))
    rng, masses = np.random.default_rng(1), np.array([3.0, 0, 1, 0.001, 0.999, 0])
    counts = np.zeros((4000, 6), int)
    for out in counts:
        compiled(rng, trials, masses, 5.0, out)
    assert (counts.sum(1) == trials).all()
    assert (counts >= 0).all()
    theirs = rng.multinomial(trials, masses / 5, len(counts))
    assert stats.ks_2samp(counts, theirs, method="asymp").statistic.max() < 0.05


@pytest.mark.parametrize("inducing", [False, True])
def test_low_rank_nears_the_exact_gaussian_process_as_its_basis_grows(inducing):
    table = crossing_curves(40).query("curve == 0")
    x, y = table["x"].to_numpy(), table["y"].to_numpy()
    kernel = 4 * np.exp(-0.5 * (x[:, None] - x) ** 2)
    exact = 5 + kernel @ np.linalg.solve(kernel + 0.3**2 * np.eye(len(x)), y - 5)
    priors = {"intercept": 5, "amplitude": 2, "length": 1, "sigma": 0.3}
    options = XY | BRIEF | {"truncation": 1, "draws": 500, "inducing": x if inducing else None}
    fits = [
        bz.fit("gp_mixture", table, method=f"low_rank(basis={size})", priors=priors, **options)
        for size in (3, 7, 24)
    ]
    gaps = [np.abs(fit.mean().mean(("chain", "draw")) - exact).max() for fit in fits]
    assert gaps[0] > gaps[1] > 4 * gaps[2]
    assert max(map(z_against, fits[2].mean().transpose("row", ...), exact)) < LIMIT
    assert fits[0].kernel_error() > fits[1].kernel_error() > 0.02 > fits[2].kernel_error()
    assert "a 'basis' above 3" in repr(fits[0].diagnose())


FLIP, EPS = 0.1, 0.02
TWO_STATES = Tradeoff(contraction=2 * FLIP, variance=0.25, span=1)


def two_state_error(steps, eps):
    """The exact root mean squared error of the share of `steps` in state 1, from equilibrium."""
    kernel = np.array([[1 - FLIP - eps, FLIP + eps], [FLIP - eps, 1 - FLIP + eps]])
    share, lags = np.linalg.matrix_power(kernel, 1000)[0, 1], np.arange(1, steps)
    correlation = np.linalg.eigvals(kernel).real.min() ** lags
    variance = share * (1 - share) * (1 + 2 * (1 - lags / steps) @ correlation) / steps
    return math.sqrt((share - 0.5) ** 2 + variance)


def test_two_states_attain_the_bound_and_cross_where_the_calculator_says():
    assert two_state_error(10**6, EPS) == pytest.approx(TWO_STATES.bias(EPS), rel=1e-3)
    assert TWO_STATES.bias(EPS) == pytest.approx(EPS / (2 * FLIP))
    assert TWO_STATES.error(500) == pytest.approx(two_state_error(500, 0), rel=0.01)
    assert TWO_STATES.error(500, EPS, 4) == pytest.approx(two_state_error(2000, EPS), rel=0.01)
    even = TWO_STATES.break_even(EPS, 4)
    for share, wins in ((0.9, True), (1.1, False)):
        steps = int(share * even)
        assert (two_state_error(4 * steps, EPS) < two_state_error(steps, 0)) == wins


def test_the_best_eps_is_the_closed_forms():
    # With s = 1 + c eps and c eps >> 1, the squared error is least at eps^3 = V a^2 / (2 c T).
    plan = TWO_STATES.best(1000, lambda eps: 1 + 1e7 * eps)
    assert plan.eps == pytest.approx((2.25 * 0.2**2 / 2e10) ** (1 / 3), rel=0.01)
    assert TWO_STATES.error(plan.break_even) == pytest.approx(
        TWO_STATES.error(plan.break_even, plan.eps, plan.speedup)
    )


def test_the_best_eps_falls_to_zero_as_the_budget_grows():
    speedups = {0.002: 2, 0.02: 10}
    plans = [TWO_STATES.best(budget, speedups) for budget in (20, 2000, 20_000)]
    assert [plan.eps for plan in plans] == [0.02, 0.002, 0]
    assert [plan.break_even for plan in plans] == pytest.approx([202.5, 11_250, 11_250])
    assert "beats every eps on budgets past 11,250 steps" in repr(plans[2])
    assert "HEURISTIC" not in repr(plans[0])
    assert TWO_STATES.best(1, {0.001: 0.9})[:2] == (0, 1)  # a slower kernel never wins


def test_the_heuristic_finds_a_two_state_chains_contraction_and_says_what_it_is():
    fit = level_fit("direct")
    flips = np.random.default_rng(0).random((4, 20_000)) < FLIP
    tree = az.from_dict({"posterior": {"mu": flips.cumsum(1)[:, ::2] % 2}})
    tree["posterior"].attrs["thin"] = 2
    found = Tradeoff.of(bz.Fit(fit.recipe, fit.model, tree, fit.run), "mu")
    assert (found.contraction, found.variance, found.span) == pytest.approx((0.2, 0.25, 1), 0.1)
    assert "HEURISTIC" in repr(found.best(100, {EPS: 4}))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Tradeoff(0, 1, 4), "'contraction' must be a number above 0 and at most 1"),
        (lambda: Tradeoff(0.5, 1, 1), "'variance' must be .* at most 0.25"),
        (lambda: TWO_STATES.best(math.nan, {0.1: 2}), "'budget'"),
        (lambda: TWO_STATES.best(10, 2), "function of eps"),
        (lambda: TWO_STATES.best(10, {2: 0.1}), "'eps'"),
        (lambda: Tradeoff.of(level_fit("direct"), "mus"), "did you mean 'mu'"),
        (lambda: race(level_fit("shifted"), "direct"), "exact fit, not one by shifted"),
        (lambda: race("level", "shifted"), "exact fit first"),
        (lambda: race(level_fit("direct"), []), "other than the reference's"),
        (lambda: race(level_fit("direct"), "shifted", quantities="mus"), "did you mean 'mu'"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(bz.InputError, match=message):
        call()


@pytest.mark.filterwarnings("ignore:Found chain dimension")
def test_a_race_measures_a_known_bias_and_invents_none():
    methods = ["shifted(by=0.5)", "shifted(by=0)", "closed(by=0.3)"]
    found = race(level_fit("direct"), methods, chains=30, tune=0, random_seed=1)
    assert list(found.table["exact"]) == [True, False, False, False]
    assert list(found.table["bias"]) == pytest.approx([0, 0.5, 0, 0.3], rel=0.15)
    assert list(found.table["noise"]) == pytest.approx([1, 1, 1, 1], abs=0.05)
    expected = np.hypot(found.errors["method"].map(found.table["bias"]), found.floor)
    expected = np.hypot(expected, found.errors["draws"] ** -0.5)
    assert found.errors["error"].to_numpy() == pytest.approx(expected.to_numpy(), rel=0.45)
    legend = [text.get_text() for text in found.plot().axes[0].get_legend().texts]
    assert legend[:2] == ["direct (exact)", "shifted(by=0.5, most=inf) (APPROXIMATE)"]


@pytest.mark.slow
def test_low_rank_wins_on_a_small_budget_and_loses_on_a_large_one(example_fit, monkeypatch):
    reference, run, work = example_fit("gp_mixture"), chain.run_rounds, [0]

    def counted(rng, sticks, problem, *rest):
        work[0] += problem.design.x.size * problem.design.knots.size  # basis values a round
        run(rng, sticks, problem, *rest)

    monkeypatch.setattr(chain, "run_rounds", counted)
    options = {"draws": 150, "tune": 20, "chains": 4, "random_seed": 1, "clock": lambda: work[0]}
    found = race(reference, "low_rank(basis=6)", **options)
    (_, exact), (_, rough) = found.errors.groupby("method", sort=False)
    row = found.table.iloc[1]
    assert row["speedup"] == pytest.approx(reference.options["basis_size"] / 6)

    def error(curve, budget):
        return np.interp(budget, curve["seconds"], curve["error"])

    small, large = exact["seconds"].iloc[[0, -1]]
    assert error(rough, small) < 0.5 * error(exact, small)
    assert error(exact, large) < 0.6 * row["bias"] < error(rough, large)
    assert small < row["break_even"] < large
