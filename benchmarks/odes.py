"""ode_calibration on the lynx and hares, beside Stan, pm.ode and pymcmcstat; and its filter."""

import sys
from functools import partial
from unittest.mock import MagicMock

import numpy as np
import pymc as pm
from scipy.integrate import odeint

import bayeszoo as bz
from bayeszoo.datasets.dynamical import lorenz96, lorenz96_rates
from benchmarks import stan
from benchmarks.peers import efficiency, race
from benchmarks.samplers import Run, timed

TARGETS = {"Stan": 2, "pm.ode": 50, "pymcmcstat": 10}

_DATA, _OPTIONS = bz.example("ode_calibration")
_PELTS, _TIMES = _DATA[["hare", "lynx"]].to_numpy(), np.arange(len(_DATA), dtype=float)
_GUESSES = np.log([1, 0.05, 1, 0.05, *_PELTS[0]])


def _run(judged, seconds):
    return Run(judged[..., :-1], judged[..., -1], seconds)


def _ours(method):
    """A whole warm call: the graph, the search for a start, sampling and the diagnosis."""
    call = partial(bz.fit, "ode_calibration", _DATA, method=method, random_seed=1, **_OPTIONS)
    call(draws=4, tune=1, chains=1)
    fit, seconds = timed(partial(call, draws=1000, cores=1))
    judged = np.dstack([fit.quantities()[n] for n in (*"abcd", "initial", "noise_sd")])
    return fit, judged, seconds


def _rates(z, t, p):
    return [(p[0] - p[1] * z[1]) * z[0], (p[3] * z[0] - p[2]) * z[1]]


def peer():
    """Our whole call against Stan's sampling alone, whose chains begin at our draws."""
    _, judged, seconds = _ours("auto")
    data = {"years": len(_PELTS), "times": _TIMES[1:], "pelts": _PELTS}
    starts = [{"theta": x[:4], "initial": x[4:6], "sigma": x[6:]} for x in judged[:, 0]]
    with stan.compiled("odes.stan") as sample:
        peers = {
            f"Stan, {metric}": (None, partial(sample, data, 1000, starts, metric=metric))
            for metric in ("diag_e", "dense_e")
        }
        race(_run(judged, seconds), peers, TARGETS["Stan"])


def pm_ode(gradients=20):
    """pm.ode is too slow to be fitted here, so its gradient is timed, at some of our draws.

    It is credited with our effective draws for each gradient, and with no other cost.
    """
    fit, judged, seconds = _ours("auto")
    equations = pm.ode.DifferentialEquation(_rates, _TIMES[1:], n_states=2, n_theta=4)
    with pm.Model() as model:
        free, sigma = pm.LogNormal("free", _GUESSES, 1), pm.HalfNormal("sigma", 0.5, shape=2)
        solution = equations([free[4], free[5]], [free[i] for i in range(4)])
        levels = pm.math.concatenate([free[None, 4:], solution])
        pm.LogNormal("pelts", pm.math.log(levels), sigma, observed=_PELTS)
    gradient = model.compile_dlogp()
    points = [{"free_log__": x[:6], "sigma_log__": x[6:]} for x in np.log(judged[0, :gradients])]
    gradient(points[0])
    each = timed(lambda: [gradient(point) for point in points])[1] / gradients
    rate, whole = efficiency(judged, seconds)[0], each * fit.run["solves"]
    print(f"bayeszoo: {rate:.0f} ESS/s, from {fit.run['solves']:,} gradients in {seconds:.1f} s")
    print(f"pm.ode: {each * 1e3:.1f} ms a gradient, so {rate * seconds / whole:.2f} ESS/s at best")
    verdict = "met" if whole / seconds >= TARGETS["pm.ode"] else "MISSED"
    print(f"{whole / seconds:,.0f}x: target {verdict}")


def _pymcmcstat(solve, starts, moves):
    """DRAM on the same posterior over the logs; the first half of each chain is its tuning."""
    # Its plots, which are not used, no longer import.
    for name in ("mcmcplot", "deprecated", "pymcmcstat.plotting.utilities"):
        sys.modules[name] = MagicMock()
    from pymcmcstat.MCMC import MCMC

    logs = np.log(_PELTS)

    def squares(x, _):
        sigma = np.exp(x[6:])
        misfit = (((logs - np.log(solve(np.exp(x[:6])))) / sigma) ** 2).sum()
        priors = ((x[:6] - _GUESSES) ** 2).sum() + 4 * sigma @ sigma
        return np.nan_to_num(misfit + priors + 2 * (len(logs) - 1) * x[6:].sum(), nan=1e300)

    def chain(seed, start):
        run = MCMC(rngseed=seed)
        run.data.add_data_set(_TIMES, _PELTS[:, 0])
        run.model_settings.define_model_settings(sos_function=squares, sigma2=np.ones(1))
        for i, value in enumerate(start):
            run.parameters.add_model_parameter(f"x{i}", value, prior_mu=0.0)  # of a flat prior
        quiet = {"verbosity": 0, "waitbar": False, "updatesigma": False}
        first = np.eye(len(start)) * 0.03**2
        run.simulation_options.define_simulation_options(moves, method="dram", qcov=first, **quiet)
        run.run_simulation()
        return np.exp(run.simulation_results.results["chain"][moves // 2 :])

    return _run(*timed(lambda: np.array([chain(*own) for own in enumerate(starts, 1)])))


def dram(chains=2):
    """As many moves a chain as ours make. The target is for the peer with SciPy's solver."""
    fit, judged, seconds = _ours("dram")
    starts, problem, moves = np.log(judged[:chains, 0]), fit.problem, 2000 * judged.shape[-1]
    course, stops = problem.system.course, problem.stops(problem.record)

    def by_scipy(p):
        return odeint(_rates, p[4:], _TIMES, (p[:4].tolist(),), rtol=1e-6, atol=1e-6)

    def by_ours(p):
        return course(p[None, None], stops, problem.record.value, problem.record.sd).reshape(-1, 2)

    for name, solve in {"odeint": by_scipy, "our solver": by_ours}.items():
        peers = {f"pymcmcstat with {name}": (None, partial(_pymcmcstat, solve, starts, moves))}
        race(_run(judged, seconds), peers, TARGETS["pymcmcstat"] if solve is by_scipy else 1)


def lorenz(steps=400):
    """Forty states, of which 24 are read with an sd of 0.55. The first 0.5 of time is fitted."""
    truth, rng = lorenz96(steps), np.random.default_rng(1)
    seen = truth.loc[:, np.arange(40) % 5 > 1]
    readings = (seen + rng.normal(0, 0.55, seen.shape)).assign(sd=0.55).reset_index()
    options = {"rhs": lorenz96_rates, "state_names": list(truth), "sd": "sd", "tolerance": 1e-5}
    options["parameters"] = {"F": (4, 16)} | {f"{name}_0": (-5, 9) for name in truth}
    short = {"draws": 300, "tune": 300, "random_seed": 1}
    fit, seconds = timed(lambda: bz.fit("ode_calibration", readings[:11], **short, **options))
    print(f"{fit.summary().iloc[:1, :2]}\n{fit.diagnose()} {seconds:.0f} CPU s")
    print("| members | RMSE | of unread states | 89% intervals hold | CPU s |\n" + "|---" * 5 + "|")
    for members in (10, 30, 100):
        found, seconds = timed(partial(fit.track, readings[11:], process_sd=0.4, members=members))
        errors = (found["mean"].values - truth).iloc[11:]
        held = ((found["low"].values < truth) & (truth < found["high"].values)).mean(axis=None)
        rmse = [np.sqrt((e**2).mean(axis=None)) for e in (errors, errors.drop(columns=list(seen)))]
        print(f"| {members} | {rmse[0]:.2f} | {rmse[1]:.2f} | {held:.0%} | {seconds:.1f} |")
    return fit, readings[11:], truth
