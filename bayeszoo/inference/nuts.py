"""nutpie's NUTS over PyMC's compiled gradient, which unlike nutpie's own is cached on disk."""

import timeit
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pymc as pm

from bayeszoo.inference.chains import Trace, Watch
from bayeszoo.inference.engines import Ended, Engine, Leg
from bayeszoo.inference.gradient import compiled_gradient, joined, parted
from bayeszoo.inference.graph import Point
from bayeszoo.inference.large import LargeVariables
from bayeszoo.inference.starts import jittered

_FARTHEST = 1000  # a start's log density, over that of the model's own initial point
_HALVINGS = 20
_WORTH_A_THREAD = 50e-6  # seconds a gradient; quicker ones spend more on handing over the GIL
_LOW_RANK: dict[str, Any] = {"adaptation": "low_rank", "mass_matrix_eigval_cutoff": 1.5}


class Nuts(Engine):
    """For a model whose variables are all continuous.

    If they are `correlated`, the mass matrix learns their main directions as well as scales.
    Only a `checked` graph, one of ours, is known to be safe in threads.
    """

    def __init__(
        self,
        model: pm.Model,
        point: Point,
        correlated: bool = False,
        least_acceptance: float = 0.0,
        checked: bool = False,
    ) -> None:
        self._metric = _LOW_RANK if correlated else {}
        # Correlated models have short trajectories, and so steps to spare.
        self._acceptance = max(0.9 if correlated else 0.8, least_acceptance)
        self._point = {value.name: point[value.name] for value in model.value_vars}
        self._function = compiled_gradient(model, point)
        self._model, self._home = model, joined(model, point)
        self._least = _FARTHEST * min(self._logp(self._home)[0], -100)
        seconds = min(timeit.repeat(lambda: self._logp(self._home), number=1, repeat=3))
        self.threaded = checked and seconds > _WORTH_A_THREAD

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

    def advance(self, leg: Leg, large: LargeVariables, watch: Watch) -> Ended:
        """See `Engine.advance`."""
        tree = None if watch.stop.is_set() else self._sample(leg, watch)
        if tree is None or "position" not in tree["posterior"]:
            return Ended(Trace({}, {}), leg.start, "nuts")
        stats = tree["sample_stats"].isel(chain=0)
        values, stats, _ = trace = self._trace(tree["posterior"]["position"].values[0], stats, leg)
        if not trace.draws:
            return Ended(Trace({}, {}), leg.start, "nuts")
        small, kept = large.split(values, 0)
        last = {name: value[-1, ...].copy() for name, value in values.items()}
        return Ended(Trace(small, stats, kept), last, "nuts")

    def _sample(self, leg: Leg, watch: Watch) -> Any:
        import nutpie
        from nutpie.compiled_pyfunc import from_pyfunc

        starts = [leg.start]

        def start(seed: int) -> np.ndarray:
            """nutpie asks again if it dislikes one."""
            rng = np.random.default_rng(seed % 2**32)
            point = starts.pop() if starts else jittered(self._point, rng, False)
            return self._within_reach(joined(self._model, point))

        compiled = from_pyfunc(
            self._home.size,
            lambda: self._logp,
            lambda *_: lambda position: {"position": position.copy()},
            [np.dtype(float)],
            [self._home.shape],
            ["position"],
            make_initial_point_fn=start,
        )
        running = nutpie.sample(
            compiled,
            draws=leg.draws * leg.thin,
            tune=max(leg.tune * leg.thin, 1),
            chains=1,
            cores=1,
            seed=int(leg.rng.integers(2**30)),
            # A second try, which is thinned, takes more care.
            target_accept=max(self._acceptance, 0.95 * (leg.thin > 1)),
            save_warmup=False,
            progress_bar=False,
            blocking=False,
            progress_callback=_reporter(watch, leg.thin),
            **self._metric,
        )
        while not watch.stop.is_set():
            with suppress(TimeoutError):
                return running.wait(timeout=0.1)
        return running.abort()

    def _trace(self, positions: np.ndarray, stats: Any, leg: Leg) -> Trace:
        # An interrupted chain comes padded with NaN.
        thin = leg.thin
        length = np.isfinite(positions).all(axis=1).sum() // thin
        kept = slice(thin - 1, length * thin, thin)
        values = parted(self._model, self._point, positions[kept])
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
