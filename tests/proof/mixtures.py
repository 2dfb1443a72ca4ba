"""Small mixture graphs, ours and hand-written, and statistics of them."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

import bayeszoo as bz
from bayeszoo.inference.graph import over_draws
from bayeszoo.inference.steps.mixture_likelihood import mixture_likelihood


def ours(name="dp_mixture", rows=6, columns=1, **options):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, columns)) * 3 + 10)
    options.setdefault("components" if name == "gaussian_mixture" else "truncation", 4)
    return bz.build(name, table, **{"resolution": 0} | options)


def broken(v):
    return v * pt.concatenate([[1.0], pt.cumprod(1 - v)[:-1]])


WEIGHTS = {
    "dirichlet": lambda k: pm.Dirichlet("w", np.linspace(0.7, 2, k)),
    "stick_breaking": lambda k: pm.StickBreakingWeights("w", pm.Gamma("alpha", 8, 4), k - 1),
    "beta": lambda k: broken(
        pt.concatenate([pm.Beta("v", 1, pm.Uniform("alpha", 1, 4), shape=k - 1), [1.0]])
    ),
    "renormalised": lambda k: (
        (w := broken(pm.Beta("v", 1, pm.Gamma("alpha", 8, 4), shape=k))) / w.sum()
    ),
}


def _conjugate(k):
    tau = pm.Gamma("tau", 2, 1, shape=k)
    return pm.Normal("mu", 0, tau=0.3 * tau, shape=k), {"tau": tau}


ATOMS = {
    "log_normal": lambda k: (
        pm.Normal("mu", 0, 1.5, shape=k),
        {"sigma": pm.LogNormal("sigma", -0.5, 0.5, shape=k)},
    ),
    "conjugate": _conjugate,
    "own_centres": lambda k: (
        pm.Normal("mu", np.linspace(-1, 1, k), 1),
        {"tau": pm.Gamma("tau", np.linspace(2, 4, k), 1)},
    ),
    "one_sigma": lambda k: (pm.Normal("mu", 0, 2, shape=k), {"sigma": pm.HalfCauchy("sigma", 1)}),
}


def by_hand(weights, atoms, data=None, k=3):
    with pm.Model() as model:
        w = WEIGHTS[weights](k)
        mu, spread = ATOMS[atoms](k)
        y = pm.Data("data", np.linspace(-1, 1, 6) if data is None else data)
        pm.NormalMixture("y", w, mu, **spread, observed=y, shape=y.shape)
    return model


def by_hand_in_two_columns(k=3):
    with pm.Model() as model:
        w = pm.Dirichlet("w", np.ones(k))
        tau = pm.Wishart("tau", 5, np.array([[1.0, 0.3], [0.3, 0.5]]), shape=(k, 2, 2))
        mu = pm.MvNormal("mu", np.zeros(2), np.array([[2.0, -0.5], [-0.5, 1.0]]), shape=(k, 2))
        parts = [pm.MvNormal.dist(mu[i], tau=tau[i]) for i in range(k)]
        y = pm.Data("data", np.zeros((6, 2)))
        pm.Mixture("y", w, parts, observed=y, shape=y.shape)
    return model


def parameters(model, draws):
    """Weights, means and covariances by (draw, slot, ...)."""
    parts = [part.value for part in mixture_likelihood(model.observed_RVs[0], repeated=True)[:3]]
    count = len(next(iter(draws.values())))
    w, mean, cov = over_draws(parts, {model[n]: v for n, v in draws.items()}, count)
    w = w.reshape(count, -1)
    mean = mean.reshape(*w.shape, -1)
    cov = cov.reshape(count, -1, *cov.shape[-3:])
    return w, mean, np.broadcast_to(cov, (*w.shape, *cov.shape[2:]))


def statistics_of(model):
    """Single parameters, label-free summaries, and how well the parameters fit the data."""

    def statistics(draws, data):
        w, mean, cov = parameters(model, draws)
        variance = np.diagonal(cov, axis1=-2, axis2=-1).reshape(mean.shape)
        gap = data.reshape(len(w), -1, 1, mean.shape[-1]) - mean[:, None]
        cells = np.nan_to_num(-0.5 * gap**2 / variance[:, None] - 0.5 * np.log(variance[:, None]))
        fits = np.logaddexp.reduce(np.log(w + 1e-300)[:, None] + cells.sum(-1), axis=-1)
        heaviest = np.arange(len(w)), w.argmax(1)
        values = {name: value for name, value in draws.items() if value.ndim == 1}
        for slot in (0, -1):
            values[f"weight {slot}"] = w[:, slot]
            values[f"mean {slot}"] = mean[:, slot, 0]
            values[f"variance {slot}"] = variance[:, slot, -1]
        return values | {
            "fit": fits.sum(1),
            "fit of the first row": fits[:, 0],
            "concentration": (w**2).sum(1),
            "heaviest mean": mean[heaviest][:, -1],
            "heaviest variance": variance[heaviest][:, 0],
            "heaviest correlation": cov[heaviest][:, 0, 0, -1] / variance[heaviest][:, 0],
            "spread of means": mean[..., 0].std(1),
            "spread of variances": np.log(variance[..., 0]).std(1).round(9),
        }

    return statistics
