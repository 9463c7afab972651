"""Learning tables from cases, by EM or by gradients."""

from tensorjt.learning.fitting import fit
from tensorjt.learning.history import Fit
from tensorjt.learning.structure import Structure

__all__ = ["Fit", "Structure", "fit"]
