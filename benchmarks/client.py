"""A client of `mmhoi serve` on loopback, and the command in a process of its own."""

import json
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPMessage
from typing import Any, NamedTuple

BOUNDARY = "a2c5e0f1b7d94638"
FORM_TYPE = f"multipart/form-data; boundary={BOUNDARY}"


class Reply(NamedTuple):
    status: int
    headers: HTTPMessage
    content: bytes

    def json(self) -> Any:
        return json.loads(self.content)


def form_body(fields: Iterable[tuple[str, object]], name: str = "a.png") -> bytes:
    """Return a multipart form. A value that is bytes becomes a file of this name."""
    parts = []
    for key, value in fields:
        file = f'; filename="{name}"' if isinstance(value, bytes) else ""
        head = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="{key}"{file}\r\n\r\n'
        content = value if isinstance(value, bytes) else str(value).encode()
        parts.append(head.encode() + content + b"\r\n")
    return b"".join(parts) + f"--{BOUNDARY}--\r\n".encode()


class Client(NamedTuple):
    """Opens a connection for each request, as `curl` does."""

    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def connect(self) -> HTTPConnection:
        return HTTPConnection("127.0.0.1", self.port, timeout=180)

    def request(
        self,
        method: str,
        path: str,
        body: bytes | Iterable[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        with closing(self.connect()) as connection:
            connection.request(method, path, body, {"Content-Type": FORM_TYPE, **(headers or {})})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def detect(
        self, image: bytes, find: Sequence[str] = (), name: str = "a.png", **fields: object
    ) -> Reply:
        body = form_body(
            [("image", image), *(("find", one) for one in find), *fields.items()], name
        )
        return self.request("POST", "/detect", body)


@contextmanager
def serve_command(
    *arguments: object, program: Sequence[str] = ("-m", "mmhoi")
) -> Iterator[tuple[Client, "subprocess.Popen[str]"]]:
    """Run `mmhoi serve` on a free port for the block."""
    command = [sys.executable, *program, "serve", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            port = re.search(r"127\.0\.0\.1:(\d+)", process.stdout.readline())
            if not port:
                raise RuntimeError("mmhoi serve did not start")
            yield Client(int(port[1])), process
        finally:
            process.terminate()
