"""What this computer has: cores and memory."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def free_memory() -> int:
    """The bytes that can be allocated without swapping."""
    import psutil

    return int(psutil.virtual_memory().available)


def for_each(function: Callable[[Item], None], items: Sequence[Item], workers: int) -> None:
    """Call `function` on every item from several threads. An error or Ctrl-C stops them all."""
    if min(workers, len(items)) <= 1:
        for item in items:
            function(item)
        return
    from concurrent.futures import ThreadPoolExecutor

    remaining, stopped = iter(items), False

    def work() -> None:
        for item in remaining:
            if stopped:
                return
            function(item)

    with ThreadPoolExecutor(workers - 1) as pool:
        others = [pool.submit(work) for _ in range(workers - 1)]
        try:
            work()
            for other in others:
                other.result()
        finally:
            stopped = True
