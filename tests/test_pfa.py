"""bep_pfa and sparse_pfa, and the verbs that the Poisson factor models share."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayeszoo as bz
from bayeszoo.datasets import capabilities
from bayeszoo.inference.starts import initial_point
from bayeszoo.models.factors._align import Aligned, Profiles

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning", "ignore:.* all zero")

PLANTED = capabilities(truth=True)  # the example
SHORT = {"draws": 50, "tune": 50, "chains": 2, "cores": 1, "random_seed": 1}


@pytest.fixture
def fit(example_fit):
    return example_fit("sparse_pfa")


def partners(fit, planted):
    """The fit's name for each planted feature."""
    wrong = abs(fit.activations().to_numpy()[:, :, None] - planted.z.to_numpy()[:, None]).sum(0)
    return fit.features().index[wrong.argmin(0)]


def test_the_prior_has_the_stated_moments():
    priors = {"alpha": 3.0, "loading_mean": 0.5}
    model = bz.build("sparse_pfa", PLANTED.data.iloc[:30], priors=priors, truncation=10)
    x, logs = pm.draw([model["x"], model["log_loadings"]], 600, random_seed=1, mode="FAST_COMPILE")
    means, bias = x.mean((1, 2)), PLANTED.data.iloc[:30].to_numpy().mean() / 4
    assert means.mean() == pytest.approx(bias + 0.5 * 3 / 1.3, abs=4 * stats.sem(means))
    assert np.exp(logs).var() == pytest.approx(0.5**2 / 0.1, rel=0.05)


def test_shape_one_is_bep_pfa_and_a_tiny_shape_stays_finite():
    def logp(name, **options):
        model = bz.build(name, PLANTED.data, truncation=20, **options)
        z, logs = pm.draw([model["z"], model["log_loadings"]], random_seed=1, mode="FAST_COMPILE")
        point = initial_point(model) | {"z": z, "log_loadings": logs}
        return model.compile_logp(mode="FAST_COMPILE")(point), logs

    assert logp("sparse_pfa", loading_shape=1)[0] == pytest.approx(logp("bep_pfa")[0])
    tiny, logs = logp("sparse_pfa", loading_shape=0.01)
    assert np.isfinite(tiny)
    assert (np.exp(logs) == 0).any()


@pytest.mark.slow
def test_features_concentrate_as_the_shape_falls(example_fit):
    def stray(fit):
        loadings = fit.features().loc[partners(fit, PLANTED)].to_numpy()
        return loadings[PLANTED.loadings == 0].sum() / loadings.sum()

    sparsest = bz.fit("sparse_pfa", PLANTED.data, loading_shape=0.01, **SHORT)
    assert stray(sparsest) < stray(example_fit("sparse_pfa")) < stray(example_fit("bep_pfa")) / 2


@pytest.mark.parametrize("name", ["bep_pfa", "sparse_pfa"])
def test_recovers_the_planted_features(name, example_fit):
    fit = example_fit(name)
    names = partners(fit, PLANTED)
    assert sorted(names) == list(fit.features().index) == ["F1", "F2", "F3", "F4"]
    assert abs(fit.activations()[names].to_numpy() - PLANTED.z).max(axis=None) < 0.1
    assert fit.shares()["share"][names].to_numpy() == pytest.approx(PLANTED.z.mean(), abs=0.01)
    assert fit.quantities()["n_features"].median() == fit.quantities()["n_common"].median() == 4
    assert (fit.agreement()["agreement"] == 1).all()
    assert "another finds 100%" in repr(fit)
    expected = fit.expected()
    assert expected.index.equals(PLANTED.data.index)
    assert list(expected.columns) == list(PLANTED.data.columns)
    error, noise = (abs(x - PLANTED.rates).mean(axis=None) for x in (expected, PLANTED.data))
    assert error < noise / 3


def test_intervals_cover_the_planted_loadings(fit):
    low, high = (fit.features(q).loc[partners(fit, PLANTED)].to_numpy() for q in (0.055, 0.945))
    truth = PLANTED.loadings.to_numpy()
    assert 0.8 < ((low < truth) & (truth < high))[truth > 0].mean() < 0.97


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bep_pfa", "sparse_pfa"])
def test_recovers_fifteen_features_at_the_size_of_the_trade_data(name):
    planted = capabilities(126, 744, 15, truth=True)
    fit = bz.fit(name, planted.data, draws=100, chains=2, random_seed=1)
    assert len(set(names := partners(fit, planted))) == len(fit.features()) == 15
    assert abs(fit.activations()[names].to_numpy() - planted.z).mean(axis=None) < 0.005


def profiles(*chains):
    """Chains of 12 draws, each of one (z, loadings) in shuffled slots beside two unused."""
    rng, draws = np.random.default_rng(1), []
    for z, loadings in chains:
        z, loadings = np.pad(z, ((0, 0), (0, 2))), np.vstack([loadings, loadings[:2]])
        for order in (rng.permutation(len(loadings)) for _ in range(12)):
            draws.append((z[:, order], np.log(rng.gamma(8, loadings[order] / 8))))
    return Profiles(*map(np.array, zip(*draws, strict=True)))


def test_alignment_tells_apart_features_that_nearly_all_rows_have():
    z = np.ones((40, 4), np.uint8)
    z[:2, 2], z[2:, 3] = 0, 0  # the first two are everywhere, and the last marks two outliers
    loadings = (np.arange(40) // 10 == np.arange(4)[:, None]) * np.c_[[1, 3, 2, 1]] + 0.01
    draws = profiles((z, loadings))
    aligned = Aligned.of(draws)
    assert aligned.found.all()
    heaviest = aligned.gather(draws.log_loadings.argmax(2) // 10)
    assert heaviest.tolist() == [[1, 2, 0]] * 12


def test_agreement_counts_the_features_that_chains_share():
    z, loadings = PLANTED.z.to_numpy(np.uint8), PLANTED.loadings.to_numpy() + 0.01
    other = loadings.copy()
    other[3] = other[3, ::-1]  # the same rows, but other products
    counts, shared = profiles((z, loadings), (z, other), (z, loadings)).agreement(3)
    assert counts.tolist() == [4, 4, 4]
    assert shared.tolist() == [[4, 3, 4], [3, 4, 3], [4, 3, 4]]


def test_top_products_and_their_names(fit):
    top = fit.top(5, names={code: f"the {code}" for code in fit.data.columns[1:]})
    for k, name in enumerate(partners(fit, PLANTED)):
        assert (PLANTED.loadings.loc[k, top.loc[name, "column"]] > 1).all()
        assert top.loc[name, "loading"].tolist() == fit.features().loc[name].nlargest(5).tolist()
    named = top.dropna()
    assert (named["name"] == "the " + named["column"]).all()
    near = fit.features().ge(0.7 * fit.features().max(axis=1), axis=0).sum(axis=1)
    assert fit.top(90, within=0.3).groupby("feature").size().tolist() == near.tolist()


def test_countries_and_their_capabilities(fit):
    names, z = partners(fit, PLANTED), PLANTED.z
    assert sorted(fit.members(names[0].lower()).index) == list(z.index[z[0] == 1])
    gdp = (1000 * 2 ** z.sum(axis=1)).iloc[:0:-1].rename("GDP in $, not $US")
    counts = fit.counts(gdp)
    assert counts["features"].round().tolist() == z.sum(axis=1).tolist()
    assert counts["against"].dropna().tolist() == gdp.sort_index().tolist()
    assert "over 59 of 60" in fit.plot_counts(gdp).axes[0].get_title()
    a, b = z.index[(z[0] == 1) & (z[1] == 0)][0], z.index[(z[0] == 0) & (z[1] == 1)][0]
    table = fit.difference(a, b)
    assert table.loc[names, "only_first"].round().tolist() == (z.loc[a] > z.loc[b]).tolist()
    assert table.loc[names, "both"].round().tolist() == (z.loc[a] & z.loc[b]).tolist()
    assert table["only_first"].iloc[0] > 0.9 < table["only_second"].iloc[-1]
    assert table.drop(columns="top").sum(axis=1).tolist() == pytest.approx([1] * 4)


def test_suggests_absent_products_that_a_country_can_make(fit):
    row = PLANTED.z.sum(axis=1).idxmax()
    table = fit.suggest(row, 3)
    best = fit.expected().loc[row][fit.data.loc[row] == 0].nlargest(3)
    assert table["column"].tolist() == best.index.tolist()
    assert table["expected"].tolist() == pytest.approx(best.tolist())
    assert (PLANTED.rates.loc[row, table["column"]] > 1).all()


def test_new_rows_get_the_features_that_their_known_cells_show(fit):
    rng = np.random.default_rng(1)
    z = np.array([[1, 0, 0, 1], [0, 1, 1, 0], [0, 0, 0, 0]])
    rates = z @ PLANTED.loadings + PLANTED.bias
    rows = pd.DataFrame(rng.poisson(rates), list("abc"), rates.columns, dtype=float)
    rows.iloc[:, ::3] = np.nan
    rows.loc["blank"] = np.nan
    found = fit.activations(rows)[partners(fit, PLANTED)]
    assert found.iloc[:3].to_numpy() == pytest.approx(z, abs=0.05)
    assert found.loc["blank"].to_numpy() == pytest.approx(PLANTED.z.mean(), abs=0.1)
    expected = fit.expected(rows).iloc[:3].to_numpy()
    assert abs(expected - rates.to_numpy()).mean() < 0.25
    replicated = fit.predict(rows, random_seed=1)["x"].mean(["chain", "draw"])[:3]
    assert replicated.values == pytest.approx(expected, abs=0.5)
    assert fit.score(rows)["blank"] == 0


def test_exposure_and_the_bernoulli_link():
    exposure = np.where(np.arange(60) % 2, 0.3, 1.0)
    chance = -np.expm1(-PLANTED.rates.mul(exposure, axis=0))
    data = (chance > np.random.default_rng(1).random(chance.shape)).assign(size=exposure)
    fit = bz.fit("sparse_pfa", data, exposure="size", link="bernoulli", **SHORT)
    expected = fit.expected()
    assert ((expected > 0) & (expected < 1)).all(axis=None)
    assert abs(expected - chance).mean(axis=None) < 0.06
    x = fit.predict(random_seed=1)["x"]
    assert np.unique(x).tolist() == [0, 1]
    assert float(x[:, :, 1::2].mean()) == pytest.approx(chance[1::2].mean(axis=None), abs=0.02)
    assert abs(fit.row_sums(fresh=False).replicated.mean() - fit.matrix.values.sum(1).mean()) < 1
    # The step's own log likelihood is computed apart from the results'.
    tree = fit.add_log_likelihood()
    own = tree["log_likelihood"]["x"].sum("cell")
    xr.testing.assert_allclose(own, fit.quantities()["log_likelihood"].sel(draw=own["draw"]))


def test_the_bernoulli_link_refuses_exposures_that_would_stall_it():
    data = pd.DataFrame({"a": [1, 1], "b": [0, 1], "size": [1, 1e6]})
    with pytest.raises(bz.InputError, match="10,000 times another"):
        bz.build("sparse_pfa", data, exposure="size", link="bernoulli")


def test_the_warm_up_survives_a_bias_that_underflows():
    data = pd.DataFrame(np.eye(12))
    fit = bz.fit("sparse_pfa", data, priors={"bias": "Gamma(0.001, 0.001)"}, **SHORT)
    assert np.isfinite(fit.quantities()["log_likelihood"]).all()


def test_a_fit_without_features():
    data = pd.DataFrame(np.random.default_rng(1).poisson(np.arange(1, 9), (40, 8)))
    fit = bz.fit("bep_pfa", data, priors={"alpha": 1e-6, "loading_mean": 50}, **SHORT)
    assert fit.features().shape == (0, 8)
    assert len(fit.top()) == len(fit.difference(0, 1)) == fit.activations(data).shape[1] == 0
    assert np.isnan(fit.coherence())
    assert "alpha" not in fit.quantities()
    assert "agree on: 0" in repr(fit)
    assert fit.expected().iloc[0].tolist() == pytest.approx(data.mean().tolist(), rel=0.05)
    for figure in (fit.plot(), fit.plot_features()):
        assert "No feature" in figure.axes[0].get_title()


def test_plots_keep_text_as_text(fit):
    names = dict.fromkeys(fit.data.columns, r"$\nope$")
    gdp = pd.Series(np.geomspace(1, 1e4, 60), name=r"$\nope$")
    figures = fit.plot(names=names), fit.plot_features(names=names), fit.plot_counts(gdp)
    for figure in (*figures, fit.plot_counts(), fit.plot_row_sums()):
        figure.canvas.draw()
        assert figure.axes[0].get_xlabel() and figure.axes[0].has_data()


def test_a_long_name_does_not_crowd_out_the_others(fit):
    names = {label: f"{label}; fresh, chilled or frozen, whether or not cut" for label in fit.data}
    caption = fit.plot(names=names).axes[0].get_yticklabels()[0].get_text()
    assert all(label in caption for label in fit.top(3).loc["F1", "column"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.suggest("Atlantis"), "no row 'Atlantis'"),
        (lambda fit: fit.difference(0, 60), "no row 60"),
        (lambda fit: fit.members("F9"), "no feature 'F9'"),
        (lambda fit: fit.top(0), "'n' must be a whole number"),
        (lambda fit: fit.top(within=30), "'within' must be a number between"),
        (lambda fit: fit.top(names={"fish": "Fish"}), "'names' has none of the fitted labels"),
        (lambda fit: fit.top(names=["Fish"]), "'names' must be a dict or a Series"),
        (lambda fit: fit.counts({0: "rich"}), "'against' must hold numbers"),
        (lambda fit: fit.counts(pd.Series([1, 2], [0, 0])), "^Option 'against' has 0 twice"),
        (lambda fit: fit.features(89), "'quantile' must lie between"),
        (lambda fit: fit.loo("cells"), "did you mean 'cell'"),
        (lambda fit: fit.coherence(top=1), "'top' must be a whole number"),
        (lambda fit: fit.perplexity(fit.data), "No cell .* was hidden"),
        (lambda fit: fit.coherence(fit.data.iloc[1:]), "lack the fitted row 0"),
        (lambda fit: fit.coherence(fit.data + 1), "Row 0 was fitted with"),
        (lambda fit: fit.score(fit.data - 0.5), "0101"),
    ],
)
def test_bad_requests(fit, call, message):
    with pytest.raises(bz.InputError, match=message):
        call(fit)


@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
@pytest.mark.slow
def test_warm_up_finds_features_that_the_bias_would_absorb():
    """Under dense loadings, births and splits alone find about 24 of these."""
    planted = bz.datasets.capabilities(126, 744, 30, density=0.23, truth=True)
    fit = bz.fit("bep_pfa", planted.data, draws=10, tune=150, chains=1, random_seed=1)
    found = fit.activations().to_numpy() > 0.5
    errors = (found[:, None] != np.asarray(planted.z)[:, :, None]).sum(0).min(1)
    assert errors.max() <= 3
