"""What the routes share: the fields of a question, and the form of an answer."""

import json
from collections.abc import Mapping

from fastapi import Request, Response
from pydantic import BaseModel, Field

from mmhoi.errors import InputError
from mmhoi.structures.predictions import DEFAULT_THRESHOLD


class Options(BaseModel, extra="forbid"):
    """The fields of both ``/detect`` and ``/search``."""

    find: list[str] = Field([], description="A phrase, as for --find. Repeat the field for more.")
    threshold: float | None = Field(
        None,
        ge=0,
        le=1,
        description=f"The least score to keep. By default {DEFAULT_THRESHOLD}, for a negation 0.5, "
        "and of choices the best.",
    )
    taught: bool = Field(False, description="Use the lessons from the index's marks, too.")


async def refuse_unread(request: Request) -> None:
    """Refuse what FastAPI would pass over: options in the URL, and all but a field's last value."""
    if request.query_params:
        raise InputError("send the options as fields of the form, not in the URL")
    form = await request.form()
    for name in form.keys() - {"find"}:
        if len(form.getlist(name)) > 1:
            raise InputError(f"send one {name} in each request")


def json_response(value: object, headers: Mapping[str, str] | None = None) -> Response:
    """Return one line of ASCII, so that any file name can be sent, and answers can be appended."""
    return Response(json.dumps(value) + "\n", 200, headers, "application/json")
