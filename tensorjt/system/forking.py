"""What a forked child must not inherit.

It has only the thread that forked. A lock that another one held stays locked for ever, and JAX,
once started, waits for ever on threads that are gone.
"""

import os
import sys
from collections.abc import Callable
from functools import cached_property
from threading import RLock
from weakref import WeakSet

from tensorjt.errors import TensorJTError

_is_jax_lost = False


def in_each_child(repair: Callable[[], None]) -> None:
    """Call `repair` after every fork, on systems that have it."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=repair)


def can_use_jax() -> bool:
    """False in a process that was forked from one in which JAX had started."""
    return not _is_jax_lost


def require_jax(feature: str) -> None:
    """Refuse what only JAX can do, where JAX would hang."""
    if _is_jax_lost:
        raise TensorJTError(
            f"{feature} needs JAX, which cannot run in a process forked from one that has used it. "
            'Start the process with multiprocessing.get_context("spawn") or "forkserver".'
        )


class Lock:
    """A reentrant lock that a forked child finds free."""

    def __init__(self) -> None:
        self._lock = RLock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def renew(self) -> bool:
        """Free the lock if a thread that is gone has it, and say whether one did."""
        if self._lock.acquire(blocking=False):
            self._lock.release()
            return False
        self._lock = RLock()
        return True


_locks: WeakSet[Lock] = WeakSet()


def _repair() -> None:
    global _is_jax_lost
    # A thread that held a lock may have been half-way through starting JAX.
    interrupted = sum(lock.renew() for lock in _locks)
    if "jax" in sys.modules:
        # No public call tells this without starting JAX. If the name changes, assume the worst.
        has_started = getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", True)
        _is_jax_lost |= bool(has_started or interrupted)
    if sys.version_info < (3, 12):
        _renew_cached_properties()


def _renew_cached_properties() -> None:
    """In Python 3.11 each one has a lock, which all the instances of its class share."""
    modules = [module for name, module in sys.modules.items() if name.startswith("tensorjt.")]
    classes = {each for m in modules for each in vars(m).values() if isinstance(each, type)}
    for member in (member for each in classes for member in vars(each).values()):
        if isinstance(member, cached_property):
            vars(member)["lock"] = RLock()


in_each_child(_repair)
