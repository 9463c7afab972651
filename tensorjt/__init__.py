"""Exact inference in discrete Bayesian and Markov networks, compiled to batched einsums."""

from tensorjt import cluster, draw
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
from tensorjt.learning import Fit, Structure, fit
from tensorjt.model import CPT, BayesianNetwork, Factor, MarkovNetwork, NoisyMax, NoisyOr
from tensorjt.queries import Calibration, CompiledNetwork, compile
from tensorjt.results import (
    Contributions,
    Entropies,
    Explanation,
    Joint,
    Marginals,
    MutualInformation,
    Samples,
    Sensitivities,
)

__all__ = [
    "CPT",
    "BayesianNetwork",
    "Calibration",
    "Codes",
    "CompiledNetwork",
    "Contributions",
    "Entropies",
    "EvidenceError",
    "Explanation",
    "Factor",
    "Fit",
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
    "MutualInformation",
    "NoisyMax",
    "NoisyOr",
    "OptionError",
    "Samples",
    "Sensitivities",
    "Structure",
    "TensorJTError",
    "TensorJTWarning",
    "TooLargeError",
    "cluster",
    "compile",
    "draw",
    "example",
    "fit",
    "from_pgmpy",
    "from_pyagrum",
    "load",
    "save",
    "to_pgmpy",
    "to_pyagrum",
]
