"""Errors that a user can cause and mend. Each message is one line that names the cause."""


class RegisterError(Exception):
    """The base of every error that is not a bug."""


class ShapeError(RegisterError, ValueError):
    """Points, cells or weights that cannot be used as asked."""


class OptionError(RegisterError, ValueError):
    """An option with a value that makes no sense."""


class FileError(RegisterError, OSError):
    """A file that cannot be read or written."""


class ConvergenceWarning(UserWarning):
    """An iteration stopped before it reached its tolerance."""
