"""Exact inference in discrete Bayesian and Markov networks, compiled to batched einsums."""

from tensorjt.errors import (
    EvidenceError,
    FormatError,
    ImpossibleEvidenceError,
    MissingDependencyError,
    ModelError,
    OptionError,
    TensorJTError,
    TensorJTWarning,
    TooLargeError,
)
from tensorjt.formats import example, load, save
from tensorjt.model import CPT, BayesianNetwork, Factor, MarkovNetwork, NoisyMax, NoisyOr

__all__ = [
    "CPT",
    "BayesianNetwork",
    "EvidenceError",
    "Factor",
    "FormatError",
    "ImpossibleEvidenceError",
    "MarkovNetwork",
    "MissingDependencyError",
    "ModelError",
    "NoisyMax",
    "NoisyOr",
    "OptionError",
    "TensorJTError",
    "TensorJTWarning",
    "TooLargeError",
    "example",
    "load",
    "save",
]
