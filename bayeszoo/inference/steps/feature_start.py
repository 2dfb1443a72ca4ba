"""A first guess at the features, for a chain whose weights are another sampler's."""

import numpy as np

from bayeszoo.inference.kernels.features.chain import grown
from bayeszoo.inference.kernels.features.state import Cells, Prior, State, padded
from bayeszoo.inference.kernels.laws import FIXED, INVERSE_GAMMA, LOG_NORMAL

_BIAS_SD = 100.0  # in noise sds; the graph's own bias may start far from the data


def guessed(
    rng: np.random.Generator, cells: Cells, prior: Prior, state: State, bias: bool, effort: int
) -> np.ndarray:
    """`state.z` as `grown` would leave it under Normal weights, with a `bias` or without.

    Flips given weights that no row has informed would never find a feature.
    """
    rows, slots, buffets = len(state.z), prior.edges[-1], len(state.alpha)
    eligible = np.vstack([prior.eligible, np.full(rows, bias, np.uint8)])
    about_start = np.array([(LOG_NORMAL, np.log(sd), 1.0, 1.0) for sd in state.sigma])
    normal = prior._replace(
        edges=np.append(prior.edges, slots + 1),
        eligible=eligible,
        rows=eligible.sum(1, dtype=float),
        factor=np.append(np.ones(buffets), _BIAS_SD),
        tied=np.ones(buffets + 1),
        scale_laws=np.array([(INVERSE_GAMMA, 3, 8, 2)] * buffets + [(FIXED, 0, 0, 0)], float),
        sigma_laws=np.where(prior.sigma_laws[:, :1] == FIXED, about_start, prior.sigma_laws),
        bias=int(slots) if bias else -1,
        collapsed=True,
    )
    z = np.zeros((rows, padded(slots + 1)), np.uint8)
    z[:, slots] = bias
    weights, scale = np.zeros((z.shape[1], state.weights.shape[1])), np.ones(buffets + 1)
    start = State(z, weights, state.alpha.copy(), scale, state.sigma.copy(), state.gaps.copy())
    grown(rng, cells, normal, start, effort).advance(1, effort)
    z[:, slots] = 0
    return np.ascontiguousarray(z[:, : state.z.shape[1]])
