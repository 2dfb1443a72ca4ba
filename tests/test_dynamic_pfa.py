"""dynamic_pfa, as a user meets it."""

import itertools
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import bayeszoo as bz
from bayeszoo.models.factors._panel_fit import _dated
from bayeszoo.models.factors._panel_plots import history

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")

PLANTED = bz.datasets.capabilities(
    12, 45, 3, years=10, strength=0.6, density=0.3, switching=0.45, truth=True
)
QUICK = {"draws": 30, "tune": 40, "chains": 2, "cores": 1, "random_seed": 1, "progressbar": False}


@pytest.fixture(scope="module")
def fit(example_fit):
    return example_fit("dynamic_pfa")


@pytest.fixture(scope="module")
def awkward():
    """Zeros and ones in every fifth year, with exposures, a missing year and a late start."""
    table = np.minimum(PLANTED.data, 1).assign(size=np.linspace(0.8, 1.2, 120)).astype(float)
    table = table.drop([(0, 1969), (1, 1965)]).rename(lambda y: 2000 + 5 * (y - 1965), level=1)
    table.iloc[::7, 3] = np.nan
    with pytest.warns(bz.InputWarning):
        return bz.fit(
            "dynamic_pfa", table, exposure="size", link="bernoulli", initial="off", **QUICK
        )


def test_recovers_the_planted_switches(fit):
    names = {k: fit.activations().corrwith(own).idxmax() for k, own in PLANTED.z.items()}
    assert sorted(names.values()) == list(fit.features().index)
    true = PLANTED.switches.rename(columns={"country": "row", "year": "true"})
    true = true.assign(feature=true["feature"].map(names))
    true["change"] = np.where(true["gained"], "gain", "loss")
    both = true.merge(fit.switches(), how="outer", on=["row", "feature", "change"])
    assert len(both.dropna()) == len(true) == 14
    assert not (both["probability"][both["true"].isna()] > 0.9).any()
    assert (both["year"] == both["true"]).sum() >= 12
    assert both["true"].between(both["low"], both["high"]).sum() >= 12


def test_a_switch_is_dated_by_the_draws_that_have_it():
    paths = np.array([[0, 0, 1, 1, 1, 0]] * 6 + [[0, 1, 1, 1, 1, 0]] * 3 + [[0] * 6], bool)
    found = [(gain, list(dates), share) for gain, dates, share in _dated(paths)]
    assert found == [(True, [2, 1, 2], 0.9), (False, [5, 5, 5], 0.9)]


def test_views_of_the_activations(fit):
    activations = fit.activations()
    assert fit.trajectory("3").loc[1970, "F2"] == activations.loc[(3, 1970), "F2"]
    pd.testing.assert_frame_equal(fit.history("f2"), activations["F2"].unstack())
    with pytest.raises(bz.InputError, match="no row 'Peru'"):
        fit.trajectory("Peru")


def test_transitions_count_every_change(fit):
    on, table = fit.aligned.on.reshape(-1, 12, 10, 3), fit.transitions(None)
    gained = table["to"].str.contains("F2") & ~table["from"].str.contains("F2")
    gains = on[:, :, 1:, 1] & ~on[:, :, :-1, 1]
    assert table["count"][gained].sum() == pytest.approx(gains.sum() / len(on))
    assert fit.transitions(3).equals(table.head(3))


def test_spells_are_in_the_units_of_time(fit, awkward):
    for own, step in ((fit, 1), (awkward, 5)):
        spells = own.spells()
        assert (step / spells["loss"]).between(spells["low"], spells["high"]).all()


def test_forecasts_follow_the_transition_matrix(fit):
    gain, stay = np.exp(-fit._kept("rarity"))[:, None], fit._kept("stay")[:, None]
    on = fit._z[:, 9::10]
    for _ in range(3):
        on = on * stay + (1 - on) * gain
    assert fit.forecast(3).xs(1977, level=1).to_numpy() == pytest.approx(fit.aligned.mean(on))


@pytest.mark.parametrize(("which", "year"), [("fit", 1979), ("awkward", 2070)])
def test_predictions_for_later_years_agree_with_the_forecast(which, year, request):
    fit = request.getfixturevalue(which)
    expected = fit.forecast(5, of="columns").xs(year, level=1, drop_level=False)
    blank = (expected * np.nan).assign(**dict.fromkeys(fit.matrix.beside, 1.0))
    drawn = fit.predict(blank, random_seed=1)["x"].values.reshape(-1, 12, 45).sum(2)
    assert (abs(drawn.mean(0) - expected.sum(axis=1)) < 4 * stats.sem(drawn)).all()


def test_a_row_scores_best_as_its_own_series(fit):
    """A country with no features, under its own label, an unseen one, and that of one with all."""
    counts = PLANTED.z.xs(1974, level=1).sum(axis=1)
    labels = [(counts.idxmin(), 1975), (99, 1975), (counts.idxmax(), 1975)]
    row = PLANTED.data.loc[[(counts.idxmin(), 1974)] * 3]
    scores = fit.score(row.set_axis(pd.MultiIndex.from_tuples(labels, names=row.index.names)))
    assert (np.diff(scores) < -0.5).all()


def test_refuses_years_off_the_grid(fit, awkward):
    with pytest.raises(bz.InputError, match=r"\(0, 1964\) is not in one of the years 1965, 1966"):
        fit.score(fit.data.head(1).rename({1965: 1964}, level=1))
    with pytest.raises(bz.InputError, match="2051"):
        awkward.score(awkward.data.head(1).rename({2000: 2051}, level=1))


def forward(fit, draw, rows):
    """The textbook forward pass over all patterns of the used features, from `initial="off"`."""
    used = fit._kept("size")[draw] > 0
    gain, stay = np.exp(-fit._kept("rarity")[draw]), fit._kept("stay")[draw]
    states = np.array(list(itertools.product((0, 1), repeat=used.sum())))
    on = np.where(states, stay[used], gain[used])[:, None]
    moves = np.log(np.where(states, on, 1 - on)).sum(-1)
    rates = states @ np.exp(fit._log_loadings[draw, used]) + fit._kept("bias")[draw]
    logs, spare = np.where(states.any(1), -np.inf, 0), 0
    for *x, size in rows.to_numpy():
        logs = logsumexp(logs[:, None] + moves, axis=0)
        spare = spare * stay[~used] + (1 - spare) * gain[~used]
        if not np.isnan(x).all():
            logs, spare = logs + np.log1p(-spare).sum(), 0
        logs += np.nansum(stats.bernoulli.logpmf(x, -np.expm1(-size * rates)), axis=1)
    return logsumexp(logs)


def test_a_series_likelihood_sums_over_its_paths(awkward, monkeypatch):
    monkeypatch.setattr(awkward, "beam", 2**12)
    own = awkward._series_log_likelihood(awkward.data)
    for draw, series in itertools.product((0, 59), (0, 1, 5)):
        exact = forward(awkward, draw, awkward.data.loc[series])
        assert own[draw, series] == pytest.approx(exact, abs=1e-4)
    assert list(awkward.loo(unit="row").elpd_i["row"]) == list(range(12))


def test_the_particle_filter_comes_close_to_the_forward_pass():
    planted = bz.datasets.capabilities(16, 120, 8, years=6, strength=0.7, truth=True)
    fit = bz.fit("dynamic_pfa", planted.data, **QUICK | {"draws": 4})
    assert fit.quantities()["n_features"].min() > 6
    filtered, error = fit._series_log_likelihood(fit.data), fit.likelihood_error()
    fit.beam = 2**12
    assert fit.likelihood_error() == 0 < error < 0.05
    assert filtered == pytest.approx(fit._series_log_likelihood(fit.data), abs=0.1)


def test_backtest_scores_the_final_years_without_seeing_them(awkward):
    with pytest.warns(bz.FitWarning, match="refit"):
        table = awkward.backtest(2)
    assert list(table.loc[3, "ahead"].items()) == [(2040, 1), (2045, 2)]
    assert table["score"].mean() < awkward.score(awkward.data.loc[table.index]).mean() - 1


def test_leave_future_out_refits_for_each_year(awkward):
    with pytest.warns(bz.FitWarning, match="2 of the 2 refits"):
        found = awkward.lfo(2040, random_seed=3)
    assert list(found.refits) == [2045]
    first = awkward.backtest(2, random_seed=3).query("ahead == 1")["score"]
    assert found.elpd_i.values[found.elpd_i["time"] == 2040] == pytest.approx(first.to_numpy())
    with pytest.raises(bz.InputError, match="time axis of its own"):
        awkward.lfo(time="year")


def test_fresh_row_sums_come_from_the_prior(fit):
    fresh, own = (fit.row_sums(fresh=fresh) for fresh in (True, False))
    assert np.corrcoef(own.replicated.mean(0), own.observed)[0, 1] > 0.8
    assert fresh.replicated.mean(0).std() < 0.2 * own.replicated.mean(0).std()


def test_slots_that_start_on_do_not_enlarge_the_truncation():
    fit = bz.fit("dynamic_pfa", PLANTED.data, initial="on", **QUICK | {"draws": 5, "tune": 5})
    assert fit.options["truncation"] == 30


def test_a_prior_that_the_step_does_not_know_is_left_to_nuts():
    model = bz.build("dynamic_pfa", PLANTED.data, priors={"stay": "Uniform(0.5, 1)"})
    left = set(model.value_vars) - set(bz.steps_for(model)[0].vars)
    assert left == {model.rvs_to_values[model["stay"]]}


def test_plots(fit):
    names = dict.fromkeys(fit.matrix.columns, "$x$ and $^")
    titles = [ax.get_title() for ax in fit.plot(names=names).axes]
    assert [title[:14] for title in titles] == [f"F{k}: $x$ and $^" for k in (1, 2, 3)]
    for figure in (fit.plot_history("F2", names=names), fit.plot_trajectory(3, names=names)):
        figure.canvas.draw()
    (ax,) = fit.plot_transitions(4).axes
    assert sum(hasattr(text, "arrow_patch") for text in ax.texts) == 4


def test_a_map_centres_its_cells_on_the_fitted_years(awkward):
    (ax,) = awkward.plot_history("F1").axes
    assert ax.get_xlim() == (1997.5, 2047.5)
    assert set(ax.get_xticks()) <= set(range(2000, 2046, 5))


def test_a_map_by_itself_names_every_series(fit):
    table = pd.DataFrame(0.5, range(126), fit.history("F1").columns)
    many = SimpleNamespace(top=fit.top, activations=fit.activations, _wide=lambda _: table)
    assert len(history(many, "F1", None, None).axes[0].get_yticks()) == 126


def test_only_probable_switches_are_counted(fit, monkeypatch):
    switches = pd.DataFrame({"change": ["gain", "gain", "loss"], "probability": [0.9, 0.06, 0.3]})
    monkeypatch.setattr(type(fit), "switches", lambda _: switches)
    assert "1 gains and 0 losses" in fit.findings()[0][-1]


def test_the_true_cells_need_no_exposures(awkward):
    truth = awkward.data.fillna(0)
    assert awkward.perplexity(truth.drop(columns="size")).equals(awkward.perplexity(truth))


@pytest.mark.filterwarnings("ignore::bayeszoo.InputWarning")
def test_a_panel_without_features():
    noise = np.random.default_rng(0).poisson(0.5, PLANTED.data.shape) + 0 * PLANTED.data
    fit = bz.fit("dynamic_pfa", noise, priors={"alpha": 1e-6, "bias": 0.5}, **QUICK)
    assert "0 gains and 0 losses" in repr(fit).replace("\n", " ")
    assert all(t.empty for t in (fit.switches(), fit.spells(), fit.transitions(), fit.forecast()))
    assert fit.waic(unit="row").elpd == pytest.approx(stats.poisson.logpmf(noise, 0.5).sum(), abs=1)
    for figure in (fit.plot(), fit.plot_trajectory(0), fit.plot_transitions()):
        figure.canvas.draw()


def test_bad_input(fit):
    with pytest.raises(bz.InputError, match="needs the option 'time'"):
        bz.build("dynamic_pfa", bz.datasets.capabilities())
    with pytest.raises(bz.InputError, match="multiple of 10"):
        bz.simulate("dynamic_pfa", rows=25)
    with pytest.raises(bz.InputError, match="from 1 to 8"):
        fit.backtest(9)
    with pytest.raises(bz.InputError, match="did you mean 'columns'"):
        fit.forecast(of="column")
