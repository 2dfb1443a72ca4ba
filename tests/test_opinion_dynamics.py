import networkx as nx
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from matplotlib.figure import Figure
from scipy import special, stats

import bayeszoo as bz
from bayeszoo.datasets.debates import LOG_SD, LOGIT_SD, S0, STAY, TAU, P, debates
from bayeszoo.errors import InputError, InputWarning
from bayeszoo.inference.graph import INTERPRETED
from bayeszoo.inference.kernels.opinions import rules
from bayeszoo.inference.recipe import Recipe
from bayeszoo.inference.revisions import Revised, bayesian_pull
from bayeszoo.inference.starts import initial_point
from bayeszoo.models.dynamics.opinion_dynamics import phase_diagram, plot_phases, society
from tests.contracts.opinion_dynamics import check_pointwise
from tests.unsampled import fit_at

NAME = "opinion_dynamics"
OPTIONS = {"bounds": (0, 100), "topic": "topic", "speaker": "speaker"}
RULES = {
    "variances": {},
    "means": {"moments": 1},
    "degroot": {"rule": "degroot"},
    "bounded_confidence": {"rule": "bounded_confidence"},
}


def updated(p, s, gap, stated=0.0, ratio=1.0):
    """The shift and the new sd after one exchange, on a scale from 0 to 1."""
    terms = np.array([[special.logit(p)]]), np.log([[s]]), np.array([ratio])
    rows = np.full(2, gap), np.full(2, stated), np.array([0, 0]), np.array([1, 0])
    pull, variance = rules.courses(*terms, *rows, 1.0, rules.VARIANCES)[:, 0]
    return pull[0] * gap, np.sqrt(variance[1])


def test_known_update():
    assert updated(0.7, 0.1, 0.2) == pytest.approx((0.07077, 0.09236), abs=6e-6)
    assert updated(1, 0.1, 0.2) == pytest.approx((0.1, 0.1 / np.sqrt(2)))
    assert updated(0, 0.1, 0.2) == pytest.approx((0, 0.1))
    assert updated(0.7, 0.1, 0.33)[1] > 0.1  # a surprise


@pytest.mark.parametrize(("gap", "stated", "ratio"), [(0.3, 0, 1), (-0.1, 0, 0.5), (0.25, 0.04, 2)])
def test_the_rule_is_bayes_theorem(gap, stated, ratio):
    x = np.linspace(-1, 1, 4001)
    heard = 0.6 * stats.norm.pdf(gap, x, ratio * (stated or 0.1)) + 0.4
    belief = stats.norm.pdf(x, 0, 0.1) * heard
    mean = np.average(x, weights=belief)
    sd = np.sqrt(np.average((x - mean) ** 2, weights=belief))
    assert updated(0.6, 0.1, gap, stated, ratio) == pytest.approx((mean, sd))


def test_cutoff_and_influence_are_in_the_users_units():
    values = {"logit_p": special.logit(0.7), "log_s": np.log(10), "ratio": 1}
    fit = fit_at(NAME, debates(1), values, **OPTIONS)
    cutoff = fit.quantities()["cutoff"].values[0, 0]
    assert cutoff == pytest.approx(27.45, abs=0.005)
    shifts = fit.influence([20, cutoff])["mean"].to_numpy()
    assert shifts == pytest.approx([7.077, cutoff / 4], abs=1e-3)
    doubter = fit_at(NAME, debates(1), values | {"logit_p": -3}, **OPTIONS)
    assert (doubter.quantities()["cutoff"] == 0).all()
    assert "no cutoff" in " ".join(doubter.findings()[0])


@pytest.mark.parametrize(("target", "tau"), [(2.3, 0.7), (6.9, 2.0), (1.2, 0.01)])
def test_answers_are_a_rounded_censored_t(target, tau):
    levels, law = np.arange(1.0, 8), Revised.dist(target, tau, 0.2, 3, [1, 7, 1], size=20_000)
    exact = -0.8 * np.diff(stats.t.sf([-np.inf, *levels[1:] - 0.5, np.inf], 4, target, tau))
    exact[2] += 0.2
    logs = pm.logp(Revised.dist(target, tau, 0.2, 3, [1, 7, 1]), [*levels, 8])
    assert np.exp(logs.eval(mode=INTERPRETED)) == pytest.approx([*exact, 0], rel=1e-9, abs=0)
    drawn = pm.draw(law, random_seed=1, mode=INTERPRETED)
    assert (drawn[:, None] == levels).mean(0) == pytest.approx(exact, abs=0.012)


def test_unrounded_answers_have_the_t_density():
    x = np.array([0.001, 0.3, 0.31, 0.9])
    logs = pm.logp(Revised.dist(0.3, 0.002, 0, 0.5, [0, 1, 1e-6]), x).eval(mode=INTERPRETED)
    assert logs - np.log(1e-6) == pytest.approx(stats.t.logpdf(x, 4, 0.3, 0.002), abs=1e-6)


@pytest.mark.parametrize("moments", [1, 2])
def test_gradient(moments):
    before, gap = np.array([5, 40, 50, 97, 60, 20.0]), np.array([-5, 30, -12, 3, -45, 25.0])
    rows = [0, 0, 8, 0, 0, 15], [0, 0, 0, 0, 1, 1], [1, 0, 0, 0, 1, 0]
    x, at = pt.vector(shape=(7,)), np.array([0.5, 1.2, 2.5, 3.1, 0.8, 3, 0.2])
    target = before + gap * bayesian_pull(x[:2], x[2:4], x[4], gap, *rows, 100, moments)
    law = Revised.dist(target, x[5], x[6], before, [0, 100, 1])
    total = pm.logp(law, [0, 52, 50, 100, 41, 22]) @ np.arange(1, 7)
    f = pytensor.function([x], [total, pt.grad(total, x)], mode=INTERPRETED)
    steps = [(f(at + h)[0] - f(at - h)[0]) / 2e-6 for h in 1e-6 * np.eye(7)]
    assert f(at)[1] == pytest.approx(steps, abs=1e-6)


@pytest.mark.parametrize("rule", RULES)
def test_a_listener_is_integrated_out_under_each_rule(rule):
    data = debates(1, rule).query("listener < 4").sample(frac=1, random_state=1)
    data["sd"] = np.where(data["step"] == 2, 15, np.nan)
    fit = fit_at(NAME, data, {"tau": 2}, sd="sd", **OPTIONS | RULES[rule])
    check_pointwise(fit, side=61)
    strangers = data.assign(listener=100 - data["listener"])
    own = next(fit.pointwise(fit.idata["posterior"].to_dataset(), None).blocks)[0, 0]
    assert fit.score(strangers)[[99, 98, 97]].to_numpy() == pytest.approx(own)


@pytest.mark.parametrize("rule", ["variances", "degroot"])
def test_the_samplers_coordinates_leave_the_priors_alone(rule):
    model = bz.build(NAME, debates(1).query("listener < 3"), **OPTIONS | RULES[rule])
    start, rng = initial_point(model), np.random.default_rng(1)
    point = {name: x + rng.normal(0, 0.3, x.shape) for name, x in start.items()}
    flat = pt.concatenate([x.ravel() for x in model.replace_rvs_by_values(model.free_RVs)])
    jacobian = model.logp(model.free_RVs) - model.logp(model.free_RVs, jacobian=False)
    outputs = [flat, jacobian, model.logp(model.free_RVs, jacobian=False)]
    f = model.compile_fn(outputs, inputs=model.value_vars, mode=INTERPRETED)
    (values, log_jacobian, density), columns = f(point), []
    for name, x in point.items():
        for nudge in 1e-6 * np.eye(x.size).reshape(x.size, *x.shape):
            columns.append((f(point | {name: x + nudge})[0] - values) / 1e-6)
    assert log_jacobian == pytest.approx(np.linalg.slogdet(columns)[1], abs=1e-4)
    laws = {"tau": stats.halfnorm(0, 5), "stay": stats.beta(1, 3), "ratio": stats.lognorm(0.5)}
    laws |= {"logit_p": stats.norm(0.5, 1.5), "log_s": stats.norm(np.log(15), 0.7)}
    laws |= {"logit_weight": stats.norm(-0.5, 1.5), "sd": stats.halfnorm(0, 0.5), "z": stats.norm()}
    names = [rv.name for rv in model.free_RVs for _ in range(1 + rv.ndim)]
    own = (laws.get(name) or laws[name.rsplit("_")[-1]] for name in names)
    assert density == pytest.approx(sum(law.logpdf(x) for law, x in zip(own, values, strict=True)))


def test_the_pilot_finds_the_ridge():
    """The joint mode, without Laplace's determinant, has a ratio near 0.86."""
    model = bz.build(NAME, debates(50), **OPTIONS)
    expected = special.logit(P), np.log(S0), np.log(2)
    assert model["pilot_typical"].get_value() == pytest.approx(expected, abs=0.06)
    assert model["pilot_slopes"].get_value() == pytest.approx([3, -1], abs=0.2)


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::bayeszoo.errors.InputWarning")
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("after", ["before", "heard", "100 - heard", "(before + heard) / 2"])
def test_the_pilot_survives_answers_that_no_rule_fits(rule, after):
    model = bz.build(NAME, debates(1).eval(f"after = {after}"), **OPTIONS | RULES[rule])
    assert all(np.isfinite(own.get_value()).all() for own in model.data_vars)


def test_fixed_variables_reach_the_results():
    priors = {"ratio": 1, "log_s_sd": 0, "logit_p": "Normal(1, 0.1)"}
    check_pointwise(fit_at(NAME, debates(1).query("listener < 3"), priors=priors, **OPTIONS))


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_has_its_results(rule):
    fit = fit_at(NAME, debates(1), **OPTIONS | RULES[rule])
    for table in (fit.listeners(), fit.stubbornness(), fit.influence(), fit.findings()[1]):
        assert np.isfinite(table).all(axis=None)
    assert ("uncertainty" in fit.society(10, runs=2)) == (rule in ("variances", "means"))


def test_later_rows_take_up_their_conversations():
    data = debates(1).sample(frac=1, random_state=1)
    values = {"logit_p_z": np.linspace(-1, 1, 8), "log_s_z": np.linspace(1, -1, 8), "log_s": 3}
    values |= {"logit_p": 1, "logit_p_sd": 0.3, "log_s_sd": 0.3, "ratio": 1, "tau": 2, "stay": 0.2}
    model, later = bz.build(NAME, data, **OPTIONS), data[data["step"] > 3]
    graph = pm.logp(model["after"], model["answers"])
    terms = graph.eval(
        {model[n]: np.asarray(x, float) for n, x in values.items()}, mode=INTERPRETED
    )
    exact = pd.Series(terms, model.coords["row"])[later.index]
    for fitted in (data[data["step"] <= 3], data):
        fit = fit_at(NAME, fitted, values, **OPTIONS)
        assert fit.one_step(later)[0] == pytest.approx(exact.to_numpy())
        by_listener = exact.groupby(later["listener"]).sum()
        assert fit.score(later).to_numpy() == pytest.approx(by_listener.to_numpy())


def test_predictions_keep_the_rows_order_and_a_newcomers_terms():
    values = {"logit_weight": 0, "logit_weight_sd": 1, "logit_weight_z": np.zeros(8)}
    values |= {"tau": 0.01, "stay": 1e-9}
    fit = fit_at(NAME, debates(1), values, draws=300, rule="degroot", **OPTIONS)
    rows = {"listener": [77, 1, 77, 78], "step": [2, 9, 1, 1], "topic": 1, "before": 0, "heard": 80}
    drawn = fit.predict(rows, random_seed=1)["after"].values[0]
    assert (drawn[:, 1] == 40).all()
    assert np.corrcoef(drawn[:, [0, 2, 3]].T)[0] == pytest.approx([1, 1, 0], abs=0.15)


def test_example_recovers_its_truth(example_fit):
    fit = example_fit(NAME)
    known = {"p": P, "s0": S0, "ratio": 1, "tau": TAU, "stay": STAY}
    known |= {"logit_p_sd": LOGIT_SD, "log_s_sd": LOG_SD}
    table = fit.findings()[1].loc[list(known)]
    assert (abs(table["mean"] - pd.Series(known)) < 3 * table["sd"]).all()
    assert fit.stubbornness()["uncertainty"].is_monotonic_decreasing
    assert fit.listeners().eval("p_low < p < p_high and rows == 20").all()
    graph = fit.network()
    assert set(graph.edges) == set(zip(fit.data["speaker"], fit.data["listener"], strict=True))
    apart, whole = (fit.society(g, runs=20, random_seed=1) for g in (graph, 40))
    assert apart["clusters"][:, -1].mean() > whole["clusters"][:, -1].mean()
    assert all(isinstance(fit.plot(kind), Figure) for kind in ("stubbornness", "society"))


def test_both_regimes():
    means, both = (society(p=0.7, s0=0.1, moments=m, sweeps=3000, random_seed=1) for m in (1, 2))
    assert (means["consensus"][-1], both["consensus"][-1]) == (1, 0)
    assert np.allclose(means["uncertainty"], 0.1)
    # A loner, who never hears an opinion near enough to believe, stays unsure.
    settled = both["uncertainty"][:, -5] < 1e-6
    assert settled.mean() > 0.95
    assert both["clusters"][:, -1].mean() > 2
    assert abs(both["opinion"][:, -1] - both["opinion"][:, -5]).where(settled).max() < 1e-6


def test_fixed_uncertainty_is_like_bounded_confidence():
    found = phase_diagram(p=[0.5, 0.9], s0=[0.02, 0.04, 0.2], moments=1, sweeps=300, random_seed=1)
    assert (found["clusters"].diff("s0") < 0).all()
    assert found["consensus"].values.tolist() == [[0, 0, 1]] * 2
    assert isinstance(plot_phases(found), Figure)


def test_influence_follows_the_edges():
    graph = nx.DiGraph([("leader", "follower")])
    graph.add_node("hermit")
    settings = {"p": 1, "s0": 1, "bounds": (0, 10), "start": [9, 1, 5], "random_seed": 1}
    found = society(graph, moments=1, **settings)["opinion"][:, -1]
    assert found.values == pytest.approx(np.tile([9, 9, 5], (20, 1)))
    # Hearing one sd-1 opinion n times is the conjugate update on n observations.
    told = society(graph, communicated=True, **settings).sel(agent="follower")
    assert told["opinion"].values == pytest.approx(9 - 8 * told["uncertainty"].values ** 2)


def test_a_noisy_society_moves_as_the_likelihood_says():
    values = {"logit_weight": -30, "logit_weight_sd": 0.01, "tau": 0.5, "stay": 0.3}
    fit = fit_at(NAME, debates(1), values, rule="degroot", **OPTIONS)
    settings = {"start": np.full(500, 50), "sweeps": 4, "runs": 40, "random_seed": 1}
    assert fit.society(500, **settings)["opinion"].std() == 0
    moved = fit.society(500, noise=True, **settings)["opinion"][:, -1]
    assert moved.var() == pytest.approx(4 * 0.7 * 2 * 0.5**2, rel=0.1)
    assert (moved == 50).mean() == pytest.approx(np.exp(-4 * 0.7), abs=0.01)


@pytest.mark.parametrize(("factor", "step"), [(1, 1), (5, 5), (0.01, 0.01), (1 / 3, 1 / 3)])
def test_the_resolution_is_read_from_the_answers(factor, step):
    data = debates(1)
    data[["before", "heard", "after"]] *= factor
    options = OPTIONS | {"bounds": (0, 100 * factor)}
    assert Recipe.of(NAME, data, None, options).options["resolution"] == pytest.approx(step)
    data["after"] = np.random.default_rng(1).uniform(0, 100 * factor, len(data))
    assert Recipe.of(NAME, data, None, options).options["resolution"] == pytest.approx(factor / 1e4)


def test_a_group_tells_listeners_apart():
    data = debates(2)
    data[["listener", "speaker"]] %= 8
    fit = fit_at(NAME, data, group="panel", **OPTIONS)
    assert fit.units().size == 16
    assert nx.number_weakly_connected_components(fit.network()) == 2
    assert (
        len(bz.simulate(NAME, data, rows=700, group="panel", random_seed=1, **OPTIONS).data) == 700
    )


def changed(name, cell):
    data = debates(1).astype({name: float})
    data.loc[4, name] = cell
    return data


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (changed("after", 101), {}, "'after' must lie within the `bounds`.*row 4"),
        (changed("heard", -1), {}, "'heard' must lie within"),
        (changed("before", np.nan), {}, "'before' has no value in row 4"),
        (changed("listener", np.nan), {}, "'listener' has no value in row 4"),
        (changed("speaker", 5), {}, "other than the listener.*row 4"),
        (changed("step", 2), {}, "Rows 4 and 12 have one listener and one step"),
        (changed("after", 2.5), {"resolution": 1}, "multiples of the `resolution`.*row 4"),
        (changed("panel", 0), {"sd": "panel"}, "'panel' must be positive.*row 4"),
        (debates(1), {"topic": None}, "differ in `topic`"),
        (debates(1), {"bounds": (100, 0)}, "'bounds'"),
        (debates(1), {"bounds": 100}, "'bounds'"),
        (debates(1), {"moments": 3}, "'moments'"),
        (debates(1), {"moments": 1, "rule": "degroot"}, "'moments'"),
        (debates(1), {"heard": "before"}, "'before' is named as"),
        (debates(1).eval("heard = before"), {}, "nothing pulls"),
        (debates(1), {"priors": {"log_s_z": "StudentT(3)"}}, "cannot replace 'log_s_z'"),
        (debates(1), {"priors": {"own_logit_p": 0}}, "cannot replace 'own_logit_p'"),
        (debates(626), {}, "the limit is 100,000"),
    ],
)
def test_bad_input(data, options, message):
    with pytest.raises(InputError, match=message):
        bz.build(NAME, data, **OPTIONS | options)


def test_few_levels_give_a_warning():
    data = debates(1)
    data[["before", "heard", "after"]] //= 25
    with pytest.warns(InputWarning, match="only 5 levels"):
        bz.build(NAME, data, **OPTIONS | {"bounds": (0, 4)})


@pytest.mark.parametrize(
    "options",
    [
        {"p": 1.1},
        {"s0": 0},
        {"graph": 1},
        {"graph": nx.Graph([(0, 0), (0, 1)])},
        {"graph": "ring"},
        {"start": [0.5]},
        {"sweeps": 10**8},
    ],
)
def test_bad_societies(options):
    with pytest.raises(InputError):
        society(**{"p": 0.5, "s0": 0.1} | options)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
@pytest.mark.parametrize("rule", RULES)
def test_loo_picks_the_generating_rule(rule):
    data, short = debates(3, rule), {"draws": 200, "tune": 200, "chains": 1, "random_seed": 1}
    fits = {name: bz.fit(NAME, data, **OPTIONS | own | short) for name, own in RULES.items()}
    assert bz.compare(fits).index[0] == rule


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
def test_forecasts_and_folds_agree_with_loo():
    short = {"draws": 300, "tune": 200, "chains": 1, "random_seed": 1}
    fits = {
        n: bz.fit(NAME, debates(2), **OPTIONS | RULES[n] | short) for n in ("degroot", "variances")
    }
    assert bz.compare(fits, "lfo", start=4).index[0] == "variances"
    assert fits["variances"].kfold(4).elpd == pytest.approx(fits["variances"].loo().elpd, abs=8)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_intervals_are_calibrated():
    names, ranks = ["logit_p", "log_s", "logit_p_sd", "log_s_sd", "ratio", "tau", "stay"], []
    for run in range(40):
        options = OPTIONS | {"priors": {"tau": "Gamma(9, 3)"}, "resolution": 1, "random_seed": run}
        data, true = bz.simulate(NAME, debates(1).query("topic < 3"), **options)
        posterior = bz.fit(NAME, data, draws=200, tune=200, chains=1, **options).idata["posterior"]
        ranks.append([(posterior[name].values < true[name].values).mean() for name in names])
    assert min(stats.kstest(column, "uniform").pvalue for column in np.transpose(ranks)) > 0.002
