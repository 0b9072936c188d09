"""The listening socket and the Waitress HTTP server of `serve`."""

import logging
import socket
from typing import Any

import waitress
from flask import Flask

from spiral_keras.errors import UserError

THREAD_COUNT = 48  # A request blocks its thread until its batch completes.
MAX_CONNECTIONS = 500  # Each browser keeps up to six open.
MAX_CONTENT_LENGTH = 1_000_000  # Bytes. A larger request is rejected before its body is read.


def bind_socket(host: str, port: int) -> socket.socket:
    """Create a listening TCP socket.

    Args:
        host: An IPv4 address, an IPv6 address or a host name.
        port: The port, or 0 for any free port.

    Raises:
        UserError: If the address cannot be bound.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:  # TypeError: the host name cannot be encoded.
        message = str(getattr(error, "strerror", error))
        reason = message.partition(" (while")[0]  # The remainder repeats the address.
        raise UserError(
            f"cannot listen on {host}, port {port}: {reason}; choose another --port or --host"
        ) from None


def get_url(server_socket: socket.socket) -> str:
    """Return the URL of the page that is served on `server_socket`."""
    host, port = server_socket.getsockname()[:2]
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname()
    elif ":" in host:
        host = f"[{host}]"
    return f"http://{host}:{port}/"


def create_server(app: Flask, server_socket: socket.socket) -> Any:
    """Create a Waitress server for `app`. Its `run()` method serves until it is interrupted."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # Queued requests are expected.
    return waitress.create_server(
        app,
        sockets=[server_socket],
        threads=THREAD_COUNT,
        max_request_body_size=MAX_CONTENT_LENGTH,
        connection_limit=MAX_CONNECTIONS,
        asyncore_use_poll=True,
    )
