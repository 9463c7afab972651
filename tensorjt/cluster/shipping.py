"""Sending a compiled network to the workers, so that each makes its plans once."""

import pickle
from functools import lru_cache
from threading import Lock
from typing import Any

from tensorjt.cluster.connection import dask_module
from tensorjt.queries import CompiledNetwork

_KEPT_NETWORKS = 4
_lock = Lock()


class Shipped:
    """A network as bytes. In any one process, equal bytes open as one object, with its plans."""

    def __init__(self, jt: CompiledNetwork) -> None:
        self._pickled = pickle.dumps(jt)

    def network(self) -> CompiledNetwork:
        """This process's copy."""
        with _lock:  # Or a worker's threads would each open a copy of their own.
            return _opened(self._pickled)

    def delayed(self) -> Any:
        """One node of a task graph. Unlike scattered data, it outlives the worker that holds it."""
        return dask_module("dask").delayed(self, traverse=False)


@lru_cache(_KEPT_NETWORKS)
def _opened(pickled: bytes) -> CompiledNetwork:
    jt: CompiledNetwork = pickle.loads(pickled)
    jt.core.lean.planner  # noqa: B018  A cached property is not safe from two threads at once.
    return jt
