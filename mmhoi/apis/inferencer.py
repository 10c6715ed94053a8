"""`HOIInferencer`: from images and videos to interactions."""

import os
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, TypeVar

from numpy.typing import ArrayLike

from mmhoi.apis.run import Run
from mmhoi.checkpoint.paths import model_checksum, model_stamp
from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.inference.given_boxes import Boxes, GivenBoxes
from mmhoi.inference.loading import load_predictor
from mmhoi.inference.predictor import Predictor
from mmhoi.inference.prompts import Prompts
from mmhoi.inference.results import HOIResult
from mmhoi.io.sources import Input, Source, list_sources
from mmhoi.io.video_reader import DEFAULT_FPS
from mmhoi.ranks import Ranks
from mmhoi.sinks.rank_writer import RankWriter
from mmhoi.sinks.writer import ResultWriter, Sink
from mmhoi.structures.episodes import Episode
from mmhoi.structures.zones import Zones
from mmhoi.video.query import Query
from mmhoi.video.settings import VideoSettings

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from mmhoi.models import HOIDetector
    from mmhoi.video.session import VideoSession

Inputs = Input | Iterable[Input]
Events = Generator[HOIResult | Episode, None, None]
Kind = TypeVar("Kind", HOIResult, Episode)

SESSION_OPTIONS = {"find", "threshold", "thresholds", "classes", "zones", "video"}
RECONNECT = 30.0  # Seconds. The command, which nothing waits for, never gives up.


class Options(TypedDict, total=False):
    """What a call may be told.

    Attributes:
        find: Report only these phrases: ``wearing a helmet``, ``not wearing a helmet``,
            or the choices ``sitting | standing``.
        threshold: The least score to keep. By default it is 0.3, for a negation 0.5, and
            of some choices the best is kept.
        thresholds: Others for some verbs or phrases; see `Thresholds`.
        boxes: Boxes to use in place of the detector's; see `GivenBoxes`.
        classes: Classes that an iterator or a session will give boxes of, if the model lacks
            them and a phrase names them.
        zones: Named polygons in pixels, which tell where each subject is; see `Zones`.
        reconnect: For how many seconds to try once all cameras and streams have broken off. While
            one is left, the others are tried without end. With 0 none is reconnected.
        every: Take every Nth frame of a video.
        out_dir: Write ``predictions.jsonl`` there, ``episodes.csv`` for videos, with
            ``pictures`` the drawings, and with ``csv`` ``interactions.csv``.
        progress: Show a progress bar.
        on_error: Called for each input that cannot be read in full. The others are then done.
        ranks: Processes that share the inputs and ``out_dir``. Each yields only its own.
    """

    find: str | Sequence[str] | None
    threshold: float | None
    thresholds: PathLike | Mapping[str, float] | None
    boxes: Boxes | None
    classes: Sequence[str]
    zones: Mapping[str, ArrayLike] | None
    reconnect: float
    batch_size: int
    every: int
    video: VideoSettings | None
    out_dir: PathLike | None
    pictures: bool
    csv: bool
    progress: bool
    on_error: Callable[[InputError], None] | None
    ranks: Ranks | None


class HOIInferencer:
    """Finds interactions with one self-contained model.

    >>> for result in HOIInferencer()("photo.jpg", find=["ride bicycle", "waving"]):
    ...     print(result.triplets())
    [('person', 'ride', 'bicycle', 0.9), ('person', 'wave', None, 0.4)]

    Args:
        model: ``default``, ``layout``, which judges from boxes and classes alone, a checkpoint,
            or a folder of `mmhoi export`. A model with no detector of its own gets the hub's DETR.
        device: Such as ``cpu``, ``cuda:1`` or ``mps``; by default CUDA if there is a GPU for it.
        precision: ``float32``, ``bfloat16``, ``float16`` or ``int8``. ``auto`` is this machine's
            fastest for the default model, and float32 for any other.
        defaults: `Options` for every call.
    """

    keeps_text_tower = True  # A program with one call frees it before the detector loads.

    def __init__(
        self,
        model: PathLike | None = None,
        device: str | None = None,
        precision: str = "auto",
        **defaults: "Unpack[Options]",
    ) -> None:
        if unknown := sorted(defaults.keys() - Options.__annotations__.keys()):
            raise TypeError(f"HOIInferencer() got an unexpected keyword argument {unknown[0]!r}")
        self.defaults = defaults
        self.predictor = load_predictor(model, device, precision)
        self.vocabulary = self.predictor.vocabulary
        self._source = model
        self._stamp = model_stamp(model)

    @cached_property
    def _model_ids(self) -> list[str]:
        """The checksum holds on any machine, unless the file has changed since it was loaded."""
        is_unchanged = model_stamp(self._source) == self._stamp
        return [model_checksum(self._source), self._stamp] if is_unchanged else [self._stamp]

    @property
    def model(self) -> "HOIDetector":
        """The PyTorch model. An export has none."""
        return self.predictor.backend.model  # type: ignore[attr-defined]

    def __call__(self, inputs: Inputs, **options: "Unpack[Options]") -> list[HOIResult]:
        """Return one result for each image and video frame. A stream is not reconnected."""
        never: Options = {"reconnect": 0}
        return list(self.stream(inputs, **(never | self.defaults | options)))

    def stream(
        self, inputs: Inputs, **options: "Unpack[Options]"
    ) -> Generator[HOIResult, None, None]:
        """Yield the results as they come, so that memory does not grow with a video's length."""
        return _only(HOIResult, self.events(inputs, **options))

    def episodes(
        self, inputs: Inputs, **options: "Unpack[Options]"
    ) -> Generator[Episode, None, None]:
        """Yield the episodes of videos as they end."""
        return _only(Episode, self.events(inputs, **options))

    def events(
        self,
        inputs: Inputs,
        **options: "Unpack[Options]",
    ) -> Events:
        """Yield both results and episodes. The options are checked before any frame is read.

        Args:
            inputs: Paths of images, videos and folders; (H, W, 3) uint8 BGR arrays and PIL
                images; a camera's number, a stream's URL, an iterator of frames or a `Video`.
            options: These override those that the inferencer was given.
        """
        return self._events(inputs, **(self.defaults | options))

    def session(
        self, name: str = "frames", fps: float = DEFAULT_FPS, **options: "Unpack[Options]"
    ) -> "VideoSession":
        """Start a video whose frames come one at a time, from a loop of your own.

        >>> session = inferencer.session(find=["picking up a bottle"])
        >>> result = session.update(frame, time=0.04, boxes=detections)
        >>> episodes = session.close()

        Args:
            name: The ``file_name`` of its results.
            fps: The rate of frames that come without a time.
            options: ``find``, ``threshold``, ``thresholds``, ``classes``, ``zones`` and ``video``.
        """
        from mmhoi.video.session import VideoSession  # Its tracker takes a second to import.

        if unknown := sorted(options.keys() - SESSION_OPTIONS):
            raise TypeError(f"session() got an unexpected keyword argument {unknown[0]!r}")
        options = self.defaults | options
        given = GivenBoxes([], [], _listed(options.get("classes", ())))
        given.join(self.vocabulary)
        find = options.get("find")
        limits = options.get("threshold"), options.get("thresholds")
        query = Query(
            self.predictor,
            None if find is None else _listed(find),
            *limits,
            given.classes,
            in_video=True,
        )
        zones = options.get("zones")
        settings = options.get("video") or VideoSettings()
        return VideoSession(query.checked(), settings, name, given, _zones(zones), fps)

    def _events(
        self,
        inputs: Inputs,
        *,
        find: str | Sequence[str] | None = None,
        threshold: float | None = None,
        thresholds: PathLike | Mapping[str, float] | None = None,
        boxes: Boxes | None = None,
        classes: Sequence[str] = (),
        zones: Mapping[str, ArrayLike] | None = None,
        reconnect: float = RECONNECT,
        batch_size: int = 1,
        every: int = 1,
        video: VideoSettings | None = None,
        out_dir: PathLike | None = None,
        pictures: bool = True,
        csv: bool = False,
        progress: bool = False,
        on_error: Callable[[InputError], None] | None = None,
        ranks: Ranks | None = None,
    ) -> Events:
        folder = None if out_dir is None else Path(out_dir)
        sources = list_sources(inputs, folder)
        _refuse_unused_options(sources, batch_size, every, video, csv and folder is None)
        settings = video or VideoSettings()
        perception = self.predictor.backend.perception
        areas = _zones(zones)
        if not reconnect >= 0:
            raise InputError(f"reconnect is a number of seconds from 0 up, not {reconnect}")
        if classes and boxes is None:
            raise InputError("classes are those of given boxes, and there are none")

        given = None if boxes is None else GivenBoxes(boxes, sources, _listed(classes))
        query = Query(
            self.predictor, None if find is None else _listed(find), threshold, thresholds
        )
        if given:
            given.join(self.vocabulary)
            query = replace(query, classes=given.classes, only_these=given.knows_all_classes)
        are_videos = [source.is_video for source in sources]
        video_query = (query.for_video() if any(are_videos) else query).checked()
        query = video_query if all(are_videos) else query.checked()
        if not self.keeps_text_tower:
            self.predictor.backend.unload_text()

        sink = Sink()
        if folder is not None:
            writer = partial(RankWriter, ranks) if ranks else ResultWriter
            sink = writer(
                folder,
                sources,
                other_inputs=[
                    Path(f) for f in (boxes, thresholds) if isinstance(f, str | os.PathLike)
                ],
                vocabulary=query.prompts.vocabulary,
                origin="given boxes" if given else perception.describe(),
                model_ids=self._model_ids,
                settings=[
                    {phrase.text: phrase.verb for phrase in query.phrases},
                    query.thresholds.to_list(),
                    int(every),
                    repr(settings),
                    *[perception.precision] * (perception.precision != "float32"),
                ],
                draw=pictures,
                csv=csv,
                zones=areas.names if areas else (),
            )
        run = Run(
            query=query,
            video_query=video_query,
            settings=settings,
            zones=areas,
            sources=sources,
            given=given,
            sink=sink,
            batch_size=int(batch_size),
            every=every,
            reconnect=reconnect,
            progress=progress,
            on_error=on_error,
            ranks=ranks,
        )
        return run.events()


def prompts_with(
    predictor: Predictor, phrases: Sequence[str] | None, given: GivenBoxes | None
) -> Prompts:
    """Return the prompts for the detector's boxes, or for the classes of the given ones."""
    if given is None:
        return predictor.prompts(phrases)
    given.join(predictor.vocabulary)
    return predictor.prompts(phrases, given.classes, only_these=given.knows_all_classes)


def _listed(texts: str | Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def _zones(polygons: Mapping[str, ArrayLike] | None) -> Zones | None:
    return None if polygons is None else Zones(polygons) or None


def _refuse_unused_options(
    sources: Sequence[Source], batch_size: int, every: int, video: object, lacks_folder: bool
) -> None:
    if not all(isinstance(count, Integral) and count >= 1 for count in (batch_size, every)):
        raise InputError("batch_size and every are whole numbers from 1 up")
    if (every > 1 or video) and not any(source.is_video for source in sources):
        option = "every is" if every > 1 else "the settings of tracks and episodes are"
        raise InputError(f"{option} for videos, and there is none among the inputs")
    if lacks_folder:
        raise InputError("csv needs an out_dir to write into")


def _only(kind: type[Kind], events: Events) -> Generator[Kind, None, None]:
    with closing(events):
        yield from (event for event in events if isinstance(event, kind))
