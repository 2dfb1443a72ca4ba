"""A unit of `nmr_exchange` is a spectrum, whose own five terms are integrated out."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

from bayeszoo.inference.graph import named_draws, over_draws
from bayeszoo.models.signals._exchange.own import evaluated


def new_units(fit):
    kelvins = [175.0, 185.0, 215.0]
    return [fit.data[fit.data["temperature"] == kelvin] for kelvin in kelvins], kelvins


def simulated_size(data):
    return data["temperature"].nunique()


def check_pointwise(fit, count=10_000):
    """Against importance sampling, under the graph's own priors and likelihood."""
    model, posterior = fit.model, fit.idata["posterior"].to_dataset().isel(chain=[0], draw=[0])
    draws = {rv: x for rv, x in named_draws(model, posterior).items() if rv in model.free_RVs}

    def prior(name):
        node = model[name].owner
        return np.broadcast_arrays(
            *(x[0] for x in over_draws(node.op.dist_params(node)[:2], draws, 1))
        )

    pair, others = prior("rate_and_width"), [prior(n) for n in ("own_centre", "phase", "log_noise")]
    mean, sd = (
        np.broadcast_arrays(pair[k][0], others[0][k], pair[k][1], others[1][k], others[2][k])
        for k in (0, 1)
    )
    own, total = np.concatenate(list(fit.pointwise(posterior, None).blocks), -1)[0, 0], 0
    for i, scales in enumerate(fit._survey.scales):
        sampled, theta = fit._theta[:, i, :5], np.tile(fit._theta[0, i], (count, 1))
        total += evaluated(theta[:1], *fit._spectra.one(i), scales)[0]
        middle, spread = sampled.mean(0), sampled.std(0)
        centre, shape = np.zeros(5), np.corrcoef(sampled.T)
        for _ in range(2):  # the first round fits the proposal to this draw
            z = (proposal := stats.multivariate_t(centre, shape, df=6, seed=i)).rvs(count)
            theta[:, :5] = middle + spread * z
            terms = evaluated(theta, *fit._spectra.one(i), scales)[0] - proposal.logpdf(z)
            terms += stats.norm.logpdf(theta[:, :5], *np.array([mean, sd])[..., i]).sum(1)
            centre, shape = softmax(terms) @ z, np.cov(z.T, aweights=softmax(terms))
        assert own[i] == pytest.approx(logsumexp(terms) + np.log(spread.prod() / count), abs=0.06)
    graph = pm.logp(model["intensity"], model["outcome"])
    assert total == pytest.approx(over_draws([graph], draws, 1)[0], rel=1e-9)


def check_waic(fit, waic):
    """The end spectra fix the trends, so WAIC warns. Those in between agree with LOO."""
    loo = fit.loo()
    sound = loo.pareto_k.values < 0.5
    assert waic.warning
    assert sound.sum() >= 2
    assert waic.elpd_i.values[sound] == pytest.approx(loo.elpd_i.values[sound], abs=0.15)
