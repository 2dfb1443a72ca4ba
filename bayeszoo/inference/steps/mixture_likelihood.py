"""Gaussian mixture likelihoods, ours and PyMC's, in one description."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayeszoo.distributions import GaussianMixture, RepeatedGaussianMixture
from bayeszoo.inference.steps.forms import follows, parameters
from bayeszoo.inference.steps.reading import Part, parts


class Likelihood(NamedTuple):
    """Any leading axes, and axes of length 1, are broadcast."""

    weights: Part  # (slot,)
    mean: Part  # (slot, column)
    cov: Part  # (slot, block, width, width)
    resolution: np.ndarray | float
    repeats: Variable | None = None  # (row,)


def _stacked(components: list[Variable], index: int, core: int) -> Part:
    """One parameter of all the components, with the slot before its `core` axes."""
    values = [parameters(component)[index] for component in components]
    edges = [(component.owner, 2 + index) for component in components]  # after rng and size
    if len(values) == 1:
        return Part(values[0], edges)
    return Part(pt.stack(pt.broadcast_arrays(*values), axis=-1 - core), edges)


def mixture_likelihood(rv: Variable, repeated: bool = False) -> Likelihood | None:
    """Describe `rv` if it is a mixture of Gaussians; one with repeats only if `repeated`."""
    node = rv.owner
    if follows(rv, GaussianMixture):
        weights, mean, cov, resolution, _ = parts(rv)
        return Likelihood(weights, mean, cov, resolution.value.data)
    if repeated and follows(rv, RepeatedGaussianMixture):
        weights, mean, cov, resolution, _, repeats = parts(rv)
        return Likelihood(weights, mean, cov, resolution.value.data, repeats.value)
    if not follows(rv, pm.Mixture):
        return None
    weights, components = Part(node.inputs[1], [(node, 1)]), node.inputs[2:]
    if all(follows(component, pm.Normal) for component in components):
        mean, sd = _stacked(components, 0, 0), _stacked(components, 1, 0)
        cov = Part((sd.value**2)[..., None, None, None], sd.edges)
        return Likelihood(weights, Part(mean.value[..., None], mean.edges), cov, 0.0)
    if all(follows(component, pm.MvNormal) for component in components):
        mean, cov = _stacked(components, 0, 1), _stacked(components, 1, 2)
        return Likelihood(weights, mean, Part(cov.value[..., None, :, :], cov.edges), 0.0)
    return None
