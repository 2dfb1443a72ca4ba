"""Rows of categorical items in groups, each group with a latent class of its own."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Discrete, SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param

from bayeszoo.distributions.categories import categorical
from bayeszoo.distributions.latent_classes import draw_cells, log_cells
from bayeszoo.distributions.profiles import by_item, log_sum


class CollapsedTuckerRV(SymbolicRandomVariable):
    name = "collapsed_tucker"
    extended_signature = "[rng],[size],(t),(t,g,k),(k,l),(j),(j),()->[rng],(j)"
    _print_name = ("CollapsedTucker", "\\operatorname{CollapsedTucker}")

    @classmethod
    def rv_op(cls, *parameters: Tensor, size: Any = None, rng: Any = None) -> Any:
        core, classes, profiles, groups, sizes, repeats = parameters
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        state, t = categorical(
            pt.special.softmax(core, axis=-1),
            size=size if isinstance(size, Tensor) else tuple(repeats.shape),
            rng=rng,
            return_next_rng=True,
        )
        weights = pt.special.softmax(classes, axis=-1)[t]
        state, z = categorical(weights, rng=state, return_next_rng=True)
        own = profiles[z[..., pt.repeat(groups, sizes)], pt.arange(profiles.shape[1])]
        state, cells = draw_cells(own, sizes, state)
        inputs = [rng, size, *parameters]
        return cls(inputs=inputs, outputs=[state, cells.astype("int32")])(*inputs)  # as in pm.Data


class CollapsedTucker(Discrete):
    """Rows of levels, counted from 0, with the core class and each group's class summed out.

    ::

        t ~ Categorical(softmax(core_logits))
        z[g] ~ Categorical(softmax(class_logits[t, g]))
        y[j] ~ Categorical(profiles[z[groups[j]], j])

    A cell of -1 is missing.

    Parameters
    ----------
    core_logits
        Shaped (core,).
    class_logits
        Shaped (core, group, class).
    profiles
        Shaped (class, level), as from `Profiles`.
    groups
        Each item's group, counted from 0.
    sizes
        Each item's number of levels.
    repeats
        How many individuals each row stands for; its log density counts so often. A draw is of
        one individual for each row.
    """

    rv_type = CollapsedTuckerRV
    rv_op = CollapsedTuckerRV.rv_op

    @classmethod
    def dist(
        cls,
        core_logits: Any,
        class_logits: Any,
        profiles: Any,
        groups: Any,
        sizes: Any,
        repeats: Any = 1,
        **kwargs: Any,
    ) -> Tensor:
        reals = [pt.as_tensor(x).astype("float64") for x in (core_logits, class_logits, profiles)]
        given = [*reals, pt.as_tensor(groups).astype("int64")]
        if [value.ndim for value in given] != [1, 3, 2, 1]:
            raise ValueError(
                "CollapsedTucker needs logits by core and by (core, group, class), profiles by "
                "(class, level), and a group for each item."
            )
        data = pt.as_tensor(np.asarray(sizes, "int64")), pt.as_tensor(repeats).astype("float64")
        return super().dist([*given, *data], **kwargs)

    def support_point(rv: Tensor, *_: Any) -> Tensor:
        return pt.zeros_like(rv)

    def logp(value: Tensor, *parameters: Tensor) -> Tensor:
        core, classes, profiles, groups, sizes, repeats = parameters
        members = pt.eq(groups, pt.arange(classes.shape[1])[:, None])
        cells = pt.moveaxis(log_cells(value, profiles, sizes), 0, -2)
        by_class = pt.where(members[:, None], cells[..., None, :, :], 0.0).sum(-1)
        weighted = pt.special.log_softmax(classes, axis=-1) + by_class[..., None, :, :]
        by_core = pt.special.log_softmax(core, axis=-1) + log_sum(weighted, -1).sum(-1)
        return check_parameters(
            repeats * log_sum(by_core, -1),
            members.any(0),
            profiles >= 0,
            pt.isclose(by_item(profiles, sizes, 0).sum(-2), 1),
            msg="groups that exist, and profiles that are at least 0 and sum to 1 for each item",
        )
