"""Scoring on a Dask cluster. Dask is imported only when it is needed."""

from tensorjt.cluster.scoring import score

__all__ = ["score"]
