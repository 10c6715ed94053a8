"""Listening on a port, until a signal stops it."""

import socket
from copy import deepcopy

import uvicorn
from starlette.types import ASGIApp

from mmhoi.errors import InputError
from mmhoi.signals import handled_signals, handling

STOP_SECONDS = 300  # For the requests under way.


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
    """Return a server that speaks only HTTP, and logs a line for each request, on stderr."""
    log = deepcopy(uvicorn.config.LOGGING_CONFIG)
    log["handlers"]["access"]["stream"] = "ext://sys.stderr"
    log["loggers"]["uvicorn.error"]["level"] = "WARNING"
    config = uvicorn.Config(
        app, ws="none", lifespan="off", log_config=log, timeout_graceful_shutdown=STOP_SECONDS
    )
    return uvicorn.Server(config)


def serve(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until a stop signal, and then finish the requests under way."""
    server = make_server(app)
    with handling(handled_signals(), lambda *_: setattr(server, "should_exit", True)):
        server.run([listener])
