"""The loop that drives step methods: in blocks, with progress, and stopping cleanly on Ctrl-C."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from bayeszoo.inference.graph import Point
from bayeszoo.inference.large import LargeVariables
from bayeszoo.inference.steps.base import KernelStep

_BLOCK_SECONDS = 0.1
_KEPT_STATS = ("energy", "step_size", "tree_size", "log_likelihood")


class Trace(NamedTuple):
    """One chain's unconstrained draws and its sampler's statistics, draws first."""

    values: Point
    stats: Point
    large: Mapping[str, np.ndarray] = {}  # see `LargeVariables`; "draw" says whose they are

    @property
    def draws(self) -> int:
        """How many there are."""
        return len(next(iter(self.values.values()), ()))

    def take(self, draws: np.ndarray) -> "Trace":
        """The draws at these rising positions."""
        kept = np.isin(self.large.get("draw", []), draws)
        large = {name: value[kept] for name, value in self.large.items()}
        if large:
            large["draw"] = np.searchsorted(draws, large["draw"])
        values, stats = ({n: v[draws] for n, v in p.items()} for p in (self.values, self.stats))
        return Trace(values, stats, large)


class Watch(NamedTuple):
    """What a running chain shares with the user."""

    stop: threading.Event
    advance: Callable[[int], None]


@contextmanager
def watching(total: int, progressbar: bool, patient: bool = True) -> Iterator[Watch]:
    """Show progress. If `patient`, the first Ctrl-C is a request that chains see between blocks."""
    stop = threading.Event()
    previous = signal.getsignal(signal.SIGINT)
    in_main = threading.current_thread() is threading.main_thread()
    can_catch = patient and in_main and callable(previous)

    def request_stop(*_: Any) -> None:
        stop.set()
        signal.signal(signal.SIGINT, previous)

    console = Console(stderr=True)
    shown = progressbar and (console.is_terminal or console.is_jupyter)
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not shown) as bar:
        task = bar.add_task("Sampling", total=total)
        if can_catch:
            signal.signal(signal.SIGINT, request_stop)
        try:
            yield Watch(stop, lambda draws: bar.advance(task, draws))
        finally:
            if can_catch:
                signal.signal(signal.SIGINT, previous)


def _step_by_step(step: Any, point: Point, draws: int, thin: int) -> Trace:
    points, stats = [], []
    for _ in range(draws):
        diverged = False
        for _ in range(thin):
            point, reports = step.step(point)
            diverged |= any(report.get("diverging", False) for report in reports)
        merged = {name: value for report in reports for name, value in report.items()}
        kept = {name: merged[name] for name in _KEPT_STATS if name in merged}
        points.append(point)
        stats.append(kept | {"diverging": diverged})
    return Trace(
        *(
            {key: np.array([row[key] for row in rows]) for key in rows[0]}
            for rows in (points, stats)
        )
    )


def join(blocks: list[Trace]) -> Trace:
    """Blocks of draws, end to end."""
    blocks = [block for block in blocks if block.draws] or [Trace({}, {})]
    values, stats, large = (
        {name: np.concatenate([block[name] for block in part]) for name in part[0]}
        for part in zip(*blocks, strict=True)
    )
    if large:
        starts = np.cumsum([0, *(block.draws for block in blocks[:-1])])
        large["draw"] += np.repeat(starts, [len(block.large["draw"]) for block in blocks])
    return Trace(values, stats, large)


def run_chain(
    step: Any, point: Point, tune: int, draws: int, thin: int, watch: Watch, large: LargeVariables
) -> tuple[Trace, Point]:
    """Tune and draw, after the step's `setup_chain`; return the draws and the last point.

    No draw depends on the blocks' sizes.
    """
    step.tune = tune > 0
    if hasattr(step, "reset_tuning"):
        step.reset_tuning()
    blocks, size = [], 1
    for tuning, left in ((True, tune), (False, draws)):
        if not tuning:
            step.stop_tuning()
        while left and not watch.stop.is_set():
            size, began = min(size, left), time.perf_counter()
            if isinstance(step, KernelStep):
                block = Trace(step.run(point, size, thin), step.report)
            else:
                block = _step_by_step(step, point, size, thin)
            for name, values in block.values.items():
                if not np.isfinite(values).all():
                    raise FloatingPointError(
                        f"The sampler drew a non-finite value of {name}; a prior may be too vague."
                    )
            point = point | {name: values[-1, ...] for name, values in block.values.items()}
            if not tuning:
                small, kept = large.split(block.values, draws - left)
                blocks.append(Trace(small, block.stats, kept))
            watch.advance(size)
            left -= size
            pace = _BLOCK_SECONDS / max(time.perf_counter() - began, 1e-6)
            size = max(1, int(size * min(pace, 16)))
    return join(blocks), point
