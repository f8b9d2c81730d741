"""The listening socket of the reward server and of the annotation page."""

import os
import socket

from misstep.core import UsageError, setting

LOOPBACK = "127.0.0.1"


def listen(port: int, host: str = LOOPBACK) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        number = error.errno or 0
        cause = os.strerror(number).lower() if number > 0 else "no such host"
        raise UsageError(
            f"cannot listen on port {port}{f' of {host}' * (host != LOOPBACK)}: {cause}; "
            f"name another with {setting('port')}, or let the system choose with "
            f"{setting('port', 0)}"
        ) from None
    # asyncio does not set this on a socket that it is given, and each reply would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
