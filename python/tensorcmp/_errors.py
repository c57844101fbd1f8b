"""The exceptions and the warning of our own."""

from tensorcmp._report import Report


class MismatchError(AssertionError):
    """Tensors that should agree do not. ``report`` has the details."""

    __module__ = "tensorcmp"

    def __init__(self, message: str, report: Report) -> None:
        super().__init__(message)
        self.report = report

    def __reduce__(self) -> tuple[type, tuple[str, Report]]:
        return type(self), (str(self), self.report)


class WeakPassWarning(UserWarning):
    """Tensors agree, but that proves little: zeros would have passed too, say."""

    __module__ = "tensorcmp"


class FileError(OSError, ValueError):
    """A path that cannot be read or written: a fault of the system, or of the argument."""
