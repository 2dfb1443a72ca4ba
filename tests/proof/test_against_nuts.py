"""The steps agree with NUTS on the same graph, also after the user has edited it."""

import logging

import numpy as np
import pymc as pm
import pytest
from pymc.model.transform.conditioning import change_value_transforms
from scipy import stats

import bayeszoo as bz
from tests.proof.harness import LIMIT, slow, z_between
from tests.proof.mixtures import by_hand, parameters

pytestmark = pytest.mark.filterwarnings("ignore:.*diverged")

# Few and close rows, so that NUTS can visit the whole posterior.
ROWS = np.array([[-1.2, 0.3], [-0.9, -0.4], [-0.1, np.nan], [0.3, 0.9], [0.8, 0.2], [1.5, 1.1]])
SMOOTH = {"psi": 6, "nu": 12, "kappa": 1}


def summaries(model, idata):
    posterior = idata["posterior"].to_dataset()
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    draws = {n: v.values.reshape(-1, *v.shape[2:]) for n, v in posterior.items()}
    w, mean, cov = parameters(model, draws)
    values = {name: np.log(np.abs(value)) for name, value in draws.items() if value.ndim == 1}
    for x in (-1, 0, 1.5):
        values[f"density at {x}"] = (
            w * stats.norm.pdf(x, mean[..., 0], cov[..., 0, 0, 0] ** 0.5)
        ).sum(1)
    values |= {
        "first weight": w[:, 0],
        "first mean": mean[:, 0, -1],
        "last variance": np.log(cov[:, -1, -1, -1, -1]),
    }
    values["covariance"] = (w * cov[..., 0, 0, -1]).sum(1)
    return {name: value.reshape(shape) for name, value in values.items()}


def assert_agrees(model, sampler):
    ours, nuts = (
        bz.sample(model, 1500, tune=500, random_seed=1, method=method)
        for method in ("auto", "nuts")
    )
    assert ours["posterior"].attrs["sampler"] == sampler
    first, second = summaries(model, ours), summaries(model, nuts)
    distances = {name: z_between(first[name], second[name]) for name in first}
    assert max(distances.values()) < LIMIT, distances
    return ours


@pytest.mark.parametrize(
    ("name", "columns", "options"),
    [
        slow("dp_mixture", [0], {"truncation": 3, "resolution": 0.3}),
        slow("pitman_yor_mixture", [0, 1], {"truncation": 3, "covariance": "diagonal"}),
        slow("gaussian_mixture", [0, 1], {}),
    ],
)
def test_our_graphs(name, columns, options):
    assert_agrees(bz.build(name, ROWS[:, columns], priors=SMOOTH, **options), "gaussian_mixture")


def test_a_mixture_written_by_hand():
    assert_agrees(by_hand("stick_breaking", "log_normal", ROWS[:, 0]), "gaussian_mixture")


def potential(model):
    pm.Potential("pull", -4 * (model["mu"][0] - 1) ** 2)


def second_outcome(model):
    pm.Binomial("successes", 30, model["weights"][0], observed=6)


def ordering(model):
    return change_value_transforms(model, {"mu": pm.distributions.transforms.ordered})


@pytest.mark.parametrize(
    ("edit", "left"), [(potential, "mu"), slow(second_outcome, "sticks"), slow(ordering, "mu")]
)
def test_an_edited_graph_stays_exact(edit, left, caplog):
    with bz.build("dp_mixture", ROWS[:, 0], truncation=3, priors=SMOOTH) as model:
        model = edit(model) or model
    with caplog.at_level(logging.WARNING, "bayeszoo"):
        posterior = assert_agrees(model, "gaussian_mixture + nuts")["posterior"]
    assert f"{left} (" in caplog.text
    if edit is ordering:
        assert (posterior["mu"].diff("component") > 0).all()


@pytest.mark.slow
def test_a_prior_that_the_kernels_do_not_know():
    priors = SMOOTH | {"alpha": "Weibull(3, 2)"}
    model = bz.build("dp_mixture", ROWS[:, 0], truncation=3, priors=priors)
    assert_agrees(model, "gaussian_mixture + nuts")
