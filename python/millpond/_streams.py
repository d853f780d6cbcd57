"""Other libraries' streams as CUDA handles."""

from typing import Any, Protocol

from millpond._errors import InvalidArgumentError

LEGACY = 1
PER_THREAD = 2


class _HasStreamProtocol(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...


class _HasCudaStream(Protocol):
    @property
    def cuda_stream(self) -> int: ...


class _HasPtr(Protocol):
    @property
    def ptr(self) -> int: ...


Stream = int | _HasStreamProtocol | _HasCudaStream | _HasPtr


def handle_of(stream: Stream | None) -> int:
    """Never 0: that and None are the legacy default stream."""
    if stream is None:
        return LEGACY
    handle: Any = stream
    if protocol := getattr(stream, "__cuda_stream__", None):
        # Early producers made it an attribute.
        version, handle = protocol() if callable(protocol) else protocol
        if version != 0:
            raise InvalidArgumentError(f"version {version} of __cuda_stream__ is not supported")
    elif hasattr(stream, "cuda_stream"):
        handle = stream.cuda_stream
    elif hasattr(stream, "ptr"):
        handle = stream.ptr
    if not isinstance(handle, int) or isinstance(handle, bool):
        raise TypeError(
            "a stream must be an int or have __cuda_stream__, cuda_stream or ptr, "
            f"unlike {type(stream).__name__}"
        )
    # The driver would crash on a number from the first page, which cannot be a handle.
    if not (0 <= handle <= PER_THREAD or 4096 <= handle < 2**64):
        raise InvalidArgumentError(f"{handle} is no handle of a CUDA stream")
    return handle or LEGACY
