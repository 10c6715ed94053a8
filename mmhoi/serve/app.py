"""The service's routes."""

import asyncio
import json
from dataclasses import asdict
from functools import partial
from threading import Lock
from typing import Annotated, TypeVar

from fastapi import Depends, FastAPI, File, Form, HTTPException, Request, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field

import mmhoi
from mmhoi.errors import InputError
from mmhoi.inference.predictor import Predictor
from mmhoi.notices import printable
from mmhoi.serve.detection import LEAST_WEAK_SCORE, Question, answer
from mmhoi.serve.guard import Guard
from mmhoi.serve.pages import REFUSALS, add_pages
from mmhoi.serve.settings import Access, Limits
from mmhoi.serve.uploads import Upload
from mmhoi.serve.workers import Workers
from mmhoi.structures.predictions import DEFAULT_THRESHOLD
from mmhoi.visualization.pages import SIDES, as_jpeg

Result = TypeVar("Result")

MAX_BATCHED_PIXELS = 10_000_000  # Larger images go one by one, to spare memory.
CLIENT_LEFT = 499  # Only the log sees this status.


class Refusal(BaseModel):
    detail: str


class DetectForm(BaseModel, extra="forbid"):
    image: UploadFile = Field(description="An image file.")
    find: list[str] = Field(
        [],
        description="A phrase; repeat the field for more. Without any, all that the model knows.",
    )
    threshold: float | None = Field(
        None,
        ge=0,
        le=1,
        description=f"The least score to keep. By default {DEFAULT_THRESHOLD}, for a negation 0.5, "
        "and of choices the best.",
    )
    weak: bool = Field(
        False,
        description=f"Add the key weak: the other interactions, down to {LEAST_WEAK_SCORE}.",
    )


def make_app(predictor: Predictor, model_name: str, access: Access, limits: Limits) -> FastAPI:
    """Return the service of a loaded model."""
    app = FastAPI(
        title="mmhoi",
        version=mmhoi.__version__,
        docs_url=None,
        redoc_url=None,
        responses={code: {"description": why, "model": Refusal} for code, why in REFUSALS.items()},
        # The guard checks the token. This only tells client generators of it.
        dependencies=[Depends(HTTPBearer(auto_error=False))] if access.token else [],
    )
    app.add_middleware(Guard, access=access, limits=limits)
    app.add_exception_handler(InputError, _refuse)
    app.add_exception_handler(RequestValidationError, _refuse)
    backend = predictor.backend
    workers = Workers(partial(answer, predictor), backend.use_threads)
    one_preview = Lock()  # A decoded image may take hundreds of megabytes.

    @app.post("/detect")
    async def detect(
        form: Annotated[DetectForm, Form(media_type="multipart/form-data")], request: Request
    ) -> Response:
        """Find the interactions in an image. The answer is one line of a predictions file."""
        if request.query_params:
            raise InputError("send the options as fields of the form, not in the URL")
        if len((await request.form()).getlist("image")) > 1:
            raise InputError("send one image in each request")
        limits.check_phrases(form.find)
        upload = await run_in_threadpool(Upload.of, form.image, limits)
        question = Question(upload, form.find or None, form.threshold, form.weak)
        # The detector takes only images of one size together.
        is_small = upload.size[0] * upload.size[1] <= MAX_BATCHED_PIXELS
        kind = upload.size if is_small else object()
        line, unjudged = await _unless_client_leaves(request, workers.submit(question, kind))
        content = json.dumps(line) + "\n"
        return Response(content, 200, {"Unjudged-Subjects": str(unjudged)}, "application/json")

    @app.post("/preview", response_class=Response)
    def preview(image: Annotated[UploadFile, File(description="An image file.")]) -> Response:
        """The image as the model sees it, as a JPEG: for formats that a browser cannot show."""
        upload = Upload.of(image, limits)
        with one_preview:
            return Response(as_jpeg(upload.pixels(), SIDES[1]), media_type="image/jpeg")

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the model is ready. It needs no token, and never waits."""
        return {"status": "ok"}

    @app.get("/info")
    async def info() -> dict[str, object]:
        """The model, the phrases that it takes, and the limits."""
        return {
            "version": mmhoi.__version__,
            "model": printable(model_name),
            "subjects": [backend.vocabulary.objects[n] for n in backend.vocabulary.subjects],
            "takes_any_phrase": backend.reads_text,
            "phrases": [*backend.built_in_phrases, *(lesson.name for lesson in backend.lessons)],
            "threshold": DEFAULT_THRESHOLD,
            "limits": asdict(limits),
        }

    add_pages(app, access, limits)
    return app


async def _unless_client_leaves(request: Request, result: "asyncio.Future[Result]") -> Result:
    """Under load, work for clients that have given up would make the others give up too."""
    leaving = asyncio.ensure_future(request.receive())  # After the body, only that is received.
    either: list[asyncio.Future] = [result, leaving]
    await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    leaving.cancel()
    if result.cancel():
        raise HTTPException(CLIENT_LEFT, "the client has left")
    return result.result()


async def _refuse(_: Request, error: Exception) -> Response:
    """Every refusal is one sentence under ``detail``."""
    problem = str(error)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc'][1:] or first['loc']))}: {first['msg']}"
    return JSONResponse({"detail": printable(problem)}, 422)
