"""What every request passes before the service reads it: who sent it, its size, and the load."""

import asyncio
import re
import secrets
import time
from contextlib import suppress

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mmhoi.serve.settings import TOKEN_VARIABLE, Access, Limits

# These say nothing of the model or the index, and cost nothing.
PUBLIC_PATHS = ("/", "/docs", "/openapi.json", "/health")
RETRY_SECONDS = 1
LINGER_SECONDS = 5
HEADERS = {
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_MEDIA_PATH = re.compile(r"/hits/\d+/(image|video)")
_HOST_AND_PORT = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d+)?")


class Guard:
    """ASGI middleware that refuses a request from its headers, and holds its body to the limits."""

    def __init__(self, app: ASGIApp, access: Access, limits: Limits) -> None:
        self.app = app
        self.access = access
        self.limits = limits
        self.waiting: set[int] = set()
        self.media_key = secrets.token_urlsafe()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        body = _Body(receive, self.limits)

        async def respond(message: Message) -> None:
            self.waiting.discard(id(request))
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS | self._cookie(request, message))
            elif not message.get("more_body") and body.is_unread(request):
                # Closing a connection in mid-upload would reset it, and lose our answer.
                await send({**message, "more_body": True})
                await body.discard()
                message = {"type": "http.response.body"}
            await send(message)

        try:
            self._admit(request)
            await self.app(scope, body.receive, respond)
        except HTTPException as refusal:
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code)
            response.headers.update(refusal.headers or {})
            await response(scope, receive, respond)
        finally:
            self.waiting.discard(id(request))

    def _admit(self, request: Request) -> None:
        self._check_host(request)
        self._check_origin(request)
        if request.scope["path"] in PUBLIC_PATHS:
            return
        if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            raise HTTPException(403, "a page of another site may not use this service")
        self._check_token(request)
        _check_bytes(int(request.headers.get("content-length", 0)), self.limits)
        if len(self.waiting) >= self.limits.waiting:
            problem = f"busy: {self.limits.waiting} requests are waiting, which is the limit"
            raise HTTPException(503, problem, {"Retry-After": str(RETRY_SECONDS)})
        self.waiting.add(id(request))

    def _check_host(self, request: Request) -> None:
        if not self.access.answers_to(_name_in(request.headers.get("host", ""))):
            raise HTTPException(403, "the Host is not this service's; add it with --allow-host")

    def _check_origin(self, request: Request) -> None:
        if "origin" not in request.headers:
            return
        origin = request.headers["origin"].partition("://")[2]
        is_own = origin.lower() == request.headers["host"].lower()
        if not (is_own or self.access.lists(_name_in(origin))):
            raise HTTPException(403, "a page of another Origin may not use this service")

    def _check_token(self, request: Request) -> None:
        if not self.access.token:
            return
        cookie = request.cookies.get(_cookie_name(request), "")
        if _MEDIA_PATH.fullmatch(request.scope["path"]) and _is_same(cookie, self.media_key):
            return
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not _is_same(token.strip(), self.access.token):
            problem = f"send the service's {TOKEN_VARIABLE} as 'Authorization: Bearer TOKEN'"
            raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})

    def _cookie(self, request: Request, response: Message) -> dict[str, str]:
        """A page's images and videos can bear no token, so ``/info`` hands it a key to those."""
        if not (
            self.access.token and request.scope["path"] == "/info" and response["status"] == 200
        ):
            return {}
        return {
            "Set-Cookie": f"{_cookie_name(request)}={self.media_key}; HttpOnly; SameSite=Strict"
        }


class _Body:
    """A request's body as it arrives. It need not have stated its length."""

    def __init__(self, receive: Receive, limits: Limits) -> None:
        self._receive = receive
        self._limits = limits
        self._size = 0
        self._is_complete = False
        self._deadline = time.monotonic() + limits.upload_seconds

    async def receive(self) -> Message:
        """Return the next message, or raise past a limit."""
        if self._is_complete:
            return await self._receive()
        try:
            message = await self._next(self._deadline)
        except asyncio.TimeoutError:
            problem = f"the request took more than {self._limits.upload_seconds:g} s to arrive"
            raise HTTPException(408, problem, {"Connection": "close"}) from None
        self._size += len(message.get("body", b""))
        _check_bytes(self._size, self._limits)
        return message

    def is_unread(self, request: Request) -> bool:
        """Tell whether more of it may come."""
        has_body = "content-length" in request.headers or "transfer-encoding" in request.headers
        return has_body and not self._is_complete

    async def discard(self) -> None:
        """Read the rest, for a short while."""
        deadline = time.monotonic() + LINGER_SECONDS
        with suppress(asyncio.TimeoutError):
            while not self._is_complete:
                await self._next(deadline)

    async def _next(self, deadline: float) -> Message:
        message = await asyncio.wait_for(self._receive(), deadline - time.monotonic())
        self._is_complete = not message.get("more_body")
        return message


def _check_bytes(count: int, limits: Limits) -> None:
    if count > limits.megabytes * 1e6:
        raise HTTPException(413, f"the request is past the limit of {limits.megabytes:g} MB")


def _name_in(host_and_port: str) -> str:
    parts = _HOST_AND_PORT.fullmatch(host_and_port.lower())
    return parts[1] or parts[2] if parts else ""


def _cookie_name(request: Request) -> str:
    """The services on one machine share their cookies."""
    return f"mmhoi-{request.scope['server'][1]}"


def _is_same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())
