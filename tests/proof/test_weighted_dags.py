"""The network steps under a prior that weighs each arc, against all 543 graphs."""

import numpy as np
import pymc as pm
import pytest
from scipy.special import softmax

import bayeszoo as bz
from bayeszoo.distributions import DAG, NetworkRows
from bayeszoo.inference.starts import initial_point
from bayeszoo.models.networks._graph import network_coords, observe, structure
from tests.proof import test_dags as whole
from tests.proof import test_gaps as gapped
from tests.proof.harness import LIMIT, z_against

ARCS = np.random.default_rng(0).normal(size=(4, 4))
WEIGHTS = (gapped.DAGS * ARCS).sum((1, 2))


def worst_error(model, chances):
    (step,) = bz.steps_for(model)
    step.setup_chain(np.random.default_rng(1), 0, 0)
    dags = step.run(initial_point(model), 10_100)["dag"][100:].reshape(4, -1, 16)
    truth = chances @ gapped.DAGS.reshape(-1, 16)
    return max(z_against(dags[..., arc], truth[arc]) for arc in np.flatnonzero(truth))


def test_with_whole_rows():
    codes = whole.twenty_rows()["codes"].get_value()
    with pm.Model() as model:
        dag = DAG("dag", *whole.prior_of("free"), log_arcs=ARCS)
        NetworkRows("y", dag, 2.0, whole.SIZES, np.ones((20, 4)), observed=codes)
    density, plain = whole.log_density(model), whole.enumerated("free")
    chances = softmax([density(dag=dag) for dag in gapped.DAGS])
    assert chances == pytest.approx(softmax(np.log(plain) + WEIGHTS))
    assert worst_error(model, chances) < LIMIT < worst_error(model, plain)


def test_with_gaps():
    with pm.Model(coords=network_coords(gapped.patterns())) as model:
        observe(gapped.patterns(), structure(gapped.LOG_WEIGHTS, gapped.OPEN, ARCS), gapped.ESS)
    assert worst_error(model, softmax(gapped.enumerated()[1] + WEIGHTS[:, None]).sum(1)) < LIMIT
