"""The routes of `mmhoi serve --index`: searching, the hits' files, marks, and teaching."""

import mimetypes
import re
from threading import Lock, Semaphore
from typing import Annotated, Any, Literal

from fastapi import (
    APIRouter,
    Depends,
    Form,
    HTTPException,
    Path,
    Query,
    Request,
    Response,
    UploadFile,
)
from fastapi.responses import FileResponse
from pydantic import Field
from starlette.datastructures import MutableHeaders

from mmhoi.errors import InputError
from mmhoi.hardware import usable_threads
from mmhoi.index.archive import DEFAULT_TOP
from mmhoi.index.hits import Hit, PairKey
from mmhoi.notices import printable
from mmhoi.serve.clips import clip_around
from mmhoi.serve.forms import Options, json_response, refuse_unread
from mmhoi.serve.settings import Limits
from mmhoi.serve.teaching import Teaching
from mmhoi.serve.uploads import Upload
from mmhoi.visualization.pages import SIDES, as_jpeg

MAX_TOP = 1000
VIDEO_BYTES_AT_ONCE = 2**20
# A hit's id comes from its file's checksum, so its image never changes.
CACHED = {"Cache-Control": "private, max-age=86400"}

HitId = Annotated[int, Path(ge=0, description="The id of a hit.")]
Side = Annotated[int, Query(ge=16, le=SIDES[-1], description="The most pixels on its long side.")]
_ONE_PHRASE = "One phrase. Its case and its spacing do not count."
PhraseInForm = Annotated[str, Form(description=_ONE_PHRASE)]
PhraseInUrl = Annotated[str, Query(description=_ONE_PHRASE)]
Key = Annotated[str, Form(description="The key of one of a hit's interactions.")]
Mark = Annotated[Literal["right", "wrong", "none"], Form(description="right, wrong or none.")]


class SearchForm(Options):
    like: UploadFile | None = Field(None, description="Find people like this image's main one.")
    top: int = Field(
        DEFAULT_TOP, ge=1, le=MAX_TOP, description=f"The most hits, {MAX_TOP} at most."
    )


def index_routes(teaching: Teaching, limits: Limits) -> APIRouter:
    """Return them. Each runs in a thread, and the costly ones take turns."""
    router = APIRouter()
    one_search = Lock()
    one_clip = Lock()
    few_images = Semaphore(min(usable_threads(), 4))

    def checked(text: str) -> str:
        limits.check_phrases([text])
        if "|" in text or not text.strip():
            raise InputError("marks and lessons are for one phrase, and not for choices")
        return " ".join(text.lower().split()).encode(errors="replace").decode()

    def hit_of(id: int) -> Hit:
        for hit in teaching.untaught.hits([id]):
            return hit
        raise HTTPException(404, f"the index holds no image with the id {id}")

    def video_of(id: int) -> Hit:
        hit = hit_of(id)
        if hit.time is None:
            raise HTTPException(404, "this hit is no video")
        if not hit.is_in_place:
            raise _gone(hit)
        return hit

    @router.post("/search", dependencies=[Depends(refuse_unread)])
    def search(form: Annotated[SearchForm, Form(media_type="multipart/form-data")]) -> Response:
        """Search the index. Under hits are the lines of `mmhoi search`, best first, each with an
        id, and with a key for each interaction."""
        limits.check_phrases(form.find)
        archive = teaching.taught if form.taught else teaching.untaught
        like = Upload.of(form.like, limits).content if form.like else None
        with one_search:
            hits = archive.search(form.find, like=like, top=form.top, threshold=form.threshold)
        return json_response({"hits": list(map(_line_of, hits))})

    @router.get("/hits/{id}/image", response_class=Response)
    def image(id: HitId, side: Side = SIDES[0]) -> Response:
        """A hit's image, or its frame of a video, as a JPEG."""
        with few_images:
            hit = hit_of(id)
            if (pixels := hit.pixels()) is None:
                raise _gone(hit)
            return Response(as_jpeg(pixels, side), 200, CACHED, "image/jpeg")

    @router.get("/hits/{id}/video", response_class=Response)
    def video(id: HitId, request: Request) -> Response:
        """A hit's whole video file. It takes a Range."""
        path = video_of(id).path
        _end_open_range(request)
        kind = mimetypes.guess_type(path.name)[0] or ""
        # Browsers tell a video's format from its content. No file may pass for a page.
        return FileResponse(path, media_type=kind if kind.startswith("video/") else "video/mp4")

    @router.get("/hits/{id}/clip", response_class=Response)
    def clip(id: HitId) -> Response:
        """The seconds around a hit as H.264. The header Hit-Time says where the hit is in them."""
        hit = video_of(id)
        with one_clip:
            content, time = clip_around(hit.path, hit.prediction.file_name, hit.time or 0)
        return Response(content, 200, {"Hit-Time": f"{time:.3f}"}, "video/mp4")

    @router.get("/marks")
    def marks(phrase: PhraseInUrl) -> Response:
        """A phrase's marks under their keys, and the report on its lesson, if it has one."""
        phrase = checked(phrase)
        _, report = teaching.learned.get(phrase, (None, None))
        own = teaching.marks.of(phrase)
        return json_response({"marks": own, "report": report and report._asdict()})

    @router.get("/marks/hits")
    def marked_hits(phrase: PhraseInUrl) -> Response:
        """The hits that have a phrase's marks, with their boxes and no interactions."""
        ids = dict.fromkeys(PairKey.parse(key).frame for key in teaching.marks.of(checked(phrase)))
        return json_response({"hits": list(map(_line_of, teaching.untaught.hits(ids)))})

    @router.post("/marks", status_code=204)
    def mark(phrase: PhraseInForm, key: Key, mark: Mark) -> None:
        """Mark a hit for a phrase, or take its mark away."""
        pair = PairKey.parse(key)
        if mark == "none":
            teaching.marks.set(checked(phrase), str(pair), None)
        elif max(pair.subject, pair.obj) < len(hit_of(pair.frame).prediction.boxes):
            teaching.marks.set(checked(phrase), str(pair), mark == "right")
        else:
            raise InputError(f"{key!r} is not the key of a hit")

    @router.post("/lessons")
    def teach(phrase: PhraseInForm) -> Response:
        """Teach a phrase from its marks, and report how well. Requests with taught then use it."""
        return json_response(teaching.teach(checked(phrase))._asdict())

    @router.delete("/lessons", status_code=204)
    def forget(phrase: PhraseInUrl) -> None:
        """Forget a phrase's lesson. Its marks stay."""
        teaching.forget(checked(phrase))

    @router.get("/model", response_class=Response)
    def model() -> Response:
        """The checkpoint with all lessons, for --model."""
        attachment = {"Content-Disposition": 'attachment; filename="taught.pth"'}
        return Response(teaching.checkpoint(), 200, attachment, "application/octet-stream")

    return router


def _end_open_range(request: Request) -> None:
    """A paused player stops reading, and an answer without end would then hold up our stop."""
    headers = MutableHeaders(scope=request.scope)
    if start := re.fullmatch(r"bytes=([0-9]{1,18})-", headers.get("range", "")):
        headers["range"] = f"{start[0]}{int(start[1]) + VIDEO_BYTES_AT_ONCE - 1}"


def _gone(hit: Hit) -> HTTPException:
    name = printable(hit.prediction.file_name)
    return HTTPException(404, f"{name}: has moved or changed since it was indexed")


def _line_of(hit: Hit) -> dict[str, Any]:
    """The id is text, as it has more digits than JavaScript's numbers."""
    line = hit.to_dict()
    line["id"] = str(hit.id)
    for entry, interaction in zip(line["interactions"], hit.interactions, strict=True):
        entry["key"] = hit.key(interaction)
    return line
