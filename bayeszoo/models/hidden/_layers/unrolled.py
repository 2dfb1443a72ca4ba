"""Two slices of a stack, as a Bayesian network."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.models.hidden._layers.draws import Stacks
from bayeszoo.models.networks import Network


def two_slices(stack: Stacks, levels: Mapping[Any, list[Any]]) -> Network:
    """From one draw. Nodes are named as in `layer1_0` and `cough_1`, with the slice last."""

    def table(chances: np.ndarray, parents: list[str], states: Any = None) -> pd.DataFrame:
        index = pd.MultiIndex.from_product(map(range, chances.shape[:-1]), names=parents)
        return pd.DataFrame(chances.reshape(len(index), -1), index, states)

    tables: dict[str, Any] = {}
    for layer, (start, moves) in enumerate(zip(stack.starts, stack.moves, strict=True), 1):
        parents = [f"layer{layer + 1}_1", f"layer{layer}_0"][3 - moves.ndim :]
        tables[f"layer{layer}_0"], tables[f"layer{layer}_1"] = (
            pd.Series(start),
            table(moves, parents),
        )
    for at in (0, 1):
        for (name, states), chances in zip(levels.items(), stack.items(), strict=True):
            tables[f"{name}_{at}"] = table(chances, [f"layer1_{at}"], states)
    return Network(tables)
