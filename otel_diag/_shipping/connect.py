"""Chooses the transport for a destination. Each is imported only when it is needed, since gRPC is slow to load."""

from __future__ import annotations

from .._base.lending import IS_LENT
from .._settings.destination import Destination
from .transport import Transport


def transport_for(destination: Destination) -> Transport:
    if IS_LENT:
        raise ImportError("this Python has only borrowed otel_diag from `otel-diag run`, which does the sending")
    if destination.protocol == "console":
        from .to_console import ConsoleTransport

        return ConsoleTransport()
    if destination.protocol == "grpc":
        from .over_grpc import GrpcTransport

        return GrpcTransport(destination)
    from .over_http import HttpTransport

    return HttpTransport(destination)
