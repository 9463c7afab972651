"""Marginals for partitioned data: as a Dask data frame, or as pieces to write in order."""

import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tensorjt.cases import Batch, Encoder
from tensorjt.cases.header import Carry
from tensorjt.cases.table import Table
from tensorjt.cluster.connection import connected, dask_module, warn_clients
from tensorjt.cluster.partitions import (
    Partition,
    about_partition,
    in_partition,
    is_dask_frame,
    partitions,
)
from tensorjt.cluster.shipping import Shipped
from tensorjt.errors import ImpossibleRowsWarning, OptionError
from tensorjt.queries import CompiledNetwork
from tensorjt.results.layout import Layout

Encode = Callable[[Encoder, Any], Batch]


def score(jt: CompiledNetwork, data: Any, *, carry: Carry = ()) -> Any:
    """`jt.marginals(data).to_frame()` as a lazy Dask data frame, with the same partitions.

    `data` is a Dask data frame, a Parquet file or a folder of them. An impossible row has a
    `log_evidence` of -inf, and NaN for its probabilities, and each partition warns of its own.
    """
    if not isinstance(jt, CompiledNetwork):
        raise OptionError(f"score takes tjt.compile(net) and then data, not {jt!r:.60}.")
    frame = data if is_dask_frame(data) else _as_frame(data)
    # An empty frame gives the columns, and shows a mistake in the header at once.
    columns = jt.marginals(frame._meta, carry=carry).to_frame()
    return frame.map_partitions(_scored_frame, Shipped(jt).delayed(), carry, meta=columns)


def _as_frame(data: Any) -> Any:
    dask_frames = dask_module("dask.dataframe")
    parts: Any = partitions(data)
    columns = _to_pandas(parts[0].schema.empty_table())
    with dask_module("dask").config.set({"dataframe.convert-string": False}):
        return dask_frames.from_map(_read_frame, parts, meta=columns, enforce_metadata=False)


def _read_frame(part: Partition) -> Any:
    return _to_pandas(part.compute())


def _to_pandas(table: Any) -> Any:
    import pandas as pd

    # Arrow's types keep an integer column with gaps exact.
    return table.to_pandas(types_mapper=pd.ArrowDtype)


def _scored_frame(
    frame: Any, shipped: Shipped, carry: Carry, partition_info: dict[str, Any] | None = None
) -> Any:
    number = partition_info["number"] if partition_info else 0
    with in_partition(number):
        result = shipped.network().marginals(frame, carry=carry)
    if len(rows := np.flatnonzero(result.log_evidence == -np.inf)):
        warn_clients(about_partition(number, ImpossibleRowsWarning(rows)))
    return result.to_frame()


def scored_pieces(
    jt: CompiledNetwork, data: Any, encode: Encode, address: str
) -> Generator[Layout, None, None]:
    """Each partition's marginals, in order. Workers run only a little ahead of the reader."""
    parts = partitions(data)
    with connected(address) as client:
        task = dask_module("dask").delayed(partial(_scored_piece, encode))
        yield from _in_order(client, partial(task, Shipped(jt).delayed()), parts)


def _in_order(
    client: Any, task: Callable[..., Any], parts: Sequence[Partition]
) -> Iterator[Layout]:
    ahead = 2 * max(1, sum(client.nthreads().values()))
    pending: deque[Any] = deque()
    first_row = 0
    for done in range(len(parts)):
        for number in range(done + len(pending), min(done + ahead, len(parts))):
            pending.append(client.compute(task(parts[number].delayed(), number)))
        piece, impossible = pending.popleft().result()
        if len(impossible):
            warnings.warn(ImpossibleRowsWarning(impossible, first_row), stacklevel=2)
        first_row += len(piece)
        yield replace(piece, table=Table(kind="file", progress=(done + 1) / len(parts)))


def _scored_piece(encode: Encode, shipped: Shipped, table: Any, number: int) -> tuple[Layout, Any]:
    jt = shipped.network()
    with in_partition(number):
        result = jt.marginals(encode(jt.encoder, table))
    # The input stays behind, but for its carried columns.
    return replace(result.layout(), table=Table()), np.flatnonzero(result.log_evidence == -np.inf)
