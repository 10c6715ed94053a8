"""The service's routes."""

import asyncio
from dataclasses import asdict
from threading import Lock
from typing import TYPE_CHECKING, Annotated, TypeVar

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
from mmhoi.serve.forms import Options, json_response, refuse_unread
from mmhoi.serve.guard import Guard
from mmhoi.serve.pages import REFUSALS, add_pages
from mmhoi.serve.settings import Access, Limits
from mmhoi.serve.uploads import Upload
from mmhoi.serve.workers import Workers
from mmhoi.structures.predictions import DEFAULT_THRESHOLD
from mmhoi.visualization.pages import SIDES, as_jpeg

if TYPE_CHECKING:
    from mmhoi.serve.teaching import Teaching

Result = TypeVar("Result")

MAX_BATCHED_PIXELS = 10_000_000  # Larger images go one by one, to spare memory.
CLIENT_LEFT = 499  # Only the log sees this status.


class Refusal(BaseModel):
    detail: str


class DetectForm(Options):
    image: UploadFile = Field(description="An image file.")
    weak: bool = Field(
        False, description=f"Add the key weak: the other interactions, down to {LEAST_WEAK_SCORE}."
    )


def make_app(
    predictor: Predictor,
    model_name: str,
    access: Access,
    limits: Limits,
    teaching: "Teaching | None" = None,
) -> FastAPI:
    """Return the service of a loaded model, and with ``teaching`` of its index."""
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
    workers = Workers(answer, backend.use_threads)
    one_preview = Lock()  # A decoded image may take hundreds of megabytes.

    @app.post("/detect", dependencies=[Depends(refuse_unread)])
    async def detect(
        form: Annotated[DetectForm, Form(media_type="multipart/form-data")], request: Request
    ) -> Response:
        """Find the interactions in an image: those of some phrases, or all that the model knows.
        The answer is one line of a predictions file."""
        if form.taught and not teaching:
            raise InputError("taught is for a service with an --index")
        limits.check_phrases(form.find)
        upload = await run_in_threadpool(Upload.of, form.image, limits)
        asked = teaching.taught.predictor if teaching and form.taught else predictor
        question = Question(asked, upload, form.find or None, form.threshold, form.weak)
        # The detector takes only images of one size together.
        is_small = upload.size[0] * upload.size[1] <= MAX_BATCHED_PIXELS
        kind = upload.size if is_small else object()
        line, unjudged = await _unless_client_leaves(request, workers.submit(question, kind))
        return json_response(line, {"Unjudged-Subjects": str(unjudged)})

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
    def info() -> dict[str, object]:
        """The model, the phrases that it takes, the limits, and any index."""
        return {
            "version": mmhoi.__version__,
            "model": printable(model_name),
            "subjects": [backend.vocabulary.objects[n] for n in backend.vocabulary.subjects],
            "takes_any_phrase": backend.reads_text,
            "phrases": [
                *backend.built_in_phrases,
                *(one.name for one in backend.lessons if one.is_on_subject),
            ],
            "threshold": DEFAULT_THRESHOLD,
            "limits": asdict(limits),
            "index": teaching and teaching.summary(),
        }

    if teaching:
        from mmhoi.serve.index_routes import index_routes  # The light install lacks its packages.

        app.include_router(index_routes(teaching, limits))
    else:
        app.add_api_route("/search", _no_index, methods=["POST"], include_in_schema=False)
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


async def _no_index() -> None:
    raise HTTPException(404, "this service has nothing to search; start it with --index")


async def _refuse(_: Request, error: Exception) -> Response:
    """Every refusal is one sentence under ``detail``."""
    problem = str(error)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc'][1:] or first['loc']))}: {first['msg']}"
    return JSONResponse({"detail": printable(problem)}, 422)
