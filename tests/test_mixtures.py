"""What users ask of the mixtures."""

import itertools

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib import pyplot as plt
from scipy import stats
from scipy.special import xlogy

import bayeszoo as bz
from bayeszoo.models._partition import point_partition
from bayeszoo.models.mixtures._table import rounding_step
from bayeszoo.models.mixtures.pitman_yor_mixture import MixtureClassifier
from tests.proof.harness import LIMIT, z_against, z_between

short = pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")


def two_groups(rows=200, gap=5.0, seed=0):
    sides = np.repeat([-1, 1], [rows // 2 + 10, rows // 2 - 10])
    return pd.DataFrame({"x": np.random.default_rng(seed).normal(gap * sides)}), sides


def with_posterior(fit, posterior):
    tree = fit.idata.drop_nodes("quantities")
    tree["posterior"] = posterior
    return type(fit)(fit.recipe, fit.model, tree, fit.run)


@pytest.fixture(scope="module")
def separated():
    data = two_groups()[0].set_axis([f"r{i}" for i in range(200)])
    return bz.fit("gaussian_mixture", data, random_seed=1)


def test_label_switching_spoils_nothing(separated):
    assert (
        abs(separated.idata["posterior"]["mu"].mean(("chain", "draw"))) < 2
    ).all()  # it did switch
    assert separated.diagnose().ok
    for merge in (True, False):
        table = separated.components(merge)
        assert list(table["mean[x]"]) == pytest.approx([-5, 5], abs=0.3)
        assert list(table["weight"]) == pytest.approx([0.55, 0.45], abs=0.01)
        assert list(table["size"]) == [110, 90]
        assert (table["mean[x]_error"] < 0.25).all()


def test_chains_with_different_partitions_are_flagged(separated):
    posterior = separated.idata["posterior"].to_dataset().copy(deep=True)
    posterior["mu"][0], posterior["sigma"][0] = 0.0, 5.0
    diagnosis = with_posterior(separated, posterior).diagnose()
    assert not diagnosis.ok
    assert "disagree" in repr(diagnosis)


def test_the_answer_is_not_the_last_draw(example_fit):
    fit = example_fit("dp_mixture")
    posterior = fit.idata["posterior"].to_dataset()
    order = np.random.default_rng(0).permutation(posterior.sizes["draw"])
    shuffled = with_posterior(fit, posterior.isel(draw=order).assign_coords(draw=posterior["draw"]))
    assert z_between(*(f.quantities()["n_clusters"] for f in (fit, shuffled))) < LIMIT
    assert (fit.clusters() == shuffled.clusters()).mean() > 0.98


@short
def test_empty_components_are_not_counted():
    data, sides = two_groups()
    fit = bz.fit(
        "gaussian_mixture",
        data,
        components=10,
        priors={"weights": "Dirichlet(" + str([0.1] * 10) + ")"},
        random_seed=1,
    )
    assert list(fit.clusters()) == list(sides > 0)
    assert list(fit.components()["size"]) == [110, 90]


def test_verbs_carry_the_users_labels(separated):
    assert separated.clusters().index.equals(separated.data.index)
    rows = pd.DataFrame({"X": [-5, 0, 5, 40, np.nan]}, index=list("abcde"))
    shares, outliers = separated.memberships(rows), separated.outlier_scores(rows)
    assert list(shares.sum(axis=1)) == pytest.approx([1] * 5)
    assert (shares.loc["a", 0], shares.loc["c", 1], shares.loc["e", 0]) == pytest.approx(
        (1, 1, 0.55), abs=0.01
    )
    assert outliers["d"] > outliers["b"] > 5 > 0 > outliers["a"]
    assert outliers["e"] == pytest.approx(0, abs=1e-9)
    together = separated.coclustering()
    assert (together.loc["r0", "r1"], together.loc["r0", "r199"]) == (1, 0)


def test_density_is_a_density(example_fit):
    grid = np.linspace(-100, 250, 701)
    density = example_fit("dp_mixture").density(grid)
    assert density.dims == ("chain", "draw", "point")
    assert float(density.mean(("chain", "draw")).integrate("point")) == pytest.approx(1, abs=1e-4)
    assert example_fit("dp_mixture").density(80).item(0) == density.sel(point=80).item(0)


def test_predictions_follow_the_density(example_fit):
    fit = example_fit("dp_mixture")
    values = fit.predict([60.0, 80.0], random_seed=1)["x"].values[:, :, 0, 0]
    below = fit.density(np.linspace(-50, 65, 400)).integrate("point").values
    assert z_against((values < 65) - below, 0) < LIMIT


def test_point_partition_is_the_best_of_all():
    rng = np.random.default_rng(0)
    truth = np.array([0, 0, 0, 1, 1, 2, 2])
    samples = np.where(rng.random((40, 7)) < 0.3, rng.integers(4, size=(40, 7)), truth)

    def loss(labels):
        tables = np.array([np.bincount(4 * np.array(labels) + s, minlength=16) for s in samples])
        sizes = np.bincount(labels)
        return xlogy(sizes, sizes).sum() - 2 * xlogy(tables, tables).sum(1).mean()

    best = min(loss((0, *rest)) for rest in itertools.product(range(4), repeat=6))
    found = point_partition(np.ascontiguousarray(samples.T, np.int16), np.arange(7))
    assert loss(found) == pytest.approx(best)


@short
@pytest.mark.parametrize("columns", [["waiting"], ["eruptions", "waiting"]])
def test_units_do_not_matter(faithful, columns):
    rescaled = faithful.assign(waiting=faithful["waiting"] * 6e7 + 1e12)
    first, second = (
        bz.fit("dp_mixture", d, columns=columns, draws=500, random_seed=1)
        for d in (faithful, rescaled)
    )
    assert z_between(*(fit.quantities()["n_clusters"] for fit in (first, second))) < LIMIT
    assert (first.clusters() == second.clusters()).mean() > 0.98
    assert first.loo().elpd - second.loo().elpd == pytest.approx(272 * np.log(6e7), abs=1.5)


def test_missing_cells_are_modelled_and_no_row_is_dropped(faithful, example_fit):
    gappy = faithful.mask(np.random.default_rng(0).random(faithful.shape) < 0.2)
    fit, whole = bz.fit("gaussian_mixture", gappy, random_seed=1), example_fit("gaussian_mixture")
    blank = gappy.isna().all(axis=1)
    assert blank.any()
    assert (fit.clusters() == whole.clusters())[~blank].mean() > 0.97
    assert fit.loo().elpd_i[blank.to_numpy()].values == pytest.approx(0, abs=1e-12)
    assert f"no values at all: {blank.sum()}" in " ".join(repr(fit).split())


@pytest.mark.slow
def test_coarse_rounding_makes_no_spikes():
    data = two_groups(4000, gap=3)[0].round()
    fit = bz.fit("dp_mixture", data, random_seed=1)
    assert fit.options["resolution"] == {"x": 1}
    assert list(fit.components()["sd[x]"]) == pytest.approx([1, 1], abs=0.04)
    on, between = fit.density([-3, -2.5]).mean(("chain", "draw")).values
    assert between / on == pytest.approx(0.89, abs=0.05)
    assert "rounded to 1" in repr(fit)


@pytest.mark.parametrize(
    ("values", "step"),
    [
        (np.random.default_rng(0).normal(size=5000).round(), 1),
        (np.random.default_rng(0).normal(size=50_000).round(1) * 3 + 0.07, 0.3),
        (np.r_[np.random.default_rng(0).normal(size=5000).round(), 0.37], 1),
        (np.random.default_rng(0).normal(size=500).round(2), 0),
        (np.random.default_rng(0).normal(size=5000).clip(-1, 1), 0),
        (np.r_[np.zeros(500), np.random.default_rng(0).gamma(2, size=500)], 0),
    ],
)
def test_rounding_is_found_only_where_it_is_real_and_matters(values, step):
    assert rounding_step(values) == pytest.approx(step)


@pytest.mark.slow
def test_a_long_column_gives_the_true_density():
    rng = np.random.default_rng(3)
    values = np.where(
        rng.random(20_000) < 0.3, rng.normal(2, 0.3, 20_000), rng.normal(0, 1, 20_000)
    )
    fit = bz.fit("dp_mixture", np.r_[values, 25.0, np.nan], random_seed=1)
    grid = np.array([-2, -1, 0, 1, 2, 2.5])
    density, truth = (
        fit.density(grid),
        0.3 * stats.norm.pdf(grid, 2, 0.3) + 0.7 * stats.norm.pdf(grid),
    )
    assert fit.diagnose().ok
    assert (
        abs(density.mean(("chain", "draw")) - truth) < LIMIT * density.std(("chain", "draw"))
    ).all()
    assert fit.outlier_scores().idxmax() == 20_000
    some = fit.idata["posterior"].to_dataset().isel(draw=[0])
    blocks, place = fit.pointwise(some, None)
    exact = np.concatenate(list(blocks), -1)[..., place].sum(-1)
    assert fit.quantities()["log_likelihood"].values[:, :1] == pytest.approx(exact, abs=0.01)


def test_too_few_components_cross_their_modes():
    values = np.tile(stats.norm.ppf(np.linspace(0.02, 0.98, 30)), 3) + np.repeat([-8, 0, 8], 30)
    posterior = bz.fit("gaussian_mixture", values, random_seed=1).idata["posterior"]
    lighter = (posterior["mu"] * (posterior["weights"] < 0.5)).sum("component")
    assert (abs((lighter > 0).mean("draw") - 0.5) < 0.15).all()


def test_one_component_is_the_conjugate_normal(faithful):
    fit = bz.fit("gaussian_mixture", faithful, columns="waiting", components=1, random_seed=1)
    x, posterior = faithful["waiting"], fit.idata["posterior"]
    assert z_against(posterior["mu"][..., 0], x.mean()) < LIMIT
    assert z_against(posterior["variance"][..., 0], x.var(ddof=0) * 272.5 / 274) < LIMIT


@short
def test_a_default_truncation_grows_and_a_chosen_one_is_reported(faithful):
    options = {"columns": "waiting", "priors": {"alpha": 5}, "draws": 200, "random_seed": 1}
    grown = bz.fit("dp_mixture", faithful, **options)
    assert grown.options["truncation"] > 30
    assert not grown.diagnose().truncation.binds
    with pytest.warns(bz.FitWarning, match="truncation at 5 is too small"):
        kept = bz.fit("dp_mixture", faithful, truncation=5, **options)
    assert kept.options["truncation"] == 5
    assert "NOT OK" in repr(kept)
    assert "NOT OK" in kept._repr_html_()


@pytest.mark.parametrize("name", ["dp_mixture", "pitman_yor_mixture"])
def test_new_clusters_follow_the_urn(name, example_fit):
    fit = example_fit(name)
    alpha, seen = fit.quantities()["alpha"], fit.quantities()["n_clusters"]
    discount, expected = fit.quantities().get("discount", 0), 0
    for more in range(50):
        expected = expected + (alpha + discount * (seen + expected)) / (alpha + 272 + more)
        if more in (0, 49):
            xr.testing.assert_allclose(fit.new_clusters(more + 1), expected, rtol=1e-4)


@short
def test_classifier():
    penguins = bz.datasets.load("penguins").dropna()
    train, test = penguins.iloc[::2], penguins.iloc[1::2]
    options = {"columns": ["bill_length_mm", "flipper_length_mm"], "draws": 100, "truncation": 50}
    classifier = MixtureClassifier(train, outcome="species", random_seed=1, **options)
    assert (classifier.predict(test) == test["species"]).mean() > 0.9
    assert list(classifier.probabilities(test).sum(axis=1)) == pytest.approx([1] * len(test))


@pytest.mark.parametrize("kind", ["density", "clusters", "count", "coclustering", "sizes"])
@pytest.mark.parametrize("name", ["dp_mixture", "gaussian_mixture"])
def test_plots(name, kind, example_fit):
    fit, (figure, ax) = example_fit(name), plt.subplots()
    assert fit.plot(kind).axes[0].has_data()
    assert fit.plot(kind, ax=ax) is figure
    assert ax.get_xlabel()
    assert ax.get_ylabel()


@short
def test_users_text_stays_text(tmp_path):
    name = r"<b>$\nonsense$</b>"
    fit = bz.fit("dp_mixture", two_groups()[0].rename(columns={"x": name}), draws=50, random_seed=1)
    fit.plot().savefig(tmp_path / "plot.png")
    assert name not in fit._repr_html_()
    assert "&lt;b&gt;" in fit._repr_html_()


@short
@pytest.mark.parametrize(
    ("name", "rows", "options"),
    [
        ("dp_mixture", 60, {"truncation": 15}),
        ("dp_mixture", 3000, {"truncation": 15}),
        ("pitman_yor_mixture", 60, {"truncation": 15}),
        ("gaussian_mixture", 60, {"components": 3}),
    ],
)
@pytest.mark.slow
def test_intervals_are_calibrated(name, rows, options, replicates=200):
    """The true density's rank among the draws is uniform over data sets from the prior."""
    template = pd.DataFrame({"x": np.linspace(-2, 2, 9)})
    options = options | {"priors": {"centre": 0, "scale": 1}, "resolution": 0}
    ranks = []
    for seed in range(replicates):
        data, truth = bz.simulate(name, template, rows=rows, random_seed=seed, **options)
        fit = bz.fit(name, data, draws=60, tune=30, chains=2, random_seed=seed, **options)
        true_density = (truth["weights"] * stats.norm.pdf(0.5, truth["mu"], truth["sigma"])).sum()
        ranks.append(float((fit.density(0.5) < true_density).mean()))
    assert stats.kstest(ranks, "uniform").pvalue > 1e-3
    covered = np.sum(np.abs(np.array(ranks) - 0.5) <= 0.4)
    assert stats.binomtest(covered, replicates, 0.8).pvalue > 1e-3


def test_priors_sized_for_the_truncation_keep_it():
    priors = {"alpha": 20, "sigma": [0.5] * 30}
    with pytest.warns(bz.FitWarning, match="truncation at 30"):
        bz.fit("dp_mixture", two_groups()[0], priors=priors, draws=50, random_seed=1)
