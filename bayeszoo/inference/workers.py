"""Jobs for an `executor`: a `concurrent.futures.Executor`, a Dask client, or None for here."""

import ctypes
import os
import platform
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import contextmanager
from itertools import islice
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from bayeszoo.errors import InputError

_IN_FLIGHT = 256  # each holds a copy of its data until it is done
_POLL_SECONDS = 0.1
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # as malloc.h numbers them


class _Turn(threading.local):
    """PyTensor's settings are global, so the jobs of one process take turns at graphs."""

    lock = threading.Lock()
    held = False


_TURN = _Turn()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_Turn, "lock", threading.Lock()))


@contextmanager
def _turn(wanted: bool) -> Iterator[None]:
    def take(hold: bool) -> None:
        if hold and not _TURN.held:
            _TURN.lock.acquire()
        elif _TURN.held and not hold:
            _TURN.lock.release()
        _TURN.held = hold

    before = _TURN.held
    take(wanted)
    try:
        yield
    finally:
        take(before)


def meanwhile() -> Any:
    """A context for compiled code, during which the process's other jobs may go on."""
    return _turn(False)


def checked(executor: Any) -> Executor | None:
    """The user's `executor`, with a Dask client turned into one."""
    if executor is None or isinstance(executor, Executor):
        return executor
    if hasattr(executor, "get_executor"):
        return executor.get_executor(pure=False)  # or it would merge equal jobs
    raise InputError(
        "Option 'executor' must be a concurrent.futures.Executor or a Dask client, not a "
        f"{type(executor).__name__}."
    )


@contextmanager
def _keeping_freed_memory() -> Iterator[None]:
    """Dask has glibc give memory back at once, which doubles the time of work in NumPy."""
    eager = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not (eager.isdecimal() and platform.libc_ver()[0] == "glibc"):
        yield
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_TRIM_THRESHOLD, 2**26)  # these two are the most that glibc would choose by itself
    mallopt(_MMAP_THRESHOLD, 2**25)
    try:
        yield
    finally:
        mallopt(_TRIM_THRESHOLD, int(eager))
        mallopt(_MMAP_THRESHOLD, int(os.environ.get("MALLOC_MMAP_THRESHOLD_", 2**17)))


def _work(job: bytes) -> bytes:
    with _turn(True), threadpool_limits(1), _keeping_freed_memory():
        return cloudpickle.dumps(cloudpickle.loads(job)())


def spread[T](
    jobs: Iterable[Callable[[], T]],
    executor: Any,
    then: Callable[[int, T], Any] = lambda place, result: result,
    stop: threading.Event | None = None,
) -> list[Any]:
    """What `then(place, result)` makes of each job's result, in the jobs' order.

    `then` is called here as each job ends, in any order. Jobs may be closures, must bring their own
    seeds, and have one BLAS thread, so that where they run changes nothing. Once `stop` is set,
    those that have not ended are left out.
    """
    pool, numbered, ended = checked(executor), enumerate(jobs), {}
    running: dict[Future[bytes], int] = {}
    with threadpool_limits(1):
        if pool is None:
            return [then(place, job()) for place, job in numbered if not (stop and stop.is_set())]
        try:
            while not (stop and stop.is_set()):
                with _turn(True):
                    more = islice(numbered, _IN_FLIGHT - len(running))
                    packed = [(place, cloudpickle.dumps(job)) for place, job in more]
                with meanwhile():
                    running |= {pool.submit(_work, job): place for place, job in packed}
                    if not running:
                        break
                    done = wait(running, _POLL_SECONDS, FIRST_COMPLETED).done
                # Those that failed come last, so that `then` sees all that did not.
                for future in sorted(done, key=lambda future: future.exception() is not None):
                    place = running.pop(future)
                    with _turn(True):
                        ended[place] = then(place, cloudpickle.loads(future.result()))
        finally:
            for future in running:
                future.cancel()
    return [ended[place] for place in sorted(ended)]
