"""Everything a user can get wrong raises one of these."""


class TensorJTError(Exception):
    """The base of every error that a user can cause."""


class ModelError(TensorJTError, ValueError):
    """A table or a network is not valid."""


class FormatError(TensorJTError, ValueError):
    """A file cannot be read or written."""


class EvidenceError(TensorJTError, ValueError):
    """Evidence or a query names something that the model does not have."""


class ImpossibleEvidenceError(EvidenceError):
    """The evidence has probability zero."""


class OptionError(TensorJTError, ValueError):
    """An argument has a value that makes no sense."""


class TooLargeError(TensorJTError):
    """The work asked for fits neither the memory nor any reasonable time."""


class MissingDependencyError(TensorJTError, ImportError):
    """A feature needs a package or a program that is not installed."""


class TensorJTWarning(UserWarning):
    """The result stands, but something about it deserves a look."""
