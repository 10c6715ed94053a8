"""Listening on a port, until a signal stops it."""

import logging
import socket

import uvicorn
from starlette.types import ASGIApp
from uvicorn.logging import AccessFormatter

from mmhoi.errors import InputError
from mmhoi.signals import handled_signals, handling

STOP_SECONDS = 300  # For the requests under way.
REQUEST_LINE = '%(levelprefix)s %(client_addr)s - "%(request_line)s" %(status_code)s'


def listen(host: str, port: int) -> socket.socket:
    """Take a port; 0 is any free one. Clients wait on it until the server runs."""
    if not 0 <= port < 2**16:
        raise InputError(f"a port lies from 0 to {2**16 - 1}, not at {port}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise InputError(f"cannot listen on {host}, port {port}: {cause}") from None
    # Without this, an answer's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    """Return the address at which a browser on this machine finds it."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def make_server(app: ASGIApp) -> uvicorn.Server:
    """Return a server that speaks only HTTP."""
    # Applying a logging config would close every log file of this process.
    config = uvicorn.Config(
        app, ws="none", lifespan="off", log_config=None, timeout_graceful_shutdown=STOP_SECONDS
    )
    return uvicorn.Server(config)


def serve(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until a stop signal, and then finish the requests under way."""
    _log_requests()
    server = make_server(app)
    with handling(handled_signals(), lambda *_: setattr(server, "should_exit", True)):
        server.run([listener])


def _log_requests() -> None:
    """Write a line for each request to stderr, where Python also writes the server's errors."""
    handler = logging.StreamHandler()
    handler.setFormatter(AccessFormatter(REQUEST_LINE))
    logger = logging.getLogger("uvicorn.access")
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)
    logger.propagate = False
