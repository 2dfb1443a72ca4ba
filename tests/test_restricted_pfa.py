"""`restricted_pfa`: its options, its results, and what the restriction buys."""

from unittest import mock

import numpy as np
import pytest
from scipy import stats
from scipy.special import betainc, expit

import bayeszoo as bz
from bayeszoo.cli import main
from bayeszoo.datasets import capabilities
from bayeszoo.inference.steps import factors

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.errors.FitWarning")
SMALL = capabilities(30, 40, 3, unequal=True).query("index != 25")  # that row is empty


def short(name="restricted_pfa", data=SMALL, **options):
    settings = {"draws": 50, "tune": 50, "chains": 2, "cores": 1, "truncation": 20}
    return bz.fit(name, data, random_seed=1, progressbar=False, **settings | options)


@pytest.fixture(scope="module")
def fit(example_fit):
    return example_fit("restricted_pfa")


def test_recovers_the_planted_totals_and_shares(fit):
    z = capabilities(unequal=True, truth=True).z
    assert len(fit.features()) == 4
    totals, popularity = fit.totals(), fit.popularity()
    assert totals["rows"][:5].values == pytest.approx(np.bincount(z.sum(axis=1)) / 60, abs=0.05)
    assert popularity["share"][:4].values == pytest.approx(-np.sort(-z.mean()), abs=0.02)
    assert popularity["used"].sum() == pytest.approx(float(fit.quantities()["n_features"].mean()))
    mean = fit.quantities()["f_mean"].values.reshape(-1, 1)
    assert np.quantile(mean, 0.05) < z.sum(axis=1).mean() < np.quantile(mean, 0.95)
    f = stats.nbinom(2, 2 / (2 + mean)).pmf(totals.index).mean(0)
    assert totals["f"].values == pytest.approx(f, rel=0.1)


def test_fits_the_spread_of_row_sums_better_than_the_plain_buffet():
    data = capabilities(100, 120, 8, unequal=True)
    ours, plain = (short(name, data).row_sums() for name in ("restricted_pfa", "bep_pfa"))
    assert ours.distance < 0.7 * plain.distance
    spread = ours.observed.std(ddof=0)
    errors = [abs(sums.replicated.std(1).mean() - spread) for sums in (ours, plain)]
    assert errors[0] < 0.7 * errors[1]
    # These rows are more unequal than the default dispersion allows, and a free one finds that.
    free = short(data=data, priors={"f_dispersion": "LogNormal(0.7, 1)"}).row_sums()
    assert plain.p_value < 0.05 < free.p_value


def test_plots_its_totals_and_popularity(fit):
    for figure, table in (
        (fit.plot_totals(), fit.totals()["f"]),
        (fit.plot_popularity(), fit.popularity().query("used > 0.5")["share"]),
    ):
        figure.canvas.draw()
        (ax,) = figure.axes
        assert ax.lines[0].get_ydata() == pytest.approx(table.values)
        assert not any("$" in label.get_text() for label in ax.get_yticklabels(which="both"))


def test_the_step_takes_freed_parameters_and_moves_them():
    priors = {"c": "Gamma(2, 1)", "sigma": "Beta(1, 3)", "f_dispersion": "LogNormal(1, 1)"}
    fit = short(priors=priors, draws=150)
    (step,) = bz.steps_for(fit.model)
    assert set(step.vars) == set(fit.model.value_vars)
    assert (fit.summary()["ess_bulk"][[*priors, "alpha", "f_mean"]] > 50).all()


@pytest.mark.parametrize(
    ("f", "tune"), [([0, 0.5, 0.3, 0.2], 50), ([0, 0, 1], 0), ([0.5, 0, 0, 0.5], 50)]
)
def test_rows_keep_to_a_given_f(f, tune):
    fit = short(f=np.array(f), tune=tune)
    assert fit.options["f"] == f
    assert fit.totals()["f"].values == pytest.approx(f)
    assert ((fit.totals()["rows"] > 0) == (np.array(f) > 0)).all()


def test_chains_warm_up_although_f_forbids_an_empty_row():
    with mock.patch.object(factors, "warmed", wraps=factors.warmed) as warmed:
        fit = short(f=[0, 0.5, 0.5], tune=10)
    assert warmed.call_count == fit.idata["posterior"].sizes["chain"]


def test_logits_can_be_fixed():
    fit = short(priors={"logits": 0}, truncation=10)
    assert not {"logits", "alpha"} & set(fit.idata["posterior"])
    assert fit.lost_mass() == 0
    assert fit.summary()["ess_bulk"]["f_mean"] > 10


def test_rounded_probabilities_are_rescaled():
    z = bz.build("restricted_pfa", SMALL, f=[0.33, 0.33, 0.33, 0], truncation=2)["z"]
    assert z.owner.inputs[-1].eval(mode="FAST_COMPILE") == pytest.approx(1 / 3)


def test_without_a_restriction_the_lost_mass_is_the_processs():
    fit = short(f=None, priors={"sigma": 0.7}, truncation=8)
    draws = fit.idata["posterior"]
    lost = float((draws["alpha"] * betainc(0.3, 1.7, expit(draws["logits"].min("feature")))).mean())
    assert fit.lost_mass() == pytest.approx(lost)
    assert f"truncation is {lost:.2g} features a row" in repr(fit)


def test_the_truncation_binds_when_small_atoms_are_in_use_despite_free_slots():
    fit = short(data=capabilities(30, 40, 8), f=None, priors={"sigma": 0.7}, truncation=20)
    assert fit.quantities()["n_features"].max() < 18  # three slots are always free
    assert fit.truncation().binds


def test_a_restricted_rows_lost_mass_is_its_share_of_the_odds():
    fit = short(f=[0, 1], priors={"sigma": 0.6})
    draws = fit.idata["posterior"]
    lost = draws["alpha"] * betainc(0.4, 1.6, expit(draws["logits"].min("feature")))
    share = lost / np.exp(draws["logits"]).sum("feature")
    assert fit.lost_mass() == pytest.approx(float(share.mean()))


def test_the_truncation_binds_when_it_cuts_f_short(fit):
    assert not fit.truncation().binds
    wide = short(priors={"f_mean": 10, "f_dispersion": 0.5, "sigma": 0})
    assert wide.truncation().pressure == pytest.approx(stats.nbinom(0.5, 0.5 / 10.5).sf(20))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"f": "negative_binomal"}, "did you mean 'negative_binomial'"),
        ({"f": [0.5, 0.2]}, "sum to 1, not 0.7"),
        ({"f": [1.5, -0.5]}, "Option 'f' must be"),
        ({"f": [0.5, np.nan]}, "Option 'f' must be"),
        ({"f": [1]}, "some beyond 0"),
        ({"f": 3}, "Option 'f' must be"),
        ({"f": [[0.5], [0.2, 0.3]]}, "Option 'f' must be"),
        ({"f": stats.poisson(2)}, "Option 'f' must be"),
        ({"f": [0, 0, 0, 1], "truncation": 2}, "'truncation' must be at least"),
        ({"priors": {"sigma": 1}}, "'sigma' cannot be 1"),
        ({"priors": {"c": -0.3}}, "'c' cannot be -0.3"),
        ({"priors": {"f_dispersion": 0}}, "'f_dispersion' cannot be 0"),
    ],
)
def test_refuses_bad_options(options, message):
    with pytest.raises(bz.InputError, match=message):
        bz.build("restricted_pfa", SMALL, **options)


@pytest.mark.parametrize(("words", "f"), [("none", None), ("0 0.25 0.75", [0, 0.25, 0.75])])
def test_f_can_be_typed_in_a_shell(words, f, tmp_path):
    SMALL.to_csv(tmp_path / "data.csv", index=False)
    flags = f"--f {words} --draws 10 --tune 10 --chains 2 --cores 1 --truncation 10".split()
    files = [str(tmp_path / "data.csv"), "--out", str(tmp_path / "fit.nc")]
    assert main(["fit", "restricted_pfa", *files, *flags]) == 0
    assert bz.load(tmp_path / "fit.nc").options["f"] == f
