"""From the evidence that users give to integers. Table libraries are imported only when needed."""

from tensorjt.cases.batch import Batch, CaseSource
from tensorjt.cases.encoder import Encoder
from tensorjt.cases.evidence import Codes, Evidence, Jeffrey, Likelihood

__all__ = [
    "Batch",
    "CaseSource",
    "Codes",
    "Encoder",
    "Evidence",
    "Jeffrey",
    "Likelihood",
]
