import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo.datasets.plants import plant_log, wavy_plant
from bayeszoo.errors import InputWarning
from bayeszoo.inference.control.distributions import SteeredNormal
from bayeszoo.inference.fitting import as_fit
from bayeszoo.inference.graph import INTERPRETED, labelled
from bayeszoo.inference.kernels.control import regression
from bayeszoo.inference.recipe import Recipe
from bayeszoo.inference.sampling import with_data
from bayeszoo.inference.starts import initial_point
from bayeszoo.models.dynamics._control.basis import Bumps, Sines
from bayeszoo.models.dynamics._control.controller import cautious_input
from bayeszoo.models.dynamics._control.log import Transitions
from bayeszoo.models.dynamics._control.plant import at
from tests.contracts.neurocontrol import check_pointwise, graph_law

NAME, LOG = "neurocontrol", plant_log()
SHORT = {"draws": 300, "tune": 300, "chains": 2, "random_seed": 1}
pytestmark = pytest.mark.filterwarnings("ignore:.*NOT OK", "ignore:.* is unreliable")


@pytest.fixture
def fit(example_fit):
    return example_fit(NAME)


def unsampled(log, draws=400, values=None, **options):
    """A fit whose graph's variables are made up. Its weights are drawn as any fit's are."""
    recipe, rng = Recipe.of(NAME, log, None, options), np.random.default_rng(1)
    model, drawn = recipe.build(), {}
    for rv in model.free_RVs:
        shape = [len(model.coords[dim]) for dim in model.named_vars_to_dims.get(rv.name, ())]
        drawn[rv.name] = rng.uniform(0.4, 0.9, (1, draws, *shape))
        drawn[rv.name][:] = (values or {}).get(rv.name, drawn[rv.name])
    tree = with_data(model, {"posterior": labelled(model, drawn, ("chain", "draw"))})
    return as_fit(recipe, model, tree, {"method": "auto", "seed": 1})


def linear_fit(plant, **options):
    values = {"noise": 0.1, "share": 0}
    return unsampled(plant_log(600, 1, plant=plant), values=values, basis="linear", **options)


def squaring(outputs, inputs, rng):
    return rng.normal(inputs[-1] ** 2, 0.1)


def delayed(outputs, inputs, rng):
    return rng.normal(0.8 * outputs[-1] - 0.3 * outputs[-2] + 2 * inputs[-2] + inputs[-3], 0.1)


def contrary(outputs, inputs, rng):
    return rng.normal(0.5 * outputs[-1] + inputs[-1] + 1.5 * inputs[-2], 0.1)


# The kernels and the graph


@pytest.fixture
def rows():
    rng = np.random.default_rng(1)
    return [
        rng.normal(size=9),
        rng.uniform(0.2, 2, 4),
        rng.uniform(0.1, 1, 9),
        rng.normal(size=(4, 9)),
    ]


def joint(residual, sd, variance, design, which=slice(None)):
    cov = (design.T * sd**2) @ design + np.diag(variance)
    return stats.multivariate_normal.logpdf(residual[which], cov=cov[which][:, which])


def test_density_and_its_derivatives(rows):
    value, *derivatives = regression.log_density(*rows)
    assert value == pytest.approx(joint(*rows))
    for i, derivative in enumerate(derivatives):
        way = np.random.default_rng(i).normal(size=rows[i].shape)
        low, high = (joint(*rows[:i], rows[i] + h * way, *rows[i + 1 :]) for h in (-1e-6, 1e-6))
        assert (derivative * way).sum() == pytest.approx((high - low) / 2e-6, rel=1e-6)
    rows[1][0] = 0
    assert np.isfinite(regression.log_density(*rows)[2]).all()


def test_conditional_densities(rows):
    so_far = [joint(*rows, slice(n)) for n in range(1, 10)]
    assert regression.forecasts(*rows).cumsum() == pytest.approx(so_far)
    expected = [joint(*rows) - joint(*rows, rest) for rest in (slice(4, 9), slice(4))]
    assert regression.left_out(*rows, np.array([0, 4, 9])) == pytest.approx(expected)


def test_weights_follow_their_conditional(rows):
    residual, sd, variance, design = rows
    cov = np.linalg.inv(np.diag(sd**-2) + (design / variance) @ design.T)
    mean, *others = (regression.drawn_weights(*rows, z)[1] for z in np.eye(5, 4, -1))
    assert mean == pytest.approx(cov @ design @ (residual / variance))
    assert (others - mean).T @ (others - mean) == pytest.approx(cov)


@pytest.mark.parametrize("kind", [Sines, Bumps])
def test_sums_are_the_tables(kind):
    rng = np.random.default_rng(1)
    basis, points = kind.of(rng.normal(size=(2, 50)), 12), rng.normal(0, 3, (3, 2, 7))
    weights, lengths = rng.normal(size=(3, 12)), rng.uniform(0.5, 2, (3, 2))
    for own in (points, points[:1]):
        expected = [w @ basis.table(own[i % len(own)], lengths[i]) for i, w in enumerate(weights)]
        assert basis.sums(own, weights, lengths) == pytest.approx(np.array(expected))


def test_sines_make_a_gaussian_process_and_never_mirror():
    points, length = np.random.default_rng(1).uniform(-2, 2, (2, 30)), np.array([0.8, 1.1])
    basis = Sines.of(points, 120)
    table = basis.spread(length[None]).T * basis.table(points)
    gaps = (points[:, None] - points[..., None]) / length[:, None, None]
    assert table.T @ table == pytest.approx(np.exp(-(gaps**2).sum(0) / 2), abs=0.01)
    near, far = basis.table(np.array([[5.0, 40], [0, 0]])).T
    assert near == pytest.approx(far)


def test_gradient_through_bumps_and_a_known_sign():
    model = bz.build(NAME, LOG[:30], lags=2, basis="radial", functions=6, gain="positive")
    rng, logp = np.random.default_rng(1), model.logp()
    function = model.compile_fn(
        [logp, *pytensor.grad(logp, model.value_vars)], inputs=model.value_vars, mode=INTERPRETED
    )
    shapes = {name: value.shape for name, value in initial_point(model).items()}
    point, way = ({n: rng.normal(0, 0.3, shape) for n, shape in shapes.items()} for _ in range(2))
    low, high = (function({n: point[n] + h * way[n] for n in point})[0] for h in (-1e-6, 1e-6))
    slope = sum(
        (own * way[v.name]).sum()
        for v, own in zip(model.value_vars, function(point)[1:], strict=True)
    )
    assert slope == pytest.approx((high - low) / 2e-6, rel=1e-5)


def test_steering_whitens_the_posterior_that_it_is_told_of(rows):
    guess, design = rows[0], rows[3]
    with pm.Model() as model:
        pm.Normal("seen", SteeredNormal("w", design, guess) @ design, observed=guess)
    logp, z = model.compile_logp(mode=INTERPRETED), np.array([0.3, -1, 2, 0.5])
    evidence = joint(guess, np.ones(4), np.ones(9), design)
    assert logp({"w_steered__": z}) == pytest.approx(evidence + stats.norm.logpdf(z).sum())


VARIANTS = [
    {"affine": False},
    {"gain": "positive", "lags": 2},
    {"gain": "positive", "basis": "linear"},
    {"gain": "positive", "basis": "radial"},
    {"lags": 2, "action_lags": 1, "delay": 2, "affine": True},
    {"action_lags": 1, "affine": False},
]


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_the_controllers_plant_is_the_graphs(options):
    log = LOG[:40].assign(y=300 + 7 * LOG["y"], u=50 + 20 * LOG["u"])
    fit = unsampled(log, 3, functions=8, **options)
    check_pointwise(fit)
    plant, seen = fit.plant, fit.transitions
    weights, points = fit.idata["plant"]["weights"].values[0], seen.points[None]
    for i, own in enumerate(plant.regressions(seen)):
        mean = seen.outputs - own.residual + weights[i] @ own.design
        assert plant.mean(points)[i] == pytest.approx(mean)
    assert plant.slope(points) == pytest.approx(plant.slope(points, len(seen.points) - 1), abs=1e-7)
    assert np.isfinite(fit.quantities().to_dataarray()).all()


@pytest.mark.parametrize("options", [{}, {"gain": "positive", "basis": "radial"}], ids=str)
def test_a_long_logs_plant_is_the_graphs(options):
    fit = unsampled(plant_log(302, 1), 3, functions=8, affine=True, **options)
    assert fit.model.rvs_to_transforms[fit.model["h_z"]].name == "steered"
    check_pointwise(fit)


def test_units_change_nothing():
    values, moved = {"noise": 0.2}, LOG.assign(y=1e6 + 1e3 * LOG["y"], u=1e-4 * LOG["u"])
    one = unsampled(LOG, 20, values, episode="run").act(0.5, 1, penalty=0.3)
    other = unsampled(moved, 20, {"noise": 200}, episode="run")
    found = other.act(1e6 + 500, 1e6 + 1e3, penalty=0.3e14)
    assert (found.input * 1e4, (found.high - 1e6) / 1e3) == pytest.approx(
        (one.input, one.high), 1e-4
    )


# The log


def test_lags_stay_inside_episodes():
    log = LOG.assign(y=LOG.index * 1.0, u=-LOG.index - 0.5).sample(frac=1, random_state=1)
    options = {"episode": "run", "lags": 2, "action_lags": 1, "delay": 2, "basis": "linear"}
    with pytest.warns(InputWarning):
        recipe = Recipe.of(NAME, log, None, options)
    seen = Transitions.of(recipe.data, recipe.options)
    assert list(seen.edges) == [0, 37, 74, 111, 148]
    assert (seen.outputs[37], *seen.points[:, 37]) == (43, 42, 41, -40.5, -41.5)


def test_the_time_column_is_found_in_any_letter_case():
    log = bz.datasets.plant_log().drop(7).rename(columns={"time": "Time"})
    with pytest.raises(bz.InputError, match="'Time'"):
        bz.build("neurocontrol", log, episode="run")


def test_dates_and_a_missing_last_input():
    log = LOG[:40].assign(time=pd.date_range("2024-03-01", periods=40, freq="4s").astype(str))
    fit = unsampled(log.assign(u=log["u"].where(log.index < 39)), 30, basis="linear")
    assert fit.periods().dtype.kind == "M"
    assert list(fit.predict(log[3:5].assign(y=[0, np.nan]))["transition"]) == [4]
    with pytest.raises(bz.InputError, match="2 of the fitted log's steps"):
        fit.score(log[::2])


@pytest.mark.parametrize("freq", ["MS", "ME"])
def test_months_are_evenly_spaced(freq):
    log = LOG[:40].assign(time=pd.date_range("2020-01-01", periods=40, freq=freq))
    fit = unsampled(log, 30, basis="linear")
    assert len(fit.score(log[:4])) == 3
    with pytest.raises(bz.InputError, match="2 of the fitted log's steps"):
        fit.score(log.drop(index=7))


def test_the_future_is_never_cut_before_an_episodes_first_transition():
    fit = unsampled(LOG, 30, episode="run", lead=3, basis="linear")
    for cut in range(40, 46):
        Recipe.of(NAME, fit.data[fit.periods() < cut], None, fit.options)
    assert fit.periods()[39:45].tolist() == [39, 43, 43, 43, 43, 44]


@pytest.mark.parametrize(
    ("log", "options", "words"),
    [
        (LOG.drop(index=7), {}, "evenly spaced, but row 8"),
        (LOG, {"episode": None}, "each time once"),
        (LOG.assign(u=2), {}, "'u' is constant"),
        (LOG.assign(y=2), {}, "'y' is constant"),
        (LOG.assign(y=LOG["y"].where(LOG.index != 9)), {}, "'y' has no value in row 9"),
        (LOG.assign(u=LOG["u"].where(LOG.index != 9)), {}, "'u' has no value in row 9"),
        (LOG[:41], {}, "only 1 in the episode where row 40 has 2"),
        (LOG[:6], {}, "5 transitions"),
        (LOG[:0], {}, "not 0"),
        (pd.concat([LOG] * 70), {}, "10,000 rows"),
        (LOG, {"action": "y"}, "two options"),
        (LOG, {"action": "v"}, "no column 'v'"),
        (LOG, {"lags": 0}, "'lags'"),
        (LOG, {"delay": 3, "lead": 2}, "'lead'"),
        (LOG, {"affine": "no"}, "'affine'"),
        (LOG, {"gain": "positive", "affine": False}, "needs an affine"),
        (LOG, {"lags": 3, "basis": "sines"}, "up to 2 axes"),
        (LOG, {"priors": {"output_sd": 2}}, "no variable"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input(log, options, words):
    with pytest.raises(bz.InputError, match=words):
        bz.build(NAME, log, **{"episode": "run"} | options)


@pytest.mark.parametrize("law", [lambda y: -0.3 * y, lambda y: np.clip(np.sin(y) - y, -1, 1)])
def test_warns_of_a_log_from_a_fixed_controller(law):
    with pytest.warns(InputWarning, match="fixed controller"):
        bz.build(NAME, LOG.assign(u=law(LOG["y"])), episode="run")


@pytest.mark.filterwarnings("error")
def test_short_random_logs_are_not_taken_for_controlled():
    for seed in range(50):
        Recipe.of(NAME, plant_log(11, 1, random_seed=seed), None, {"affine": True, "functions": 30})


def test_warns_of_a_sign_that_the_log_denies():
    with pytest.warns(InputWarning, match="the other way"):
        bz.build(NAME, LOG, episode="run", gain="negative")


def test_the_log_chooses_the_form_and_the_basis():
    def chosen(plant, **log):
        options = Recipe.of(NAME, plant_log(200, 1, plant=plant, **log), None, {}).options
        return options["affine"], options["functions"]

    assert chosen(wavy_plant) == (True, 30)
    assert chosen(squaring) == (False, 60)
    assert chosen(lambda y, u, rng: rng.normal(np.sin(9 * y[-1]) + 3 * u[-1], 0.1))[1] > 30


def test_priors_and_simulation():
    priors = {"noise": 0.05, "share": 0, "h_amplitude": 0, "f_length": "LogNormal(0, 0.1)"}
    data, truth = bz.simulate(NAME, priors=priors, random_seed=1)
    fit = unsampled(LOG, 1, {name: truth[name].values for name in truth}, episode="run")
    seen = Transitions.of(data, fit.options)
    mean = fit.plant.weighted(truth["weights"].values[None]).mean(seen.points[None])
    assert (seen.outputs - mean).std() == pytest.approx(0.05, rel=0.15)


# The law


def test_the_cautious_input():
    a, b = np.array([[1, -1, 1, -1], [1, 1, -1, -1]])
    g, f = 2 + np.sqrt(0.5) * a, 0.4 + 0.05 / np.sqrt(0.5) * a + b
    assert cautious_input(f, g, np.array([0.5]), 3, 0.1) == pytest.approx(1.06186, abs=5e-6)
    assert cautious_input(f.mean(), g.mean(), 0, 3, 0.1) == pytest.approx(1.26829, abs=5e-6)


@pytest.mark.parametrize("affine", [True, False])
def test_no_input_costs_less_than_the_chosen(affine):
    fit = unsampled(LOG[:15], affine=affine)
    law, grid = fit.controller(limits=(-3, 3), penalty=0.2), np.linspace(-3, 3, 1201)
    points = at(np.full((1, 1, 1), 0.5), grid)
    mean, variance = law.plant.mean(points), law.plant.variance(points)
    cost = ((mean - 4) ** 2 + variance).mean(0) + 0.2 * grid**2
    naive = (mean.mean(0) - 4) ** 2 + 0.2 * grid**2
    assert law.act(0.5, 4).input == pytest.approx(grid[cost.argmin()], abs=0.01)
    assert law.act(0.5, 4).cost == pytest.approx(cost.min(), rel=1e-3)
    baseline = fit.act(0.5, 4, limits=(-3, 3), penalty=0.2, cautious=False)
    assert baseline.input == pytest.approx(grid[naive.argmin()], abs=0.01)
    assert abs(grid[naive.argmin()] - grid[cost.argmin()]) > 0.03


def test_a_linear_plant_gets_the_minimum_variance_law():
    fit = linear_fit(delayed, lags=2, action_lags=1, delay=2)
    y, u, reference = [0.2, -0.4], [0.3, -0.1], 0.7
    coming = 0.8 * y[1] - 0.3 * y[0] + 2 * u[1] + u[0]
    exact = (reference - 0.8 * coming + 0.3 * y[1] - u[1]) / 2
    action = fit.act([9, *y], reference, inputs=[9, *u])
    assert action.input == pytest.approx(exact, abs=0.01)
    least = 0.01 * (1 + 0.8**2)
    assert action.high - action.low == pytest.approx(2 * 1.598 * least**0.5, rel=0.05)
    for plant in (delayed, None):
        loop = fit.closed_loop([0.3] * 100, plant=plant, runs=4, random_seed=1)
        assert loop.summary()["cost"].tolist() == pytest.approx([least] * 2, rel=0.2)


@pytest.mark.parametrize("cautious", [True, False])
def test_a_plan_is_the_linear_quadratic_optimum(cautious):
    fit, references = linear_fit(contrary, action_lags=1), np.array([0.2, 1, 1, 1])
    lag = np.subtract.outer(range(4), range(4))
    response = np.where(lag > 0, 2 * 0.5 ** (lag - 1.0), lag == 0)
    free = (0.5 * 0.4 + 1.5 * -0.2) * 0.5 ** np.arange(4)
    exact = np.linalg.solve(response.T @ response + np.eye(4) / 2, response.T @ (references - free))
    action = fit.act(0.4, [0.2, 1], inputs=-0.2, horizon=4, penalty=0.5, cautious=cautious)
    assert action.plan == pytest.approx(exact, abs=0.015)


def test_detects_a_plant_that_is_not_minimum_phase():
    fit, settings = (
        linear_fit(contrary, action_lags=1),
        {"plant": contrary, "runs": 1, "random_seed": 1},
    )
    with pytest.warns(bz.FitWarning, match="grow 1.5 times"):
        greedy = fit.closed_loop([1] * 30, limits=(-5, 5), **settings).summary()
    planned = fit.closed_loop(
        [1] * 30, limits=(-5, 5), horizon=6, penalty=0.1, **settings
    ).summary()
    assert greedy["limited"].min() > 0.2
    assert planned["limited"].max() == 0
    assert planned["rmse"].max() < greedy["rmse"].min() / 3


def check_two_inputs(fit):
    for state in (0, 0.5, 1, 2):
        assert abs(fit.act(state, 1).input) == pytest.approx(1, abs=0.06)
    density, modes = fit.inverse(0.5, 1)
    assert sorted(modes["input"]) == pytest.approx([-1, 1], abs=0.06)
    assert abs(density @ density.index) / density.sum() < 0.3  # the trap
    assert modes["input"][0] == pytest.approx(fit.act(0.5, 1).input, abs=0.02)
    assert np.abs(fit.act(0.5, 1, horizon=3).plan) == pytest.approx(1, abs=0.06)
    assert fit.act(0.5, 1, limits=(-0.5, 30)).input == pytest.approx(1, abs=0.06)


def test_two_good_inputs_are_never_averaged():
    values = {"noise": 0.1, "h_amplitude": 0.1, "f_amplitude": 2, "f_length": [2, 1]}
    check_two_inputs(unsampled(plant_log(150, 1, plant=squaring, reach=1.5), values=values))


def test_warns_of_an_uncertain_sign():
    log = plant_log(41, 1).assign(y=np.resize([1, 1, -1, -1], 41), u=np.resize([1, -1], 41))
    with pytest.warns(bz.FitWarning, match="sign is uncertain"):
        assert not unsampled(log, basis="linear").act(0, 0).sign_known


@pytest.mark.filterwarnings("error")
def test_a_slow_plant_reaches_what_it_can_hold():
    fit = linear_fit(lambda y, u, rng: rng.normal(0.9 * y[-1] + u[-1], 0.1))
    assert fit.act(0, 5).limited
    with pytest.warns(InputWarning, match="No input within the limits"):
        assert not fit.act(0, 15).reachable


# The example


def test_recovers_the_plant(fit):
    table = fit.summary()
    for name, truth in {"s0": 0.1, "s1": 0.2}.items():
        assert table.loc[name, "eti89_lb"] < truth < table.loc[name, "eti89_ub"]
    y = np.linspace(-3, 3, 61)
    points = at(y[None, None], 0.0)
    truths = np.sin(y) + np.cos(3 * y), 2 + np.cos(y)
    for draws, truth in zip((fit.plant.mean(points), fit.plant.slope(points)), truths, strict=True):
        assert (abs(draws.mean(0) - truth) < np.minimum(3.5 * draws.std(0), 0.25)).all()
    errors = fit.errors(plant_log(random_seed=5))
    assert errors["one_step"] < 0.25 < errors["free_run"]
    assert 0.8 < errors["free_run_coverage"] < 0.97


@pytest.mark.filterwarnings("ignore:No input", "ignore:The gain's sign")
def test_an_actions_interval_and_flags(fit):
    action = fit.act(0.3, 2)
    drawn = fit.predict(
        {"time": [0, 1], "y": [0.3, None], "u": [action.input, None]}, random_seed=1
    )
    ends = drawn["y"].quantile([0.055, 0.945]).values
    assert (action.low, action.high) == pytest.approx(ends, abs=0.02)
    assert (action.limited, action.extrapolates, action.reachable) == (False, False, True)
    assert fit.act(9, 0).extrapolates
    assert fit.act(0.3, 8, limits=(-3, 3)).extrapolates
    assert fit.act(0.3, 2, limits=(-0.1, 0.1))[0] == 0.1


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.act(np.nan, 1), "'state'"),
        (lambda fit: fit.act([], 1), "'state' needs 1"),
        (lambda fit: fit.act(0, "high"), "'reference'"),
        (lambda fit: fit.act(0, 1, limits=(1, -1)), "'limits'"),
        (lambda fit: fit.act(0, 1, penalty=-1), "'penalty'"),
        (lambda fit: fit.act(0, 1, horizon=0), "'horizon'"),
        (lambda fit: fit.act(0, 1, limit=(0, 1)), "did you mean 'limits'"),
        (lambda fit: fit.closed_loop([1], plant=lambda *_: np.nan), "at step 0"),
        (lambda fit: fit.closed_loop([1], plant=lambda *_: None), "at step 0"),
        (lambda fit: fit.controller(since=LOG), "would count twice"),
        (lambda fit: fit.score(LOG[:1]), "takes 2 rows"),
        (lambda fit: fit.loo("episodes"), "did you mean"),
    ],
)
def test_bad_requests(fit, call, words):
    with pytest.raises(bz.InputError, match=words):
        call(fit)


def test_an_update_learns_and_watches_its_weights():
    rng, log = np.random.default_rng(1), plant_log(300, 1, plant=contrary)
    values = {"noise": rng.uniform(0.07, 0.2, 400), "share": 0}
    fit = unsampled(log[:12], values=values, action_lags=1, basis="linear")
    before, after = fit.controller(), fit.controller(since=log[10:])
    gains = [law.plant.slope(fit.transitions.points[None])[:, 0] for law in (before, after)]
    assert abs(gains[1].mean() - 1) < 3 * gains[1].std() < gains[0].std()
    assert after.plant.draws["noise"].mean() == pytest.approx(0.1, abs=0.01)
    assert 40 < after.ess < 100
    with pytest.warns(bz.FitWarning, match="refit"):
        fit.controller(since=log[10:].assign(y=5 * log["y"]))


def test_forecasts_and_episodes_under_the_graph():
    options = {"episode": "run", "functions": 8, "affine": True, "basis": "linear"}
    whole = unsampled(LOG, 30, {"noise": 0.5, "share": 0.3}, **options)
    (mu, cov), y = graph_law(whole), whole.transitions.outputs
    density = [stats.multivariate_normal.logpdf(y[:n], mu[:n], cov[:n, :n]) for n in (117, 156)]
    episodes = whole.loo("episode").elpd_i
    assert episodes.sel(episode=4) == pytest.approx(density[1] - density[0])
    past = unsampled(LOG[:120], 30, {"noise": 0.5, "share": 0.3}, **options)
    terms = past.one_step(LOG[120:])
    assert terms[0, 0] == 0
    assert terms[0, 1] == pytest.approx(past.score(LOG[120:122])[121], abs=0.1)
    assert terms[0].sum() == pytest.approx(past._joint_scores(LOG[120:])[0])
    assert terms[0].sum() == pytest.approx(density[1] - density[0], rel=0.02)  # other scales


def test_plots(fit):
    figures = [fit.plot(kind) for kind in ("gain", "free_run")]
    figures += [fit.plot("inverse", state=0, reference=1), fit.closed_loop([1, 0], runs=2).plot()]
    assert all(ax.get_ylabel() and ax.has_data() for figure in figures for ax in figure.axes)


# Other graphs


@pytest.mark.slow
def test_short_logs_do_not_diverge():
    """Under the usual target and log amplitudes, one draw in forty did on these."""
    from benchmarks.control import Refitter

    refit, rng = Refitter(plant_log(11, 1), 1000, 400, 1), np.random.default_rng(1)
    for seed in (0, 1, 3):
        stats = refit(plant_log(11, 1, random_seed=seed), rng).idata["sample_stats"]
        assert not stats["diverging"].any()


@pytest.mark.slow
def test_two_good_inputs_by_default():
    fit = bz.fit(NAME, plant_log(100, 1, plant=squaring, reach=1.5), random_seed=1)
    assert fit.diagnose().ok
    check_two_inputs(fit)


@pytest.mark.slow
def test_a_known_sign_and_noise_that_follows_the_state(tmp_path):
    def plant(y, u, rng):
        return rng.normal(0.5 * y[-1] - (2 + np.tanh(y[-1])) * u[-1], 0.1 * np.exp(y[-1] / 3))

    fit = bz.fit(NAME, plant_log(200, 1, plant=plant), gain="negative", **SHORT)
    y = np.array([-2.0, 0, 2])
    points = at(y[None, None], 0.0)
    assert fit.plant.slope(points).mean(0) == pytest.approx(-2 - np.tanh(y), abs=0.15)
    low, high = np.quantile(fit.plant.variance(points) ** 0.5, [0.005, 0.995], axis=0)
    assert ((low < 0.1 * np.exp(y / 3)) & (0.1 * np.exp(y / 3) < high)).all()
    assert high[0] < low[2]
    fit.save(tmp_path / "fit.nc")
    assert bz.load(tmp_path / "fit.nc").act(0, 1) == fit.act(0, 1)


@pytest.mark.slow
def test_the_future_and_the_episodes_choose_the_delay():
    log = plant_log(30, 3, plant=delayed)
    options = {"episode": "run", "lags": 2, "action_lags": 1, "lead": 4, "basis": "linear"}
    fits = {f"delay {d}": bz.fit(NAME, log, delay=d, **options, **SHORT) for d in (1, 2)}
    for ic, more in {"lfo": {}, "loo": {"unit": "episode"}, "kfold": {}}.items():
        table = bz.compare(fits, ic=ic, **more)
        assert table.index[0] == "delay 2"
        assert table["elpd_diff"].iloc[1] < -20
    assert fits["delay 2"].kfold().elpd == pytest.approx(
        fits["delay 2"].loo("episode").elpd, abs=1.5
    )


@pytest.mark.slow
def test_calibration():
    """Outputs are drawn from the prior at one log's states, so that the scales stay fixed."""
    from benchmarks.control import Refitter

    log, rng, count = LOG[:31], np.random.default_rng(1), 60
    refit = Refitter(log, 200, 150, 1, functions=12)
    model = refit.sampler.model
    drawn = pm.draw(model.free_RVs, count, random_seed=1, mode="FAST_COMPILE")
    values = {rv.name: own for rv, own in zip(model.free_RVs, drawn, strict=True)}
    prior = unsampled(log, count, values, **refit.options)
    plant, seen = prior.plant.weighted(rng.normal(0, prior.plant.draws["sd"])), prior.transitions
    points = seen.points[None]

    def judged(plant):
        at_one = [own(points[..., :1])[:, 0] for own in (plant.mean, plant.slope, plant.variance)]
        return np.array([plant.s0, plant.s1, plant.draws["f_amplitude"], *at_one])

    outputs, ranks = rng.normal(plant.mean(points), plant.variance(points) ** 0.5), []
    for own, truth in zip(outputs, judged(plant).T, strict=True):
        fit = refit(log, rng, outputs=own)
        fit.transitions = seen._replace(outputs=own)
        ranks.append((judged(fit.plant) < truth[:, None]).mean(1))
    assert min(stats.kstest(own, "uniform").pvalue for own in np.transpose(ranks)) > 0.002
    assert 0.83 < (abs(np.array(ranks) - 0.5) < 0.445).mean() < 0.95


@pytest.mark.slow
def test_caution_pays_on_short_logs_and_fades_on_long():
    from benchmarks.control import caution

    short, long = (caution(*size).groupby("limits").mean() for size in ((10, 100), (400, 3)))
    assert (short["cautious"] < short["certainty equivalent"]).all()
    assert list(long["cautious"]) == pytest.approx(list(long["certainty equivalent"]), rel=0.05)
