"""The listeners' terms in the graph, in coordinates that are near standard under the posterior."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayeszoo.distributions.framed import FramedNormal, Softened
from bayeszoo.models.dynamics._opinions.pilot import noise_variance, pilot, straightened
from bayeszoo.models.dynamics._opinions.talks import Talks

_KNEE = 0.1


def by_listener(
    priors: Mapping[str, tuple[float, float]],
    shape: Tensor | None,
    tau: Tensor,
    talks: Talks,
    rule: int,
    scale: np.ndarray,
) -> list[Tensor]:
    """One or two terms, each `typical + sd z`, with HalfNormal(0.5) sds and standard normal z.

    `priors` has the typical values' means and sds, and then those of the log of any `shape`.
    """
    table = np.array([*priors.values(), (0, 1), (0, 1)], float)[:3]
    guide, names = pilot(talks, rule, scale, table), list(priors)[:2]
    pm.modelcontext(None).add_coords({"term": range(3), "other_term": range(3), "own": range(2)})
    linear = pm.Data("pilot_linear", guide.linear, dims=("listener", "term"))
    square = pm.Data("pilot_square", guide.square, dims=("listener", "term", "other_term"))
    centre = pm.Data("pilot_typical", guide.typical, dims="term")
    slopes = pm.Data("pilot_slopes", guide.slopes, dims="own")
    shared = centre[2] if shape is None else straightened(shape, rule)
    origins = centre[:2] + slopes * (shared - centre[2])
    typical = [FramedNormal(name, *priors[name], origins[k]) for k, name in enumerate(names)]
    sds = [pm.HalfNormal(f"{name}_sd", 0.5, default_transform=Softened(_KNEE)) for name in names]

    # What the pilot says of each listener's z: a linear term, and a precision.
    variance, held = noise_variance(tau, scale[2]), dict(enumerate(typical)) | {2: shared}
    pulls = [
        sd * (linear[:, k] - sum(square[:, k, j] * x for j, x in held.items())) / variance
        for k, sd in enumerate(sds)
    ]
    precisions = [1 + sd**2 * square[:, k, k] / variance for k, sd in enumerate(sds)]

    def effect(name: str, pull: Any, precision: Any) -> Tensor:
        frame = pull / precision, 1 / pt.sqrt(precision)
        return FramedNormal(f"{name}_z", 0, 1, *frame, dims="listener")

    if len(names) == 1:
        z = [effect(names[0], pulls[0], precisions[0])]
    else:
        both = sds[0] * sds[1] * square[:, 0, 1] / variance
        share = both / precisions[1]
        z = [effect(names[0], pulls[0] - share * pulls[1], precisions[0] - share * both)]
        z.append(effect(names[1], pulls[1] - both * z[0], precisions[1]))
    return [
        pm.Deterministic(f"own_{name}", typical[k] + sds[k] * z[k], dims="listener")
        for k, name in enumerate(names)
    ]
