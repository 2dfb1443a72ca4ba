"""The step for shifted mixtures keeps the joint law of `addp`'s graph, and agrees with NUTS."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo.distributions import ShiftedMixture, Sticks, stick_weights
from bayeszoo.inference.graph import over_draws
from bayeszoo.inference.kernels.shifted import chain, component_moves
from bayeszoo.inference.starts import initial_point
from bayeszoo.inference.steps import shifted_graph, shifted_screen
from bayeszoo.inference.steps.forms import parameters
from tests.proof import harness
from tests.proof.harness import LIMIT, joint_test, z_between

SIZES = [500, pytest.param(10_000, marks=pytest.mark.slow)]
QUICK = chain.Work(cycles=1, moves=6, duration=3.0, redraws=2, walks=2, steps=4)


def addp(rows=12, genders="MF", **options):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "time": rng.normal(100, 5, rows),
            "age": np.resize([20, 21, 24, 21, 22], rows),
            "sex": np.resize(list(genders), rows),
            "race": np.resize(list("aab"), rows),
            "count": np.resize([4, 1, 1, 1], rows),
        }
    )
    columns = {"outcome": "time", "age": "age", "gender": "sex", "group": "race"}
    return bz.build("addp", table, **columns | {"truncation": 4} | options)


def by_hand():
    """A slope on a covariate, Pitman-Yor sticks, and components with priors of their own."""
    with pm.Model() as model:
        sticks = Sticks("sticks", pm.Gamma("alpha", 3, 2), pm.Beta("discount", 2, 5), shape=3)
        mu = pm.Normal("mu", [-1, 0, 1, 2], [1, 0.5, 2, 1])
        shift = 3 + pm.Normal("slope", 0.5, 2) * np.linspace(-1, 2, 12)
        y = pm.Data("data", np.zeros(12))
        ShiftedMixture("x", stick_weights(sticks), mu, pm.HalfNormal("sigma"), shift, observed=y)
    return model


CASES = {
    "additive": addp,
    "with room": lambda: addp(truncation=40, priors={"kappa": 0.3}),
    "speed-dependent": lambda: addp(speed_dependent=True, priors={"drift_sd": "HalfNormal(6)"}),
    "log, three genders": lambda: addp(genders="MFX", scale="log", group=None),
    "one component": lambda: addp(truncation=1, gender=None),
    "fixed weights and scales": lambda: addp(
        priors={"weights": [0.1, 0.2, 0.3, 0.4], "sigma": 2, "theta_sd": 3, "omega_length": 2}
    ),
    "fixed means and effect": lambda: addp(priors={"mu": [90, 95, 100, 110], "rho": [1, -1]}),
    "other priors": lambda: addp(
        priors={"theta": "Normal(3, 2)", "sigma": "LogNormal(1, 0.4)", "rho": "Laplace(0, 1)"}
    ),
    "scales alone": lambda: addp(
        group=None, gender=None, priors={"mu": [90, 95, 100, 110], "theta": 0}
    ),
    "by hand": by_hand,
}


def statistics_of(model):
    def statistics(draws, data):
        count = len(data)
        given = {model[name]: value for name, value in draws.items()}
        w, mu, sigma, shift, drift, basis, log, _ = over_draws(parameters(model["x"]), given, count)
        means = (
            mu[:, None] + shift[..., None] + basis.reshape(count, -1, drift.shape[-1]) @ drift.mT
        )
        z = ((np.log(data) if log.any() else data)[..., None] - means) / sigma[:, None, None]
        fits = np.logaddexp.reduce(np.log(w + 1e-300)[:, None] - 0.5 * z**2, axis=-1)
        values = {"fit": fits.sum(1), "fit of a row": fits[:, 0], "concentration": (w**2).sum(1)}
        values["heaviest mean"] = mu[np.arange(count), w.argmax(1)]
        for rv in model.free_RVs:
            cells = draws[rv.name].reshape(count, -1)
            values |= {f"{rv.name}[{i}]": cells[:, i] for i in (0, -1)}
            if cells.shape[1] > 1:
                values[f"spread of {rv.name}"] = cells.std(1)
                if (scale := f"{rv.name}_sd") in draws:
                    values[f"{rv.name} over its sd"] = cells.std(1) / draws[scale]
                if (length := f"{rv.name}_length") in draws:
                    values[f"{rv.name}'s slope"] = (cells[:, 1] - cells[:, 0]) * draws[length]
        return values

    return statistics


@pytest.fixture
def prove(monkeypatch):
    def run(model, count, work=QUICK, steps=2):
        monkeypatch.setattr(chain, "work_needed", lambda rows: work)
        (step,) = bz.steps_for(model)
        shifts, moved = joint_test(model, step, statistics_of(model), count=count, steps=steps)
        worst = max(shifts, key=shifts.get)
        assert shifts[worst] < LIMIT, f"the joint law shifted in {worst}"
        return moved

    return run


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize("case", CASES)
def test_whole_step(case, count, prove):
    model = CASES[case]()
    moved = prove(model, count)
    assert len(moved) == len(model.free_RVs) - (case == "other priors")
    assert min(moved.values()) > 0.3, moved


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize(
    ("move", "case", "variable"),
    [
        ("GLIDE", "with room", "sticks_log__"),
        ("GLIDE", "speed-dependent", "drift"),
        ("GLIDE", "by hand", "sigma_log__"),
        ("RECOUNT", "with room", "alpha_log__"),
        ("RECOUNT", "speed-dependent", "drift_sd_log__"),
        ("STRETCH", "speed-dependent", "drift_sd_log__"),
    ],
)
def test_each_move_of_the_components_alone(move, case, variable, count, prove, monkeypatch):
    shares = np.eye(3)[getattr(component_moves, move)]
    monkeypatch.setattr(chain.Chain, "shares", lambda self: shares)
    assert prove(CASES[case](), count, QUICK._replace(redraws=0, walks=0), 1)[variable] > 0.8


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize(
    ("work", "variable"),
    [({"walks": 0, "redraws": 6}, "theta"), ({"walks": 8, "redraws": 0}, "theta_length_log__")],
)
def test_each_move_of_the_effects_alone(work, variable, count, prove):
    model = CASES["speed-dependent"]()
    assert prove(model, count, QUICK._replace(moves=0, **work), 1)[variable] > 0.6


@pytest.fixture
def crude_nodes(monkeypatch):
    """Bins so wide that only the exact correction can save the chain."""
    summarise = chain.summarise
    monkeypatch.setattr(
        chain,
        "summarise",
        lambda rows, shift, width, slots: summarise(rows, shift, 40 * width, slots),
    )


@pytest.mark.parametrize("count", SIZES)
def test_exact_correction_of_the_nodes(count, crude_nodes, prove):
    assert prove(addp(), count)["alpha_log__"] > 0.3


def test_harness_catches_a_missing_correction(crude_nodes, prove, monkeypatch):
    monkeypatch.setattr(chain, "accept", lambda rng, log_ratio: True)
    with pytest.raises(AssertionError, match="shifted"):
        prove(addp(), 500)


def test_harness_catches_a_planted_error(prove, monkeypatch):
    run = chain.run_effects

    def wrong(rng, cells, rows, design, prior, *rest):
        return run(rng, cells, rows, design, prior._replace(position=0.6 * prior.position), *rest)

    monkeypatch.setattr(chain, "run_effects", wrong)
    with pytest.raises(AssertionError, match="shifted"):
        prove(addp(), 500)


@pytest.fixture
def weighted(monkeypatch):
    """A graph whose first row counts four times, with draws from its joint law by rejection."""
    least, joint_draws = 2.0, harness.joint_draws

    def kept_draws(model, count, rng):
        draws = joint_draws(model, 9 * count, rng)
        named = harness.constrained(model, draws)
        z = draws["x"][:, :1] - named["mu"] - named["curves"][:, 0, :1]
        sigma = named["sigma"][:, None]
        density = (named["weights"] * np.exp(-0.5 * (z / sigma) ** 2) * least / sigma).sum(1)
        kept = np.flatnonzero(rng.random(len(z)) < density**3)[:count]
        assert len(kept) == count
        return {name: values[kept] for name, values in draws.items()}

    monkeypatch.setattr(harness, "joint_draws", kept_draws)
    priors = {"sigma": f"Uniform({least}, 2.6)"}
    return addp(4, gender=None, group=None, weights="count", priors=priors)


@pytest.mark.slow
def test_weighted_rows(weighted, prove):
    assert min(prove(weighted, 1000).values()) > 0.3


@pytest.mark.slow
def test_harness_catches_ignored_weights(weighted, prove, monkeypatch):
    monkeypatch.setattr(shifted_graph, "whole_repeats", lambda repeats, rows: np.ones(rows))
    with pytest.raises(AssertionError, match="shifted"):
        prove(weighted, 500)


@pytest.mark.parametrize("options", [{}, {"speed_dependent": True, "scale": "log"}])
def test_weighted_rows_are_their_copies_to_the_graph_and_the_step(options):
    table = bz.datasets.marathon(60).assign(count=np.resize([1, 12, 3, 1, 40], 60))
    columns = {"outcome": "seconds", "age": "age", "gender": "gender", "group": "year"} | options
    models = [
        bz.build("addp", table, weights="count", **columns),
        bz.build("addp", table.loc[table.index.repeat(table["count"])], **columns),
    ]
    logps = [m.compile_logp(mode="FAST_COMPILE")(initial_point(m)) for m in models]
    assert logps[0] == pytest.approx(logps[1], rel=1e-12)
    ends = []
    for model in models:
        (step,), rng = bz.steps_for(model), np.random.default_rng(1)
        step.setup_chain(rng, 0, 0)
        point = initial_point(model)
        step.start(step.graph.decode(point | step.disperse(point, 1, rng)), first=True)
        step._chain._chain.work = QUICK  # long trajectories would magnify the rounding
        ends.append(step.advance(6, 1))
    for role, values in ends[0].items():
        assert np.ptp(values, axis=0).any() or role.startswith(("length", "amplitude")), role
        assert values == pytest.approx(ends[1][role], rel=1e-5, abs=1e-8), role


@pytest.fixture
def crude_stand_ins(monkeypatch):
    """Two rows for each stratum's five or ten, however those lie."""
    for name, value in {"MANY": 0, "WIDTH": 1e4}.items():
        monkeypatch.setattr(shifted_screen, name, value)
    return addp(25, gender=None, group=None, priors={"variance": "InverseGamma(3, 3)"})


@pytest.mark.slow
def test_exact_correction_of_the_stand_ins(crude_stand_ins, prove):
    assert min(prove(crude_stand_ins, 800).values()) > 0.2


@pytest.mark.slow
def test_harness_catches_uncorrected_stand_ins(crude_stand_ins, prove, monkeypatch):
    monkeypatch.setattr(shifted_screen, "accept", lambda rng, log_ratio: True)
    with pytest.raises(AssertionError, match="shifted"):
        prove(crude_stand_ins, 500)


@pytest.mark.filterwarnings("ignore:.*diverged")
@pytest.mark.slow
def test_agrees_with_nuts_and_beside_it():
    # Wide components and a large nugget, so that NUTS can visit the whole posterior.
    priors = {"kappa": 0.1, "variance": "InverseGamma(10, 300)", "drift_sd": 2}
    model = addp(truncation=3, speed_dependent=True, priors=priors | {"rho_sd": "Weibull(6, 2)"})
    ours, nuts = (
        bz.sample(model, 500, tune=200, random_seed=1, method=method)["posterior"]
        for method in ("auto", "nuts")
    )
    assert ours.attrs["sampler"] == "shifted_mixture + nuts"

    def summaries(draws):
        density = draws["weights"] * stats.norm.pdf(
            100, draws["mu"], draws["sigma"].values[..., None]
        )
        return {name: value for name, value in draws.items() if value.ndim == 2} | {
            "density": density.sum("component"),
            "first weight": draws["weights"][..., 0],
            "drift": draws["drift"][..., 0, 0],
            "curve": draws["curves"][..., 1, -1],
            "race": draws["rho"][..., 0],
        }

    first, second = summaries(ours), summaries(nuts)
    distances = {name: z_between(first[name], second[name]) for name in first}
    assert max(distances.values()) < LIMIT, distances


def test_one_component_with_fixed_scales_is_gaussian_process_regression():
    priors = {"sigma": 2, "theta_sd": 4, "theta_length": 2.5}
    model = addp(truncation=1, gender=None, group=None, priors=priors)
    draws = bz.sample(model, 1000, random_seed=1)["posterior"]
    curve = draws["theta"] + draws["mu"][..., 0]

    x, j = model["outcome"].get_value(), model["age_index"].get_value()
    ages = np.arange(5)
    cov = 16 * np.exp(-0.5 * (np.subtract.outer(ages, ages) / 2.5) ** 2)
    cov += x.var() * (4 + 1e-4 * np.eye(5))
    gain = cov[:, j] @ np.linalg.inv(cov[j][:, j] + 4 * np.eye(len(j)))
    z = (curve - x.mean() - gain @ (x - x.mean())) / np.sqrt(np.diag(cov - gain @ cov[j]))
    zeros = np.zeros((4, 1000))
    for age in ages:
        assert z_between(z[..., age], zeros) < LIMIT
        assert z_between(z[..., age] ** 2 - 1, zeros) < LIMIT


@pytest.mark.parametrize(
    ("edit", "left"),
    [
        (
            lambda m: pm.Potential("pull", -(m["theta"][0] ** 2)),
            {"theta", "theta_sd", "theta_length"},
        ),
        (lambda m: pm.Normal("y", m["rho_sd"], observed=1.0), {"rho_sd"}),
        (lambda m: pm.Normal("y", m["curves"][1, 0], observed=1.0), {"theta", "delta", "omega"}),
    ],
)
def test_an_edited_graph_gives_up_what_the_edit_touches(edit, left):
    with addp() as model:
        edit(model)
    claimed = {model.values_to_rvs[value].name for value in bz.steps_for(model)[0].vars}
    assert not left & claimed
    assert {"mu", "sticks", "rho"} <= claimed


@pytest.mark.parametrize(
    ("shift", "effects"),
    [
        (lambda a, b: a[[0, 1, 1]] + 2 * b, {"a", "b"}),
        (lambda a, b: a[[0, 1, 1]] * b, set()),
        (lambda a, b: pm.math.exp(a[[0, 1, 1]]) + b, {"b"}),
        (lambda a, b: a[[0, 1, 1]] + a[[1, 0, 0]] - b, {"b"}),
        (lambda a, b: pm.math.maximum(a[[0, 1, 1]], -9) + b, set()),
    ],
)
def test_only_effects_that_add_are_claimed(shift, effects):
    with pm.Model() as model:
        moved = shift(pm.Normal("a", shape=2), pm.Normal("b"))
        ShiftedMixture("x", [0.5, 0.5], pm.Normal("mu", shape=2), 1.0, moved, observed=[1.0, 2, 4])
    assert set(bz.steps_for(model)[0].var_names) == {"mu", *effects}
