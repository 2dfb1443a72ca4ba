"""nutpie's NUTS over PyMC's compiled gradient, which unlike nutpie's own is cached on disk."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.pytensorf import join_nonshared_inputs, rewrite_pregrad

from bayeszoo.inference.chains import Trace, Watch
from bayeszoo.inference.graph import Point

_FARTHEST = 1000  # a start's log density, over that of the model's own initial point
_HALVINGS = 20
_LOW_RANK: dict[str, Any] = {"adaptation": "low_rank", "mass_matrix_eigval_cutoff": 1.5}


def reproducibly() -> Any:
    """A context for compiling. With fast maths, cold and cached code round differently."""
    return pytensor.config.change_flags(numba__fastmath=False)


def compiled_gradient(model: pm.Model, point: Point) -> Any:
    """A function from all the unconstrained values, end to end, to the log density and gradient."""
    (logp,), flat = join_nonshared_inputs(point, [model.logp()], model.value_vars)
    with reproducibly(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Loop fusion failed")  # which costs only speed
        gradient = pytensor.grad(logp := rewrite_pregrad(logp), flat)
        function = pm.compile([flat], [logp, gradient], trust_input=True)
        # Numba compiles at the first call.
        function(np.concatenate([np.ravel(point[v.name]) for v in model.value_vars], dtype=float))
    return function


class Nuts:
    """A compiled model whose variables are all continuous.

    If they are `correlated`, the mass matrix learns their main directions as well as scales.
    """

    def __init__(self, model: pm.Model, point: Point, correlated: bool = False) -> None:
        self._metric = _LOW_RANK if correlated else {}
        self._shapes = {value.name: point[value.name].shape for value in model.value_vars}
        self._function = compiled_gradient(model, point)
        self._size = len(self._flat(point))
        self._home = self._flat(point)
        self._least = _FARTHEST * min(self._logp(self._home)[0], -100)

    def _flat(self, point: Point) -> np.ndarray:
        return np.concatenate([np.ravel(point[name]) for name in self._shapes], dtype=float)

    def _logp(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        logp, gradient = self._function(position)
        return float(logp), np.ascontiguousarray(gradient)

    def _within_reach(self, position: np.ndarray) -> np.ndarray:
        """A start drawn in from a wall so high that rounding would stall the step size."""
        for _ in range(_HALVINGS):
            if not self._logp(position)[0] < self._least:
                break
            position = (position + self._home) / 2
        return position

    def run(
        self,
        start: Callable[[int], Point],
        tune: int,
        draws: int,
        thin: int,
        chains: int,
        seed: int,
        target_accept: float,
        watch: Watch,
    ) -> list[Trace]:
        """The chains, each as far as it got."""
        import nutpie
        from nutpie.compiled_pyfunc import from_pyfunc

        compiled = from_pyfunc(
            self._size,
            lambda: self._logp,
            lambda *_: lambda position: {"position": position.copy()},
            [np.dtype(float)],
            [(self._size,)],
            ["position"],
            make_initial_point_fn=lambda seed: self._within_reach(self._flat(start(seed % 2**32))),
        )
        # One thread: every gradient is a Python call into one function.
        running = nutpie.sample(
            compiled,
            draws=draws * thin,
            tune=max(tune * thin, 1),
            chains=chains,
            cores=1,
            seed=seed,
            target_accept=target_accept,
            save_warmup=False,
            progress_bar=False,
            blocking=False,
            progress_callback=_reporter(watch, thin),
            **self._metric,
        )
        tree = None
        while tree is None:
            try:
                tree = running.abort() if watch.stop.is_set() else running.wait(timeout=0.1)
            except TimeoutError:
                continue
        positions = tree["posterior"]["position"].values if "position" in tree["posterior"] else []
        return [
            self._trace(chain, tree["sample_stats"].isel(chain=i), thin)
            for i, chain in enumerate(positions)
        ]

    def _trace(self, positions: np.ndarray, stats: Any, thin: int) -> Trace:
        # An interrupted chain comes padded with NaN.
        length = np.isfinite(positions).all(axis=1).sum() // thin
        kept = slice(thin - 1, length * thin, thin)
        ends = np.cumsum([int(np.prod(shape)) for shape in self._shapes.values()])
        parts = np.split(positions[kept], ends[:-1], axis=1)
        values = {
            n: p.reshape(length, *s) for (n, s), p in zip(self._shapes.items(), parts, strict=True)
        }
        diverging = stats["diverging"].values[: length * thin].reshape(length, thin).any(axis=1)
        others = {name: stats[name].values[kept] for name in ("energy", "step_size", "n_steps")}
        return Trace(values, others | {"diverging": diverging})


def _reporter(watch: Watch, thin: int) -> Callable[[Any], None]:
    shown = 0

    def report(chains: Any) -> None:
        nonlocal shown
        done = sum(chain.finished_draws for chain in chains) // thin
        watch.advance(done - shown)
        shown = done

    return report
