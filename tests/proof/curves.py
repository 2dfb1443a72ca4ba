"""Small mixtures of curves, and their kernels and statistics computed apart from the sampler."""

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from scipy import stats

import bayeszoo as bz
from bayeszoo.distributions.curve_mixture import unit_curves
from bayeszoo.inference.graph import INTERPRETED, over_draws
from bayeszoo.inference.steps.curves import basis_of, curve_parts


def small(rows=6, covariates=1, truncation=4, basis_size=5, **options):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, covariates)) * 2 + 1).add_prefix("x")
    options |= {"covariates": list(table), "truncation": truncation, "basis_size": basis_size}
    table["y"] = 10 + 3 * rng.normal(size=rows)
    return bz.build("gp_mixture", table, outcome="y", **options)


def graph_kernel(basis, x, length):
    """The kernel matrix that the graph's basis functions give."""
    size = len(basis.knots)
    given = map(pt.as_tensor, (x, np.tile(length, (size, 1)).astype(float), np.eye(size)))
    functions = unit_curves(*given, basis).eval(mode=INTERPRETED)
    return functions @ functions.T


def statistics_of(model):
    """Single parameters, label-free summaries, and how well the parameters fit the data."""
    (rv,) = model.observed_RVs
    parts = {role: part.value for role, part in curve_parts(rv).items()}
    shape = unit_curves(parts["x"], parts["length"], parts["coefficients"], basis_of(rv))
    parts["means"] = parts["intercept"] + parts["amplitude"] * shape

    def statistics(draws, data):
        count = len(next(iter(draws.values())))
        given = {model[name]: value for name, value in draws.items()}
        p = dict(zip(parts, over_draws(list(parts.values()), given, count), strict=True))
        w, means = p["weights"], p["means"]
        terms = stats.norm.logpdf(data[..., None], means, p["sigma"][:, None])
        terms += np.log(w + 1e-300)[:, None]
        fits = np.logaddexp.reduce(terms, axis=-1)
        shares = np.exp(terms - fits[..., None])
        values = {name: value for name, value in draws.items() if value.ndim == 1}
        atoms = {role: p[role] for role in ("weights", "sigma", "intercept", "amplitude")}
        atoms |= {"length": p["length"][..., -1], "curve": means[:, 0]}
        for role, value in atoms.items():
            values[f"first {role}"], values[f"last {role}"] = value[:, 0], value[:, -1]
            values[f"heaviest {role}"] = value[np.arange(count), w.argmax(1)]
            values[f"{role} of the first row"] = (shares[:, 0] * value).sum(1).round(9)
        ranked = np.argsort(-shares.sum(1), axis=1)[:, :2]
        scales = np.log(np.dstack([p["sigma"], p["amplitude"], p["length"]]))
        gaps = np.ptp(np.take_along_axis(scales, ranked[..., None], 1), axis=1)
        return values | {
            "fit": fits.sum(1),
            "fit of the first row": fits[:, 0],
            "concentration": (w**2).sum(1),
            "rows together": (shares.sum(1) ** 2).sum(1).round(9),
            "gap in scales": (gaps**2).sum(1).round(9),
        }

    return statistics
