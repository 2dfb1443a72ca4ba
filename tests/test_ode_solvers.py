"""Equations as text and as functions, their solutions and slopes, and the laws of the noise."""

import math
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytensor
import pytest
from scipy import special, stats
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import bayeszoo as bz
from bayeszoo.datasets.dynamical import PREDATION
from bayeszoo.inference.kernels.odes.course import course
from bayeszoo.inference.odes import machine
from bayeszoo.inference.odes.terms import OPERATIONS, evaluated, is_affine, leaf, made
from bayeszoo.inference.odes.text import parsed
from bayeszoo.models.dynamics._ode.likelihood import log_density, noise, quantile
from tests.odes import CHAIN, DECAY, ROBERTSON, problem_of, table

CYCLE = {"rhs": PREDATION, "parameters": {"a": 0.55, "b": 0.028, "c": 0.8, "d": 0.024}}
PELTS = table(range(21), hare=34.0, lynx=6.0)
TRUTH = [0.55, 0.028, 0.8, 0.024, 34, 6]


def solve(problem, theta, derive=0):
    record, theta = problem.record, np.array([[theta]], float)
    given = problem.stops(record), record.value, record.sd, problem.system.settings
    found, slopes = course(theta, *given, derive)
    return slopes[0] if derive else found[0]


def check_slopes(problem, theta, tolerance=2e-5):
    """Of a relative change in each parameter, against central differences."""
    theta, size = np.array(theta, float), np.abs(solve(problem, theta)).max(0)
    for j, step in enumerate(np.diag(theta) * 1e-4):
        change = (solve(problem, theta + step) - solve(problem, theta - step)) / 2e-4
        assert (
            np.abs((solve(problem, theta, 1)[..., j] * theta[j] - change) / size).max() < tolerance
        )


def by_scipy(rates, start, times, method="DOP853"):
    found = solve_ivp(rates, (0, times[-1]), start, method, times, rtol=1e-10, atol=1e-15)
    return found.y.T.ravel()


@pytest.mark.parametrize("solver", ["auto", "dormand_prince", "rosenbrock"])
def test_an_oscillator_and_its_slopes(solver):
    problem, (a, b, c, d, *start) = problem_of(PELTS, **CYCLE, solver=solver), TRUTH
    truth = by_scipy(lambda t, z: z * [a - b * z[1], d * z[0] - c], start, np.arange(21.0))
    assert solve(problem, TRUTH)[:, 0] == pytest.approx(truth, rel=1e-6)
    check_slopes(problem, TRUTH)


@pytest.mark.parametrize("solver", ["auto", "rosenbrock"])
def test_robertsons_kinetics(solver):
    times = np.geomspace(1e-4, 4e5, 11)
    data = table(times, x=0.5, y=1e-5, z=0.5)

    def rates(t, state):
        first, second, third = 0.04 * state[0], 3e7 * state[1] ** 2, 1e4 * state[1] * state[2]
        return [third - first, first - second - third, second]

    problem, truth = problem_of(data, **ROBERTSON, solver=solver), [0.04, 3e7, 1e4]
    theirs = by_scipy(rates, [1, 0, 0], times, "LSODA")
    assert solve(problem, truth)[:, 0] == pytest.approx(theirs, rel=1e-5, abs=1e-14)
    check_slopes(problem, truth)
    with pytest.raises(bz.InputError, match=r"no solution for 'x' in row .*20,000 steps"):
        problem_of(data, **ROBERTSON, solver="dormand_prince")


@pytest.mark.parametrize("solver", ["auto", "exponential", "rosenbrock"])
def test_stiff_linear_equations(solver):
    rhs = {"A": "feed - fast*A + B", "B": "fast*A - B - slow*B"}
    options = CHAIN | {"rhs": rhs, "parameters": {"feed": 0.3, "fast": 1e6, "slow": 0.2}}
    problem = problem_of(table([1, 2, 3, 7], A=1.0, B=1.0), **options, solver=solver)
    matrix = np.array([[-1e6, 1, 0.3], [1e6, -1.2, 0], [0, 0, 0]])
    truth = [(expm(matrix * time) @ [1, 0, 1])[:2] for time in (1, 2, 3, 7)]
    assert solve(problem, [0.3, 1e6, 0.2])[:, 0] == pytest.approx(np.ravel(truth), rel=1e-6)
    check_slopes(problem, [0.3, 1e6, 0.2])


@pytest.mark.parametrize("solver", ["auto", "rosenbrock", "exponential"])
def test_doses_covariates_and_time(solver):
    """A reading precedes a dose, and a covariate holds until its next value."""
    gaps = {"amount": [2, 0, 1, np.nan, np.nan], "flow": [1, np.nan, 1, 3, np.nan]}
    options = {"rhs": {"y": "-k*flow*y", "clock": "t"}, "initial": {"y": 0, "clock": "k"}}
    options |= {"doses": {"y": "amount"}, "covariates": "flow", "observe": {"conc": "y/flow"}}
    data = table(range(5), conc=1.0, clock=1.0, **gaps).iloc[::-1]
    problem = problem_of(data, **DECAY | options, solver=solver)
    third = (2 * math.exp(-1) + 1) * math.exp(-0.5)
    seen = [0, 2 * math.exp(-0.5), 2 * math.exp(-1), third / 3, third * math.exp(-1.5) / 3]
    truth = np.column_stack([0.5 + np.arange(5) ** 2 / 2, seen])[::-1]
    assert solve(problem, [0.5])[:, 0] == pytest.approx(truth.ravel(), rel=1e-6)
    check_slopes(problem, [0.5])


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_accuracy_does_not_depend_on_the_units(scale):
    problem = problem_of(table([1, 9], B=1.0), **CHAIN | {"initial": {"A": scale, "B": 0}})
    truth = [5 / 3 * (math.exp(-0.2 * time) - math.exp(-0.5 * time)) for time in (1, 9)]
    assert solve(problem, [0.5, 0.2])[:, 0] / scale == pytest.approx(truth, rel=1e-7)


def test_a_jump_in_the_rate_of_a_state_at_rest():
    options = DECAY | {"rhs": {"y": "k if t > 5 else 0"}, "initial": {"y": 0}}
    problem = problem_of(table([3, 9], y=1.0), **options)
    assert solve(problem, [0.5])[:, 0] == pytest.approx([0, 2], rel=1e-6)


@pytest.mark.parametrize("solver", ["auto", "rosenbrock"])
@pytest.mark.parametrize("start", [0, 45000])
@pytest.mark.parametrize(
    ("pulse", "areas"),
    [
        ("10 < u < 10.25", [0.25, 0.25]),
        ("(u + 1) % 12 < 0.5", [1, 4]),
        ("max(1 - abs(u - 50), 0)", [0, 1]),
    ],
)
def test_a_pulse_between_readings_is_not_stepped_over(pulse, areas, start, solver):
    options = {"rhs": {"y": f"k*({pulse})"}, "observe": {"u": f"t - {start}"}, "start": start}
    data = table([start + 24, start + 96], y=1.0)
    problem = problem_of(data, **DECAY | options | {"initial": {"y": 0}}, solver=solver)
    assert solve(problem, [2])[:, 0] == pytest.approx(2 * np.array(areas), rel=1e-5)


def test_the_far_end_of_a_steep_logistic_curve_has_slopes():
    problem = problem_of(
        table([24, 96], y=1.0), **DECAY | {"rhs": {"y": "1/(1 + exp(20*(t - k)))"}}
    )
    assert solve(problem, [10], derive=1).ravel() == pytest.approx([1, 1], rel=1e-6)


def test_a_stiff_system_may_take_a_power_of_a_spent_state():
    rhs = {"gut": "-ka*gut", "C": "ka*gut - 1e4*C*(2 - B) + 1e3*B - C"}
    rhs |= {"B": "1e4*C*(2 - B) - 1e3*B", "E": "gut^n + C^n - E"}
    options = {"parameters": {"ka": 3, "n": 1.7}, "initial": dict.fromkeys(rhs, 0) | {"gut": 17}}
    problem = problem_of(table([1, 8, 400], E=1.0), rhs=rhs, start=0, **options)
    for ka in range(1, 9):
        assert np.isfinite(solve(problem, [ka, 1.7])).all()
        check_slopes(problem, [ka, 1.7])


def test_an_initial_value_may_use_another_that_is_unknown():
    options = CHAIN | {"initial": {"B": "1 - A_0"}, "parameters": {"k1": 1, "k2": 1, "A_0": 0.7}}
    data = table([0, 1], A=0.5, B=0.5)
    problem = problem_of(data, **options)
    assert solve(problem, [0.5, 0.2, 0.6])[:2, 0] == pytest.approx([0.6, 0.4])
    check_slopes(problem, [0.5, 0.2, 0.6])
    check_slopes(problem_of(data, **options, process_noise=True), [0.5, 0.2, 0.6, *[0.1] * 4])


@pytest.mark.parametrize(
    "text",
    [
        "exp(-y)*log1p(k) + expm1(k*y)/9 - log(k + y) + log10(k)",
        "sin(k*t) - cos(y)*tanh(k) + arctan(y*k) + tan(k)/cosh(y) + sinh(k)*expit(y)",
        "1 - y^(1 + k)/(k^2.5 + y^(1 + k)) + sqrt(k*y) + k^-2",  # whose slopes are 0/0 at the start
        "abs(k - 2) + min(y, k) - max(k*y, 0.1) + (k % 0.3) + where(0 < k < 1 and k != 2, k, y)",
    ],
)
def test_every_function_and_its_slope(text):
    options = DECAY | {"rhs": {"y": text}, "initial": {"y": 0}, "tolerance": 1e-11}
    problem, names = problem_of(table([0.5, 1], y=1.0), **options), {n: leaf(n) for n in "ykt"}
    term = parsed(text, names, "a test")

    def rates(t, y):
        return evaluated([term], dict(zip(names.values(), [y[0], 0.5, t], strict=True)))

    assert solve(problem, [0.5])[:, 0] == pytest.approx(by_scipy(rates, [0], [0.5, 1]), rel=1e-6)
    check_slopes(problem, [0.5])


@pytest.mark.parametrize("name", sorted(OPERATIONS))
def test_each_operation_is_numpys(name):
    theirs = special.expit if name == "expit" else getattr(np, name)
    inputs = [leaf(i) for i in range(getattr(theirs, "nin", 3))]
    values = np.random.default_rng(0).choice([-2.5, -0.5, 0, 0.7, 2], (len(inputs), 100))
    (ours,) = evaluated([made(name, *inputs)], dict(zip(inputs, values, strict=True)))
    with np.errstate(all="ignore"):
        assert ours == pytest.approx(1.0 * theirs(*values), nan_ok=True)


def test_text_means_what_it_says():
    x = leaf("x")
    texts = {"-x^2 + 2**-x": -8.875, "x % 2 + sign(-x)": 0, "(x >= 3) + (x > 3 or x == 1)": 1}
    texts["x  # gain\n - 1  # loss"] = 2
    texts["arrhenius(x, 50000, 340, 330)"] = 3 * math.exp(50000 / 8.314462618 * 10 / 340 / 330)
    found = evaluated([parsed(text, {"x": x}, "a test") for text in texts], {x: 3.0})
    assert found == pytest.approx(list(texts.values()))
    linear = {"2*x/3 - 1": True, "x*x": False, "1/x": False, "where(x > 0, 1, 2)": False}
    assert {text: is_affine([parsed(text, {"x": x}, "")], [x]) for text in linear} == linear


@pytest.mark.parametrize(
    "text", ["y.real", "y[0]", "print(y)", "(lambda: 1)()", "'y'", "exp(x=y)", "k y", "", "1j"]
)
def test_text_is_only_arithmetic(text):
    with pytest.raises(bz.InputError, match="In the rate of 'y'"):
        problem_of(table([1, 2], y=1.0), **DECAY | {"rhs": {"y": text}})


def by_attribute(t, z, p, u):
    return [(p.a - p.b * z.lynx) * z.hare, (p["d"] * z["hare"] - p.c) * z.lynx]


def by_unpacking(t, z, p, u):
    (hare, lynx), (a, b, c, d) = z, p
    return {"lynx": (d * hare - c) * np.maximum(lynx, 0), "hare": (a - b * lynx) * hare}


def by_arrays(t, z, p, u):
    growth = np.array([[0, -p.b], [p.d, 0]]) @ z + np.array([1, -1]) * p[::2]
    return np.where(t < -1, 0, 1) * np.exp(np.log(z)) * growth


def by_limits(t, z, p, u):
    out, z = np.zeros_like(z), np.where(z > 0, np.maximum(z, 0), 0).clip(0, 1e9)
    out[0], out[1] = p.a - p.b * np.clip(z[1], 0, None), p.d * z[0] - p.c
    out *= z * np.heaviside(z, 0) * ~(z < 0)
    return out


def by_rows(t, z, p, u):
    return sum(np.outer([1, 0], by_attribute(t, z, p, u)) + 0 * z.reshape(2, 1))


def by_labels(t, z, p, u):
    return pd.Series(by_unpacking(t, z, p, u))


def by_type(t, z, p, u):
    return by_attribute(t, z, p, u) if np.isscalar(t) else z


def by_branching(t, z, p, u):
    return by_attribute(t, z, p, u) if z.hare > 0 else [0, 0]


def by_math(t, z, p, u):
    return np.array(by_attribute(t, z, p, u)) * math.exp(0 * t + 1e-30 * z.hare)


TRACED = [by_attribute, by_unpacking, by_arrays, by_limits, by_rows, by_labels]


@pytest.mark.parametrize("rhs", [*TRACED, by_branching, by_math, by_type])
def test_a_function_is_traced_or_else_called(rhs):
    problem = problem_of(PELTS, **CYCLE | {"rhs": rhs}, state_names=["hare", "lynx"])
    assert bool(problem.system.black_box) == (rhs not in TRACED)
    truth = solve(problem_of(PELTS, **CYCLE), TRUTH)
    assert solve(problem, TRUTH) == pytest.approx(truth, rel=1e-4)


def test_a_slice_does_not_answer_to_the_names_of_the_whole():
    options = CYCLE | {"rhs": lambda t, z, p, u: z[1:].hare * z, "state_names": ["hare", "lynx"]}
    with pytest.raises(bz.InputError, match="no attribute 'hare'"):
        problem_of(PELTS, **options)


def test_a_stiff_black_box():
    def rhs(t, z, p, u):
        first, second, third = p.a * z.x, p.b * z.y**2, p.c * max(z.y, 0) * z.z
        return [third - first, first - second - third, second]

    data, truth = table([0.4, 40, 4000], x=0.5), [0.04, 3e7, 1e4]
    problem = problem_of(data, **ROBERTSON | {"rhs": rhs}, state_names=list("xyz"))
    assert solve(problem, truth) == pytest.approx(solve(problem_of(data, **ROBERTSON), truth), 1e-4)


def test_a_black_boxs_errors_fail_the_solve_or_are_raised():
    def rhs(t, z, p, u):
        return [-math.sqrt(p.k) * z.y if p.k < 1 else {}["no such key"]]

    problem = problem_of(table([1, 2], y=1.0), **DECAY | {"rhs": rhs}, state_names=["y"])
    given = problem.stops(problem.record), problem.record.value, problem.record.sd
    assert np.isnan(problem.system.course([[[-1]]], *given)).all()
    assert problem.system.counts() == {"solves": 1, "failed_solves": 1}
    with pytest.raises(KeyError, match="no such key"):
        problem.system.course([[[2]]], *given)
    assert np.isfinite(problem.system.course([[[0.5]]], *given)).all()


def test_a_failed_solve_is_counted_and_has_no_density():
    problem = problem_of(table([0.5, 1.5], y=1.0), **DECAY | {"rhs": {"y": "k*y^2"}})
    before, levels = problem.system.counts()["failed_solves"], solve(problem, [1])[:, 0]
    assert problem.system.counts()["failed_solves"] == before + 1
    assert levels == pytest.approx([2, np.nan], nan_ok=True)
    assert log_density(noise.NORMAL, levels, 1, 1, -np.inf)[1] == -np.inf


def test_machine_code_is_cached_and_mended(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "_folder", lambda: tmp_path)
    text = machine.source({"rate": [leaf("y") * 2]}, [leaf("y")], [], 0)
    code = machine._object_code(text)
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert machine._object_code(text) == code
    monkeypatch.setattr(machine, "_machine", None)
    assert machine._object_code(text) == code


@pytest.mark.slow
def test_a_pickled_graph_runs_in_another_process():
    import cloudpickle

    data, options = bz.example("ode_calibration")
    model = bz.build("ode_calibration", data, **options)
    logp, point = model.compile_logp(), model.initial_point()
    job = "import pickle, sys; f, x = pickle.load(sys.stdin.buffer); print(f(x))"
    sent = cloudpickle.dumps((logp, point), pickle.HIGHEST_PROTOCOL)
    done = subprocess.run([sys.executable, "-c", job], input=sent, capture_output=True, check=True)
    assert float(done.stdout) == pytest.approx(logp(point))
    # With no gradient in the graph, the solver is not asked for slopes.
    (node,) = (n for n in logp.f.maker.fgraph.apply_nodes if str(n.op).startswith("course"))
    assert pytensor.tensor.get_scalar_constant_value(node.inputs[-1]) == 0


LAWS = {
    noise.NORMAL: stats.norm,
    noise.LOGNORMAL: lambda level, sd: stats.lognorm(sd, scale=level),
    noise.STUDENT_T: lambda level, sd: stats.t(4, level, sd),
    noise.NEGATIVE_BINOMIAL: lambda level, sd: stats.nbinom(sd**-2, 1 / (1 + level * sd**2)),
}


@pytest.mark.parametrize("family", LAWS)
def test_noise_against_scipy(family):
    level, sd = np.array([3.0, 0.4, 900, 7, 40, 5, 2]), np.array([0.5, 2, 0.05, 0.01, 0.9, 1, 3])
    value, limit = np.array([2.0, 3, 950, 8, 2, 4, 9]), np.array([1, *[-np.inf] * 3, 2, 4, 9])
    law = LAWS[family](level, sd)
    exact = law.logpmf(value) if family == noise.NEGATIVE_BINOMIAL else law.logpdf(value)
    found = noise.noise_terms(level, sd, value, limit, family)
    assert found[0] == pytest.approx(np.where(value > limit, exact, law.logcdf(value)), rel=1e-8)
    for slope, (up, wider) in zip(found[1:], np.eye(2) * 1e-6, strict=True):
        ends = [log_density(family, level + s * up, sd + s * wider, value, limit) for s in (1, -1)]
        assert slope == pytest.approx((ends[0] - ends[1]) / 2e-6, rel=1e-4, abs=1e-5)
    assert quantile(family, level, sd, limit, 0.3) == pytest.approx(np.maximum(law.ppf(0.3), limit))
