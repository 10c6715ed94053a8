"""The service's HTML: the page at ``/``, and the API's description at ``/docs``.

FastAPI's own ``/docs`` runs a script from another host, which would get to see the token.
"""

import hashlib
import re
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from fastapi.responses import HTMLResponse

from mmhoi.serve.settings import LIMIT_MEANINGS, Access, Limits
from mmhoi.visualization.pages import render

REFUSALS = {
    400: "The body is no form.",
    401: "The token is missing or wrong.",
    403: "The Host or the Origin is foreign.",
    404: "There is no such path or hit, or the hit's file has moved.",
    408: "The request took too long to arrive.",
    413: "The request or its image is too large.",
    422: "A field is wrong: an unreadable image, too many phrases, one that the model lacks.",
    503: "Too many requests are waiting. Try again after the seconds in Retry-After.",
}


def add_pages(app: FastAPI, access: Access, limits: Limits) -> None:
    """Add both. ``/docs`` describes the routes that the app has by now."""
    page = _Html("page.html")
    docs = _Html(
        "docs.html",
        version=app.version,
        has_token=bool(access.token),
        routes=list(_routes(app.openapi())),
        limits=asdict(limits),
        limit_meanings=LIMIT_MEANINGS,
        refusals=REFUSALS,
    )
    app.add_api_route("/", page.respond, include_in_schema=False)
    app.add_api_route("/docs", docs.respond, include_in_schema=False)


class _Html:
    """A page in which only its own scripts can run, and which can reach no other host."""

    def __init__(self, template: str, **values: object) -> None:
        self.text = render(template, values, Path(__file__).with_name("web"))
        scripts = re.findall(r"<script>(.*?)</script>", self.text, re.DOTALL)
        hashes = (b64encode(hashlib.sha256(one.encode()).digest()).decode() for one in scripts)
        allowed = " ".join(f"'sha256-{one}'" for one in hashes)
        self.policy = (
            f"default-src 'self'; script-src {allowed}; style-src 'unsafe-inline'; "
            "img-src 'self' blob: data:; media-src 'self' blob:; base-uri 'none'"
        )

    async def respond(self) -> HTMLResponse:
        return HTMLResponse(self.text, headers={"Content-Security-Policy": self.policy})


def _routes(openapi: dict[str, Any]) -> Iterator[dict[str, object]]:
    """Yield each operation, with its parameters and the fields of its body."""
    for path, operations in openapi["paths"].items():
        for method, operation in operations.items():
            fields = {one["name"]: one for one in operation.get("parameters", [])}
            for body in operation.get("requestBody", {}).get("content", {}).values():
                name = body["schema"]["$ref"].rpartition("/")[2]
                fields |= openapi["components"]["schemas"][name]["properties"]
            fields = dict(sorted(fields.items(), key=lambda item: item[0] != "image"))
            description = operation["description"]
            yield dict(method=method.upper(), path=path, description=description, fields=fields)
