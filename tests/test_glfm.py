"""The general latent feature model: completing, scoring and describing a mixed table."""

import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, stats

import bayeszoo as bz
from bayeszoo.cli import main
from bayeszoo.distributions import LinkedNormal
from bayeszoo.distributions.links import Link
from bayeszoo.inference.kernels import normals
from bayeszoo.inference.starts import initial_point
from bayeszoo.models.features import _laws
from bayeszoo.models.features._laws import Law

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")

QUICK = {"chains": 2, "cores": 1, "random_seed": 1, "progressbar": False}
GRADES = pd.CategoricalDtype(["poor", "fair", "good", "fine", "unheard of"], ordered=True)
TYPES = {"name": "ignore"}


def simulated(rows, seed, z=None, noise=1.0):
    """A table of every type from two features, and those."""
    rng = np.random.default_rng(seed)
    z = rng.random((rows, 2)) < [0.4, 0.3] if z is None else z

    def y(bias, first, second, sd=1.0):
        return bias + z @ [first, second] + noise * sd * rng.normal(size=rows)

    colours = np.argmax([y(0, 0, 0), y(-1.5, 3, 0), y(-1.5, 0, 3)], axis=0)
    table = {
        "name": [f"no. {i}" for i in range(rows)],
        "balance": y(-100, 400, 0, 100),
        "tilt": y(0, 0, -4).astype("float32"),
        "drift": y(0, 3, 3),
        "pay": np.exp(y(3, 2, -1.5, 0.6)),
        "rain": np.where((rain := np.logaddexp(0, y(-1, 0, 4))) < 0.2, 0, rain),
        "visits": pd.array(np.floor(np.logaddexp(0, y(3, 12, 0, 3))), "Int16"),
        "grade": pd.Categorical.from_codes(np.digitize(y(0, 2, -2), [-1, 0.3, 1.5]), dtype=GRADES),
        "colour": np.array(["red", "$green$", "blue"])[colours],
        "smoker": pd.array(y(-1, 2.5, 0) > 0, "boolean"),
    }
    return pd.DataFrame(table, [f"r{i}" for i in range(rows)]), z


def hidden(table, seed):
    mask = np.random.default_rng(seed).random(table.shape) < 0.2
    mask[:, 0] = False
    return table.mask(mask)


TRUTH, Z = simulated(400, 0)
TABLE = hidden(TRUTH, 1)
MODELLED = list(TABLE.columns[1:])


@pytest.fixture(scope="module")
def fit():
    return bz.fit("glfm", TABLE, types=TYPES, draws=120, tune=150, **QUICK)


LINKS = [
    Link("real"),
    Link("positive", 2.0),
    Link("positive", 2.0, limit=0.5),
    Link("positive", log=True, limit=0.5),
    Link("count", 3.0),
    Link("count", log=True),
    Link("ordinal", levels=4),
    Link("categorical", levels=2, reference=1),
    Link("categorical", levels=5, reference=2),
]


@pytest.mark.parametrize("link", LINKS, ids=str)
def test_a_cells_law_is_the_graphs_and_matches_its_draws(link):
    rng, gaps = np.random.default_rng(0), np.array([0.5, 1.0])[: link.gaps]
    means = rng.normal(size=(3, 1, link.width))
    sigma = np.ones((3, 1)) if link.labelled else np.array([[0.5], [0.8], [1.3]])
    law = Law(link, means, sigma, np.tile([0, *gaps.cumsum()], (3, 1)))
    drawn = law[np.arange(60_000) % 3].draw(rng)[:, 0].astype(float)
    many = Law(link, means.repeat(2000, 1), sigma, law.thresholds)

    x = drawn[:2000]
    graph = pm.logp(LinkedNormal.dist(means[0], sigma[0], [link], gaps=gaps), x[:, None])
    assert many.log_likelihood(x)[0] == pytest.approx(graph.eval(mode="FAST_COMPILE"), abs=1e-6)
    assert stats.kstest(rng.uniform(*many.ranks(x).T), "uniform").pvalue > 0.01
    levels = np.array([0.05, 0.5, 0.95])
    if link.kind == "categorical":
        assert (law.quantiles(levels) == stats.mode(drawn).mode).all()
    else:
        found = law.quantiles(levels)[0]
        assert ((drawn[:, None] < found).mean(0) < levels + 0.006).all()
        assert ((drawn[:, None] <= found).mean(0) > levels - 0.006).all()
    if not link.labelled:
        assert law.expected().mean() == pytest.approx(drawn.mean(), rel=0.03, abs=0.02)


def test_category_probabilities():
    shares = normals.largest_shares(np.array([[0.5, -0.3, 0.0]]))
    assert shares[0] == pytest.approx([0.5250, 0.1895, 0.2855], abs=5e-5)
    far = normals.largest_shares(np.array([[0.0, 9.0, -900.0]]))[0]
    assert far == pytest.approx([stats.norm.cdf(-9 / 2**0.5), 1, 0], rel=1e-6, abs=1e-30)


def test_quantiles_cross_a_wide_valley_and_reach_far_tails():
    means, sds = np.array([[1e6, 1e6 + 500]]), np.array([0.01, 3.0])
    found = normals.quantiles(means, sds, [1e-12, 0.15, 0.65], np.array([0.3, 0.7]))[0] - 1e6
    assert found == pytest.approx([0.01 * stats.norm.ppf(1e-12 / 0.3), 0, 500], abs=1e-6)


def test_real_columns_give_the_graph_of_ibp():
    table = TABLE[["balance", "drift"]].head(30)
    mixed, real = bz.build("glfm", table), bz.build("ibp", table)
    rng, point = np.random.default_rng(0), initial_point(real)
    point = {n: rng.random(v.shape).round(0 if n == "z" else 3) for n, v in point.items()}
    point["z"] = point["z"].astype(int)
    found = [model.compile_logp(mode="FAST_COMPILE")(point) for model in (mixed, real)]
    assert np.isfinite(found[0])
    assert found[0] == pytest.approx(found[1])


def test_without_features_an_ordinal_has_its_levels_frequencies():
    table = pd.DataFrame({"x": np.repeat([1, 2, 3, 4, np.nan], [40, 200, 20, 140, 1])})
    fit = bz.fit("glfm", table, priors={"alpha": 1e-9}, draws=200, tune=50, **QUICK)
    assert (fit.quantities()["n_features"] == 0).all()
    assert fit.distribution("x").values[0] == pytest.approx([0.1, 0.5, 0.05, 0.35], abs=0.01)
    assert fit.effects().empty
    assert "1 < 2 < 3 < 4" in repr(fit)


def test_features_and_their_effects_are_recovered(fit):
    on = fit.activations().loc[:, fit.shares()["share"].between(0.2, 0.8)]
    assert on.shape[1] == 2
    effects = {q: fit.effects(q) for q in (None, 0.02, 0.98)}
    for k in range(2):
        likeness = on.corrwith(pd.Series(Z[:, k], on.index))
        name = likeness.abs().idxmax()
        assert abs(likeness[name]) > 0.9
        means = []
        for state in (True, False):
            z = np.tile(Z, (50, 1))
            z[:, k] = state
            table = simulated(len(z), 5, z)[0].drop(columns="name")
            table = table.assign(grade=table["grade"].cat.codes, red=table["colour"] == "red")
            means.append(table.drop(columns="colour").astype(float).mean())
        true = (means[0] - means[1]).rename({"red": "colour: red", "smoker": "smoker: True"})
        low, median, high = (effects[q].loc[name, true.index] for q in (0.02, None, 0.98))
        assert (abs(median - np.sign(likeness[name]) * true) < high - low).all()
        assert abs(median["balance"]) == pytest.approx(400 * (k == 0), abs=30)
        assert (high - low)["balance"] < 80


def test_the_completed_table_is_the_users_own(fit):
    done = fit.impute()
    assert done.notna().all().all()
    pd.testing.assert_frame_equal(done.mask(TABLE.isna()), TABLE)
    pd.testing.assert_frame_equal(fit.data, hidden(TRUTH, 1))
    assert fit.impute(TRUTH).equals(TRUTH)


def test_imputation_beats_means_and_modes(fit):
    done = fit.impute()
    for name in MODELLED:
        gaps, known = TABLE[name].isna(), TABLE[name].dropna()
        true, found = TRUTH.loc[gaps, name], done.loc[gaps, name]
        if name in ("grade", "colour", "smoker"):
            assert (found == true).mean() > (true == known.mode()[0]).mean() + 0.1
        else:
            assert abs(found - true).mean() < 0.8 * abs(known.mean() - true).mean()


@pytest.mark.parametrize("new", [False, True])
def test_hidden_cells_are_calibrated(fit, new):
    truth = simulated(1000, 2)[0] if new else TRUTH
    rows = hidden(truth, 3) if new else None
    scores = fit.score_cells(truth, rows)
    assert len(scores) == (rows if new else TABLE).isna().sum().sum()
    assert set(scores["type"]) == {"real", "positive", "count", "ordinal", "categorical"}
    ranks = np.random.default_rng(0).uniform(scores["below"], scores["at"])
    assert 0.87 < np.mean(abs(ranks - 0.5) < 0.45) < 0.93
    assert stats.kstest(ranks, "uniform").statistic < 0.05  # not a p-value: cells share errors
    discrete = scores[~scores["type"].isin(["real", "positive"])]
    assert np.exp(discrete["score"].values) == pytest.approx(discrete["at"] - discrete["below"])


def test_intervals_distributions_and_draws_describe_one_law(fit):
    bands, tables = fit.impute(interval=0.8), fit.impute(draws=240, random_seed=0)
    pd.testing.assert_frame_equal(bands["value"], fit.impute())
    assert "colour" not in bands["low"]
    assert (bands["low"]["grade"] <= bands["high"]["grade"]).all()
    for name in ("balance", "pay"):
        gaps = TABLE[name].isna()
        low, high = (bands[end].loc[gaps, name].to_numpy() for end in ("low", "high"))
        drawn = np.array([table.loc[gaps, name] for table in tables])
        assert [(drawn < low).mean(), (drawn > high).mean()] == pytest.approx([0.1, 0.1], abs=0.01)
        density = fit.distribution(name)
        mass = integrate.cumulative_trapezoid(density, density.columns, initial=0)
        assert np.interp(high[0], density.columns, mass[0]) == pytest.approx(0.9, abs=0.005)
    for name in ("visits", "grade", "colour", "smoker"):
        shares = fit.distribution(name)
        assert shares.index.equals(TABLE.index[TABLE[name].isna()])
        assert shares.sum(axis=1).values == pytest.approx(1, abs=0.002)
        drawn = pd.concat([table.loc[shares.index, name] for table in tables])
        found = [(drawn == value).mean() for value in shares]
        assert found == pytest.approx(shares.mean().values, abs=0.015)
    assert 0 < fit.distribution("grade")["unheard of"].mean() < 0.02
    zero = fit.distribution("rain", values=[0])
    drawn = [table.loc[zero.index, "rain"] == 0 for table in tables]
    assert np.mean(drawn) == pytest.approx(zero.mean().item(), abs=0.015)


def test_multiple_imputations_are_joint_and_seeded(fit):
    blank = pd.DataFrame(np.nan, range(20), MODELLED)
    tables = fit.impute(blank, draws=100, random_seed=0)
    assert tables[3].equals(fit.impute(blank, draws=100, random_seed=0)[3])
    drawn = pd.concat(tables)
    true = TRUTH["tilt"].corr(TRUTH["drift"])
    assert true < -0.4
    assert drawn["tilt"].corr(drawn["drift"]) == pytest.approx(true, abs=0.05)
    shares = drawn["grade"].value_counts(normalize=True)
    known = TABLE["grade"].value_counts(normalize=True)
    assert shares[known.index[:4].tolist()].values == pytest.approx(known.values[:4], abs=0.04)


def test_blocks_change_nothing(fit, monkeypatch):
    whole = fit.impute(), fit.score_cells(TRUTH)
    monkeypatch.setattr(_laws, "BLOCK_CELLS", 30_000)
    pd.testing.assert_frame_equal(fit.impute(), whole[0])
    pd.testing.assert_frame_equal(fit.score_cells(TRUTH), whole[1])


def test_denoising_finds_the_cells_without_their_noise(fit):
    clean, bands = simulated(len(Z), 0, Z, noise=0)[0], fit.denoise(interval=0.99)
    value, low, high = (bands[part]["balance"] for part in ("value", "low", "high"))
    assert abs(value - clean["balance"]).median() < 15
    assert clean["balance"].between(low, high).mean() > 0.95
    assert (high - low).median() < 60
    assert (bands["value"]["smoker"] == clean["smoker"]).mean() > 0.95
    assert bands["value"]["name"].equals(TABLE["name"])


def test_predictions_follow_a_rows_known_cells(fit):
    rows = pd.DataFrame(np.nan, ["low", "high"], MODELLED).assign(balance=[-200, 400])
    drawn = fit.predict(rows, random_seed=0)
    assert list(drawn) == MODELLED
    assert set(drawn["colour"].values.ravel()) == {"red", "$green$", "blue"}
    smokes = drawn["smoker"].mean(("chain", "draw")).to_series()
    assert smokes.to_dict() == pytest.approx({"low": 0.16, "high": 0.93}, abs=0.1)


def test_leaving_a_cell_out_scores_it_as_hiding_it_does(fit):
    scores = fit.loo_cells(names := ["balance", "visits", "grade"])
    assert len(scores) == TABLE[names].notna().sum().sum()
    for name in names:
        hid = fit.score_cells(TABLE, TABLE.assign(**{name: np.nan}))["score"]
        assert scores.loc[hid.index, "score"].corr(hid) > 0.95
        assert scores.loc[hid.index, "score"].mean() == pytest.approx(hid.mean(), abs=0.05)


def test_the_display_shows_what_was_chosen(fit):
    text, types = " ".join(repr(fit).split()), fit.types()
    assert "Positive: pay, rain. Count: visits. Ordinal: grade." in text
    assert re.search(r"log scale: pay\. Zero means below a limit: rain \(0\.1\d*\)", text)
    assert "Not modelled: name." in text
    assert "colour: $green$" in text
    assert types.loc["grade", "detail"] == "poor < fair < good < fine < unheard of"
    assert types["missing"].to_dict() == TABLE[MODELLED].isna().sum().to_dict()


def test_pattern_plots(fit):
    figure = fit.plot(patterns=4)
    figure.canvas.draw()
    assert [ax.get_xlabel() for ax in figure.axes] == MODELLED
    assert len(figure.legends[0].texts) == 5
    peaks = sorted(line.get_xdata()[line.get_ydata().argmax()] for line in figure.axes[0].lines)
    assert peaks == pytest.approx([-100, -100, 300, 300], abs=30)
    ax = plt.subplots()[1]
    assert fit.plot("colour", ax=ax) is ax.figure
    assert sum(bar.get_height() for bar in ax.containers[1]) == pytest.approx(1)


def test_the_patterns_add_up_to_the_data_with_features_left_unlisted(fit):
    partial = type(fit)(fit.recipe, fit.model, fit.idata, fit.run)
    alignment, given = fit._alignment[0], (fit._buffets, np.ones((1, len(TABLE)), bool))
    first = type(alignment)(alignment.buffet[:1], alignment.slots[:, :1], alignment.signs[:, :1])
    partial._alignment = first, first.apply(fit.row_draws(), *given)
    data, *patterns = (
        [bar.get_height() for bar in bars] for bars in partial.plot("colour").axes[0].containers
    )
    shares = partial.patterns()["size"] / len(TABLE)
    assert shares.to_numpy() @ patterns == pytest.approx(data, abs=0.035)
    pd.testing.assert_series_equal(
        partial.effects().iloc[0], fit.effects().iloc[0], rtol=0.05, atol=0.02
    )


def test_awkward_tables_are_saved_and_refitted(tmp_path):
    table = TABLE[["balance", "smoker", "tilt"]].head(40).set_axis(["row", "chain", 7], axis=1)
    table["chain"] = table["chain"].astype(object)
    table["band"] = pd.cut(table["row"], 3)
    table["rare"] = ["odd", *["usual"] * 39]
    table["once"] = [5, *[0] * 39]
    table["day"] = pd.date_range("2024-01-01", periods=40).date
    table.index = pd.MultiIndex.from_product([["a", "b"], range(20)])
    types = {"day": "ignore", "once": "count"}
    fit = bz.fit("glfm", table, types=types, draws=20, tune=10, **QUICK)
    fit.save(tmp_path / "fit.nc")
    loaded = bz.load(tmp_path / "fit.nc")
    assert loaded.options == fit.options
    assert "day" not in loaded.data  # what the user left out does not travel with the fit
    pd.testing.assert_frame_equal(loaded.impute(), fit.impute().drop(columns="day"))
    pd.testing.assert_series_equal(loaded.impute(table).dtypes, table.dtypes)
    assert loaded.predict(table.head(2))["row_"].shape == (2, 20, 2)
    assert np.isfinite(fit.kfold(2).elpd)


def test_options_by_column_from_the_command_line(tmp_path, capsys):
    TABLE.head(60).to_csv(data := tmp_path / "data.csv", index=False)
    common = ["fit", "glfm", str(data), "--draws", "10", "--tune", "5", "--cores", "1"]
    given = [
        "--types",
        "name=ignore",
        "visits=real",
        "--log",
        "pay=no",
        "--limits",
        "rain=0.2",
        "--levels",
    ]
    out = ["--out", str(tmp_path / "fit.nc")]
    assert main([*common, *given, "grade=poor, fair, good, fine", *out]) == 0
    options = bz.load(tmp_path / "fit.nc").options
    assert (options["types"]["visits"], options["types"]["grade"]) == ("real", "ordinal")
    assert (options["log"]["pay"], options["limits"]) == (False, {"rain": 0.2})
    assert options["levels"]["grade"] == ["poor", "fair", "good", "fine"]
    assert main(common) == main([*common, "--limits", "rain=low"]) == 1
    errors = capsys.readouterr().err
    assert "'name' looks like an identifier" in errors
    assert "--limits takes NAME=NUMBER, not 'rain=low'" in errors


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f.impute(TABLE.assign(colour="pink")), "'colour', row 'r0' has 'pink'"),
        (lambda f: f.impute(TABLE.assign(visits=1.5)), "'visits' is a count"),
        (lambda f: f.score(TABLE.assign(pay=0)), "'pay' is positive, but row 'r0' has 0"),
        (lambda f: f.predict(TABLE.drop(columns="pay")), "no column 'pay'"),
        (lambda f: f.impute(interval=90), "'interval' must be a number between 0 and 1"),
        (lambda f: f.impute(draws=0), "'draws' must be a whole number"),
        (lambda f: f.impute(draws=5, interval=0.9), "not both"),
        (lambda f: f.distribution("color"), "did you mean 'colour'"),
        (lambda f: f.distribution("visits", values=[-1]), "'visits' is a count"),
        (lambda f: f.distribution("pay", TRUTH), "'pay' has no missing cell"),
        (lambda f: f.score_cells(TRUTH.head(9)), "must have the 400 rows"),
        (lambda f: f.score_cells(TRUTH[::-1]), "same rows in the same order"),
        (lambda f: f.score_cells(TABLE), "none to score"),
        (lambda f: f.effects(2), "'quantile'"),
        (lambda f: f.plot("name"), "no modelled column 'name'"),
        (lambda f: f.plot(patterns=9), "'patterns' must be a whole number from 1 to 8"),
    ],
)
def test_bad_requests_are_named(fit, call, message):
    with pytest.raises(bz.InputError, match=re.escape(message)):
        call(fit)
