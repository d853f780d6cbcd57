"""The exceptions that stand for the library's error codes."""


class Error(Exception):
    """A call failed. Raised as such when the driver or the operating system is at fault."""

    driver_error: int = 0
    """The `CUresult` behind the failure, or 0 if the driver had no part in it."""


class InvalidArgumentError(Error, ValueError):
    """A size, alignment, device, array or file is wrong."""


class InvalidStateError(Error, RuntimeError):
    """The call is not possible now, or a plan is invalid."""


class NotFoundError(Error, RuntimeError):
    """There is no such driver or device, or no plan that fits was found in time."""


class NotSupportedError(Error, RuntimeError):
    """This device or allocator cannot do that."""


class OutOfMemoryError(Error, MemoryError):
    """Out of memory, or a problem is proved not to fit. Smaller requests may still succeed."""


_BY_CODE: dict[str, type[Error]] = {
    "InvalidArgument": InvalidArgumentError,
    "InvalidState": InvalidStateError,
    "MemoryAllocationFailed": OutOfMemoryError,
    "NotFound": NotFoundError,
    "NotSupported": NotSupportedError,
}

# Tracebacks then show the names that a handler would use.
for _class in (Error, *_BY_CODE.values()):
    _class.__module__ = "millpond"


def from_library(code: str, message: str, driver_error: int) -> Error:
    """Called by the extension, with the name of a `millpond::Error`."""
    error = _BY_CODE.get(code, Error)(message)
    error.driver_error = driver_error
    return error
