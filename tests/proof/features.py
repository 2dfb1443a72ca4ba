"""Small feature models for the proofs, with priors that keep every part of the state in play."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeszoo.distributions import Buffet, Link, LinkedNormal

REAL = [Link()] * 3
MIXED = [
    Link("categorical", levels=3, reference=1),
    Link(),
    Link("count", unit=2.0),
    Link("ordinal", levels=5),
    Link("positive", unit=1.5, limit=0.8),
    Link("categorical", levels=2),
    Link("positive", log=True),
]
LABELLED = [Link("ordinal", levels=4), Link("categorical", levels=4, reference=2)]
WIDE = [Link()] * 8 + [Link("count", log=True), Link("ordinal", levels=3)]


def table_model(links, rows=7, slots=4, treated=None, bias=True, weights="tied", offset=False):
    """`weights` are "tied" to sigma, "untied" from one shared sigma, or "held" constant."""
    latents = sum(link.width for link in links)
    numeric = np.repeat([not link.labelled for link in links], [link.width for link in links])
    constants = np.random.default_rng(0)
    with pm.Model() as model:
        cells = pm.Data("cells", np.ones((rows, len(links))))
        size = 1 if weights == "untied" else max(int(numeric.sum()), 1)
        sigma = pm.LogNormal("sigma", -0.3, 0.4, shape=size) if numeric.any() else pt.ones(1)
        noise = pt.concatenate([[1.0], sigma])[np.minimum(np.cumsum(numeric), size) * numeric]
        noise = 1.0 if weights == "untied" else noise
        count = sum(link.gaps for link in links)
        gaps = pm.HalfNormal("gaps", 1.5, shape=count) if count else ()

        def features(name, eligible=None):
            z = Buffet(name, pm.Gamma(f"alpha_{name}", 3, 2), eligible, shape=(rows, slots))
            if weights == "held":
                return z @ constants.normal(size=(slots, latents))
            sd = pt.sqrt(pm.InverseGamma(f"variance_{name}", 4, 5))
            return z @ pm.Normal(f"weights_{name}", 0, sd * noise, shape=(slots, latents))

        mu = features("z")
        if bias and weights != "held":
            mu += pm.Normal("bias", constants.normal(size=latents), 1.3 * noise)
        if treated is not None:
            gate = pm.Data("treated", (np.arange(rows) < treated).astype(int))
            mu += features("w", gate)
            mu += gate[:, None] * pm.Normal("drug", 0, 0.7 * noise, shape=latents)
        if offset:
            mu += constants.normal(size=(rows, latents))
        LinkedNormal("x", mu, sigma, links, gaps=gaps, observed=cells)
    return model


def statistics(draws, data):
    """Of the parameters, and of how they sit with the data."""
    found, x = {}, np.nan_to_num(np.arcsinh(data))
    for name, values in draws.items():
        if name in ("z", "w"):
            sizes = values.sum(1)
            found |= {f"{name} used": (sizes > 0).sum(1), f"{name} ones": sizes.sum(1)}
            found |= {f"{name} first slot": sizes[:, 0], f"{name} largest": sizes.max(1)}
            found[f"{name} single"] = (sizes == 1).sum(1)
            alike = (values[:, 0] == values[:, 1]).sum(1)
            found[f"{name} alike"] = alike
            found[f"{name} with data"] = (alike - 2.5) * abs(x[:, 0] - x[:, 1]).sum(1)
            if f"weights_{name}" in draws:
                means = values @ draws[f"weights_{name}"]
                found[f"{name} spread"] = means.var(1).sum(1)
                found[f"{name} fit"] = (
                    ((means[:, 2] - means[:, 3])[:, -1]) * (x[:, 2] - x[:, 3])[:, -1]
                )
        else:
            flat = values.reshape(len(values), -1)
            picked = range(flat.shape[1]) if values.ndim < 3 else (0, -1)
            found |= {f"{name} {i}": flat[:, i] for i in picked}
    if "bias" in draws:
        found["bias with data"] = draws["bias"][:, 0] * (x[:, :, 0] == 0).mean(1)
    return found
