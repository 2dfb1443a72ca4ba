"""PyTensor's categorical draw, without its Python loop over the rows."""

from typing import Any

import numpy as np
from pytensor.tensor.random.basic import CategoricalRV


class _Categorical(CategoricalRV):
    @classmethod
    def rng_fn(cls, rng: np.random.Generator, p: np.ndarray, size: Any) -> np.ndarray:
        uniform = np.asarray(rng.uniform(size=p.shape[:-1] if size is None else size))
        edges = p.cumsum(-1)[..., :-1]  # so that rounding cannot pass the last category
        if edges.size == edges.shape[-1]:
            return edges.ravel().searchsorted(uniform)
        return (edges < uniform[..., None]).sum(-1)


categorical = _Categorical()
