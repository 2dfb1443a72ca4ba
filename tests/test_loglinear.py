from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import betaln, digamma, gammaln, polygamma

import bayeszoo as bz
from bayeszoo.inference.result import Fit
from bayeszoo.models.tables._ellipsoid import gaussian_kl
from bayeszoo.models.tables._terms import Names
from tests.proof.harness import LIMIT, z_against
from tests.proof.test_loglinear import design_matrix

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")

SMALL = pd.DataFrame({"a": [*"xxyy"], "b": [0, 1, 0, 1], "Freq": [10, 5, 3, 12]})


def fitted(data, **options):
    run = {"weights": "Freq", "random_seed": 1, "cores": 1, "draws": 500}
    return bz.fit("loglinear", data, **run | options)


@cache
def workers(**options):
    return fitted(bz.datasets.load("autoworkers"), **options)


def cells(sizes, counts):
    index = pd.MultiIndex.from_product(map(range, sizes), names=[*"abcdefghijklmnop"][: len(sizes)])
    return index.to_frame(index=False).assign(Freq=np.ravel(counts))


@pytest.mark.parametrize(
    ("method", "sampler"),
    [
        ("auto", "dirichlet"),
        ("gaussian", "gaussian"),
        pytest.param("nuts", "nuts", marks=pytest.mark.slow),
    ],
)
def test_a_two_by_two_table_has_its_known_posterior(method, sampler):
    fit = fitted(SMALL, method=method, draws=2000)
    assert fit.idata["posterior"].attrs["sampler"] == sampler
    assert bool(fit.approximation) == (method == "gaussian")
    exact = fit.coefficients().loc["a=y:b=1"]
    assert [exact["mean"], exact["sd"], fit.kl()] == pytest.approx(
        [2.073947, 0.844335, 0.029823], abs=1e-6
    )
    draws = fit.idata["posterior"]["coefficients"].values - fit.coefficients()["mean"].to_numpy()
    trigamma = polygamma(1, [10.5, 5.5, 3.5, 12.5])
    assert z_against(draws[..., 2], 0) < LIMIT
    assert z_against(draws[..., 2] ** 2, trigamma.sum()) < LIMIT
    assert z_against(draws[..., 0] * draws[..., 1], trigamma[0]) < LIMIT
    skew = 0 if method == "gaussian" else polygamma(2, 3.5) - polygamma(2, 10.5)
    assert z_against(draws[..., 0] ** 3, skew) < LIMIT
    assert ("KL divergence from the exact posterior is 0.0298" in repr(fit)) == (
        method == "gaussian"
    )


def test_kl_is_the_integral_and_beats_laplace():
    a, b = 0.7, 3.0
    x = np.linspace(-60, 30, 90_001)
    exact = a * x - (a + b) * np.logaddexp(0, x) - betaln(a, b)

    def kl(mean, variance):
        return np.trapezoid(np.exp(exact) * (exact - stats.norm.logpdf(x, mean, variance**0.5)), x)

    optimal = gaussian_kl(np.array([a, b]))
    assert optimal == pytest.approx(kl(digamma(a) - digamma(b), polygamma(1, [a, b]).sum()))
    assert optimal < kl(np.log(a / b), 1 / a + 1 / b)
    scaled = [n * gaussian_kl(n * np.array([0.1, 0.2, 0.3, 0.4])) for n in (1e3, 5e4, 1e8)]
    assert scaled == pytest.approx([scaled[0]] * 3, rel=0.01)


def test_saturated_loo_is_exact_and_psis_agrees():
    fit = fitted(SMALL, draws=2000)
    counts = SMALL["Freq"].to_numpy()

    def evidence(n):
        return gammaln(n + 0.5).sum() - gammaln(n.sum() + 2)

    refits = [evidence(counts) - evidence(counts - one) for one in np.eye(4)]
    assert fit.loo().elpd_i.values == pytest.approx(np.repeat(refits, counts))
    assert (fit.loo().elpd, fit.loo().p) == pytest.approx(
        (Fit.loo(fit).elpd, Fit.loo(fit).p), abs=0.15
    )
    rows = pd.DataFrame({"a": ["y", None], "b": [0, 1]})
    assert np.exp(fit.score(rows)).tolist() == pytest.approx([3.5 / 32, 18 / 32])


def test_loo_prefers_the_published_order_for_the_car_workers(example_fit):
    fits = {"1": workers(order=1), "2": example_fit("loglinear"), "3": workers(order=3)}
    table = bz.compare(fits | {"saturated": workers()})
    assert list(table.index) == ["2", "3", "saturated", "1"]
    assert table["p"].tolist() == pytest.approx([21, 41, 63, 6], abs=1.5)


def test_finds_the_car_workers_interactions(example_fit):
    fit = example_fit("loglinear")
    clear = {("mental", "physical"), ("smoking", "physical"), ("smoking", "pressure")}
    clear |= {("smoking", "lipoprotein"), ("pressure", "lipoprotein")}
    assert set(fit.interactions()["term"]) == clear
    assert set(fit.interactions(simultaneous=False)["term"]) > clear
    joined = fit.graph().stack()
    assert set(joined.index[joined]) == clear | {pair[::-1] for pair in clear}
    sparsest = fit.sparsest()
    # Mental and physical work are nearly opposites, so either can carry the link to lipoprotein.
    tied = [clear | {(work, "lipoprotein"), ("family",)} for work in ("mental", "physical")]
    assert set(sparsest.terms) in tied
    assert len(workers(formula=sparsest.formula).coefficients()) == sparsest.coefficients == 12


def test_fitted_counts_keep_the_margins(example_fit):
    fit = example_fit("loglinear")
    table, prior = fit.fitted(), 16 * fit.options["pseudo_count"]
    assert (prior, fit.prior_share) == pytest.approx((0.5, 2 / 1843))
    assert "0.11% of the total" in repr(fit)
    for pair in combinations(fit.patterns.items, 2):
        sums = table.groupby(list(pair)).sum()
        expected = (sums["observed"] + prior) * 1841 / 1843
        assert sums["fitted"].to_numpy() == pytest.approx(expected.to_numpy(), abs=3)
    saturated = workers().fitted()
    drawn = 1841 * workers().margin(fit.patterns.items).values.reshape(2000, -1)
    assert saturated["fitted"].to_numpy() == pytest.approx(drawn.mean(0), abs=1)
    assert saturated["sd"].to_numpy() == pytest.approx(drawn.std(0), rel=0.15)
    assert 30 < (table["residual"] ** 2).sum() < 60  # on 42 degrees of freedom


def test_margins_are_sums_of_cells():
    data = cells([2, 3, 4], np.arange(24))
    fit = fitted(data, order=2, draws=20)
    whole = fit.margin([*"abc"])
    np.testing.assert_allclose(fit.margin(["c", "a"]), whole.sum("b").transpose(..., "c", "a"))
    given = whole.sel(b=1).sum("a")
    np.testing.assert_allclose(fit.margin("c", {"b": 1}), given / given.sum("c"))
    # With no three-way term, every conditional odds ratio is a coefficient's.
    conditional, own = fit.odds_ratios(["c", "b"], {"a": 1}), fit.odds_ratios()
    assert len(conditional) == 6
    pd.testing.assert_frame_equal(conditional, own.loc[conditional.index])


def test_baselines_change_the_coefficients_and_not_the_table():
    fit, other = fitted(SMALL), fitted(SMALL, baselines={"b": "1"})
    assert other.coefficients().loc["a=y:b=0", "mean"] == pytest.approx(-2.073947)
    assert other.coefficients().loc["a=y", "mean"] == pytest.approx(digamma(12.5) - digamma(5.5))
    np.testing.assert_allclose(other.margin(["a", "b"]), fit.margin(["a", "b"]))


def test_rows_and_cells_give_the_same_draws():
    rows = SMALL.loc[SMALL.index.repeat(SMALL["Freq"]), ["a", "b"]].sample(frac=1, random_state=0)
    assert (
        fitted(rows, weights=None, order=1).quantities().equals(fitted(SMALL, order=1).quantities())
    )


def test_structural_zeros_get_no_mass_and_no_coefficient(tmp_path):
    data = cells([2, 3, 2], [9, 7, 4, 0, 6, 5, 8, 3, 7, 9, 0, 0])
    fit = fitted(data, order=2, structural_zeros=[{"a": 1, "b": 2}])
    assert "no room for 'a=1:b=2'" in repr(fit)
    table = fit.fitted()
    assert (table["fitted"] == 0).tolist() == [False] * 10 + [True] * 2
    assert table["residual"].isna().sum() == 2
    drawn = fit.predict(random_seed=1)
    assert not ((drawn["a"] == 1) & (drawn["b"] == 2)).any()
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bz.load(tmp_path / "fit.nc").fitted(), table)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_impossible_row_scores_minus_infinity_and_is_not_imputed():
    fit = fitted(cells([2, 2, 2], [0, 0, 5, 6, 7, 8, 9, 9]), structural_zeros="a=0:b=0", draws=20)
    rows = pd.DataFrame({"a": [1, 0], "b": [0, 0], "c": [None, None]}, ["fine", "odd"])
    assert np.isneginf(fit.score(rows)).tolist() == [False, True]
    with pytest.raises(bz.InputError, match="Row 'odd' cannot occur"):
        fit.impute(rows)


def test_missing_values_count_for_the_margin_that_they_show():
    """With only b missing, a's margin and b given a are independent Dirichlets."""
    gaps = pd.DataFrame({"a": ["x", "y"], "b": np.nan, "Freq": [40, 2]})
    fit = fitted(pd.concat([SMALL, gaps], ignore_index=True), draws=2000)
    assert z_against(fit.margin("a").sel(a="x"), 56 / 74) < LIMIT
    assert z_against(fit.margin("b", {"a": "x"}).sel(b=1), 5.5 / 16) < LIMIT
    assert fit.impute()["b"].tolist()[4:] == [0, 1]
    assert fit.loo().n_data_points == 72
    with pytest.raises(bz.InputError, match="no missing values"):
        fit.kl()


def test_another_prior_voids_the_closed_forms():
    fit = fitted(SMALL, priors={"coefficients": "Normal(0, 0.1)"})
    assert fit.idata["posterior"].attrs["sampler"] == "loglinear_nuts"
    assert fit.coefficients()["sd"].max() < 0.11
    assert fit.loo().p < 0.5
    assert "prior adds" not in repr(fit)


@pytest.mark.parametrize("tables", [12, pytest.param(200, marks=pytest.mark.slow)])
def test_intervals_cover_simulated_truth(tables):
    shape, options = cells([2, 3, 2, 2], [100] * 24), {"order": 2, "pseudo_count": 1.0}
    marginal, joint = [], []
    for seed in range(tables):
        data, truth = bz.simulate("loglinear", shape, weights="Freq", random_seed=seed, **options)
        table = fitted(data, chains=2, random_seed=seed, **options).coefficients()
        true = truth["coefficients"].values
        marginal.append(((table["low"] < true) & (true < table["high"])).mean())
        joint.append(((table["joint_low"] < true) & (true < table["joint_high"])).all())
    assert abs(np.mean(marginal) - 0.89) < 3 * stats.sem(marginal)
    assert stats.binomtest(int(sum(joint)), tables, 0.89).pvalue > 0.003


def test_the_sparsest_model_is_the_planted_one_and_no_sparser_one_fits():
    a, b, c, d = np.indices([2, 2, 3, 2])
    chances = np.exp(0.8 * a * b * (c == 2) - 0.6 * b * d + 0.3 * c)
    fit = fitted(cells(a.shape, np.round(200 * chances)), draws=10)
    design, shapes, found = fit.design, fit._shapes, fit.sparsest()
    assert found.terms == [("a", "b", "c"), ("b", "d")]
    # The ellipsoid by dense algebra.
    inverse = np.linalg.inv(design_matrix(design, design.cells)[1:])
    centre = inverse @ (digamma(shapes[1:]) - digamma(shapes[0]))
    covariance = inverse @ (np.diag(polygamma(1, shapes[1:])) + polygamma(1, shapes[0])) @ inverse.T

    def distance(terms):
        out = ~np.isin(design.cells, type(design)(design.sizes, terms).cells)
        return centre[out] @ np.linalg.solve(covariance[np.ix_(out, out)], centre[out])

    assert found.distance == pytest.approx(distance([(0, 1, 2), (1, 3)]))
    assert distance([(0, 1, 2)]) > found.radius < distance([(0, 1), (0, 2), (1, 2), (1, 3)])


def test_a_large_sparse_table_warns_and_keeps_some_draws(tmp_path):
    data = cells([2] * 12, np.random.default_rng(0).poisson(0.5, 4096))
    with pytest.warns(bz.InputWarning, match="of the 4,096 cells .* set by the prior"):
        fit = fitted(data, draws=None)
    assert fit.diagnose().ok
    assert fit.prior_share == pytest.approx(1 / 11)
    assert fit.idata["large"]["coefficients"].shape == (4, 100, 4095)
    table = fit.coefficients()
    assert table["empty_cells"].iloc[-1] == (data["Freq"] == 0).sum()
    assert np.median(fit._draws.std(0) / table["sd"]) == pytest.approx(1, abs=0.03)
    assert fit.sparsest().coefficients == 12
    fit.save(tmp_path / "fit.nc")
    assert repr(bz.load(tmp_path / "fit.nc")) == repr(fit)


@pytest.mark.parametrize("kind", ["coefficients", "graph", "residuals", "association"])
def test_plots_keep_names_as_text(kind):
    figure = fitted(SMALL.rename(columns={"a": "$\\a$"}), draws=20).plot(kind)
    figure.canvas.draw()
    assert figure.axes[0].has_data()


def test_formulas_take_any_name():
    names = Names(["blood pressure", "a+b", 3, "x"], [[0, 1]] * 4)
    terms = names.terms(" ~ blood pressure:`a+b` + x * 3*x")
    assert terms == [(0, 1), (2, 3)]
    assert names.terms(names.formula(terms)) == terms


def wide(items, gaps=0):
    table = pd.DataFrame(np.random.default_rng(0).integers(2, size=(60, items))).assign(Freq=1)
    return table.mask(np.arange(items + 1) < np.r_[np.zeros(40), np.linspace(0, gaps, 20)][:, None])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (wide(21), {"order": 2}, r"2\^21.0 cells.* latent_class"),
        (wide(300), {}, r"2\^300.0 cells"),
        (wide(19), {}, "524,287 coefficients.* saturated"),
        (wide(16), {"order": 5}, "6,884 coefficients.* reduced"),
        (wide(13, 1), {}, "missing values, as in 0"),
        (wide(20, 20), {"order": 1}, "can be filled in"),
        (SMALL.assign(c="k"), {}, "one level.*'c'"),
        (SMALL.assign(Freq=[1, 2.5, 3, 4]), {}, "must hold counts"),
        (SMALL, {"order": 3}, "'order' must be .* from 1 to 2"),
        (SMALL, {"formula": "a*c"}, "no modelled column 'c'"),
        (SMALL, {"formula": "a +"}, "A formula joins"),
        (SMALL, {"formula": ["a"]}, "A formula joins"),
        (SMALL, {"baselines": {"a": "z"}}, "no 'a' level 'z'"),
        (SMALL, {"baselines": "x"}, "'baselines' must give"),
        (SMALL, {"structural_zeros": "a=y:b=0"}, "a=y:b=0 is among .* count is 3"),
        (SMALL, {"structural_zeros": [("y", 0)]}, "structural zero must give"),
        (SMALL, {"pseudo_count": 0}, "'pseudo_count' must be"),
        (SMALL, {"order": 1, "method": "gaussian"}, "for the saturated model"),
    ],
)
def test_bad_input_is_refused(data, options, message):
    with pytest.raises(bz.InputError, match=message):
        fitted(data, **options)
