"""What this computer has: cores and memory."""

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

Item = TypeVar("Item")

_CONTAINER_LIMITS = [
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
]
_blas_owner = Lock()


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def free_memory() -> int:
    """The bytes that can be allocated without swapping, and that a container allows."""
    import psutil

    free = int(psutil.virtual_memory().available)
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # There is none, or it says "max".
            limit = int(path.read_text())
            if limit < psutil.virtual_memory().total:
                free = min(free, max(limit - psutil.Process().memory_info().rss, limit // 8))
    return free


@contextmanager
def collector_paused() -> Iterator[None]:
    """Planning makes many small objects and no garbage, and the collector would double its time."""
    was_enabled = gc.isenabled()
    if was_enabled:  # Otherwise another thread's pause may end before this line.
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def _single_threaded_blas() -> Iterator[None]:
    """BLAS's own threads would compete with ours. The limit is global, so one caller sets it."""
    if not _blas_owner.acquire(blocking=False):
        yield
        return
    try:
        with _thread_pools().limit(limits=1, user_api="blas"):
            yield
    finally:
        _blas_owner.release()


def for_each(function: Callable[[Item], None], items: Sequence[Item], workers: int) -> None:
    """Call `function` on every item from several threads. An error or Ctrl-C stops them all."""
    if min(workers, len(items)) <= 1:
        for item in items:
            function(item)
        return
    from concurrent.futures import ThreadPoolExecutor

    remaining, stopped = iter(items), False

    def work() -> None:
        nonlocal stopped
        try:
            for item in remaining:
                if stopped:
                    return
                function(item)
        except BaseException:
            stopped = True
            raise

    with _single_threaded_blas(), ThreadPoolExecutor(workers - 1) as pool:
        others = [pool.submit(work) for _ in range(workers - 1)]
        work()
        for other in others:
            other.result()
