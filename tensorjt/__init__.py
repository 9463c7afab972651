"""Exact inference in discrete Bayesian and Markov networks, compiled to batched einsums."""

from tensorjt.cases import Codes, Jeffrey, Likelihood
from tensorjt.errors import (
    EvidenceError,
    FormatError,
    ImpossibleEvidenceError,
    ImpossibleRowsWarning,
    MissingDependencyError,
    ModelError,
    OptionError,
    TensorJTError,
    TensorJTWarning,
    TooLargeError,
)
from tensorjt.formats import example, from_pgmpy, from_pyagrum, load, save, to_pgmpy, to_pyagrum
from tensorjt.model import CPT, BayesianNetwork, Factor, MarkovNetwork, NoisyMax, NoisyOr
from tensorjt.queries import Calibration, CompiledNetwork, compile
from tensorjt.results import Explanation, Joint, Marginals, Samples

__all__ = [
    "CPT",
    "BayesianNetwork",
    "Calibration",
    "Codes",
    "CompiledNetwork",
    "EvidenceError",
    "Explanation",
    "Factor",
    "FormatError",
    "ImpossibleEvidenceError",
    "ImpossibleRowsWarning",
    "Jeffrey",
    "Joint",
    "Likelihood",
    "Marginals",
    "MarkovNetwork",
    "MissingDependencyError",
    "ModelError",
    "NoisyMax",
    "NoisyOr",
    "OptionError",
    "Samples",
    "TensorJTError",
    "TensorJTWarning",
    "TooLargeError",
    "compile",
    "example",
    "from_pgmpy",
    "from_pyagrum",
    "load",
    "save",
    "to_pgmpy",
    "to_pyagrum",
]
