"""`HOIInferencer`: from pictures and videos to interactions, through a chain of generators.

sources --> frames --> predictor (tracks) --> finisher (episodes, thresholds) --> delivery
"""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from mmhoi.apis.delivery import deliver
from mmhoi.apis.finisher import Finisher
from mmhoi.apis.loading import load_model
from mmhoi.apis.predictor import Predictor
from mmhoi.checkpoint.paths import model_stamp
from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.inference.given_boxes import Boxes, GivenBoxes
from mmhoi.inference.results import HOIResult
from mmhoi.inference.thresholds import Thresholds
from mmhoi.io.frames import End, Frame, frame_count, read_frames
from mmhoi.io.sources import Input, Source, list_sources
from mmhoi.sinks.writer import ResultWriter
from mmhoi.structures.predictions import DEFAULT_THRESHOLD
from mmhoi.video.episodes import Episode
from mmhoi.video.settings import VideoSettings

Inputs = Input | Iterable[Input]
Events = Generator[HOIResult | Episode, None, None]
Kind = TypeVar("Kind", HOIResult, Episode)


class HOIInferencer:
    """Finds interactions with one self-contained model.

    >>> for result in HOIInferencer()("photo.jpg", find=["ride bicycle", "waving"]):
    ...     print(result.triplets())
    [('person', 'ride', 'bicycle', 0.9), ('person', 'wave', None, 0.4)]

    Args:
        model: ``default``, ``layout``, which judges from boxes and classes alone, a checkpoint,
            or a folder of `mmhoi export`. A model with no detector of its own gets the hub's DETR.
        device: Such as ``cpu`` or ``cuda:1``; by default a GPU if there is one.
    """

    def __init__(self, model: PathLike | None = None, device: str | None = None) -> None:
        self.model = load_model(model, device)
        self.vocabulary = self.model.vocabulary
        self._stamp = model_stamp(model)

    def __call__(self, inputs: Inputs, **options: Any) -> list[HOIResult]:
        """Return one result for each picture and video frame. The options are `events`'."""
        return list(self.stream(inputs, **options))

    def stream(self, inputs: Inputs, **options: Any) -> Generator[HOIResult, None, None]:
        """Yield the results as they come, so that memory does not grow with a video's length."""
        return _only(HOIResult, self.events(inputs, **options))

    def episodes(self, inputs: Inputs, **options: Any) -> Generator[Episode, None, None]:
        """Yield the episodes of videos as they end."""
        return _only(Episode, self.events(inputs, **options))

    def events(
        self,
        inputs: Inputs,
        *,
        find: str | Sequence[str] | None = None,
        threshold: float = DEFAULT_THRESHOLD,
        thresholds: PathLike | Mapping[str, float] | None = None,
        boxes: Boxes | None = None,
        batch_size: int = 1,
        every: int = 1,
        video: VideoSettings | None = None,
        out_dir: PathLike | None = None,
        pictures: bool = True,
        csv: bool = False,
        progress: bool = False,
        on_error: Callable[[InputError], None] | None = None,
    ) -> Events:
        """Yield both results and episodes. The options are checked before any frame is read.

        Args:
            inputs: Paths of pictures, videos and folders; (H, W, 3) uint8 BGR arrays and PIL
                images; a camera's number, a stream's URL, an iterator of frames or a `Video`.
            find: Report only these phrases, such as ``wearing a helmet``.
            threshold: The least score to keep.
            thresholds: Others for some verbs or phrases; see `Thresholds`.
            boxes: Boxes to use in place of the detector's; see `GivenBoxes`.
            every: Take every so-manyth frame of a video.
            out_dir: Write ``predictions.jsonl`` there, ``episodes.csv`` for videos, with
                ``pictures`` the drawings, and with ``csv`` ``interactions.csv``.
            progress: Show a progress bar.
            on_error: Called for each input that cannot be read in full. The others are then done.
        """
        folder = None if out_dir is None else Path(out_dir)
        sources = list_sources(inputs, folder)
        _refuse_idle_options(sources, batch_size, every, video, csv and folder is None)
        settings = video or VideoSettings()
        if settings.refresh != VideoSettings.refresh and not self.model.perception.recalls:
            raise InputError("refresh is for models that look at crops, as the default one does")
        given = None if boxes is None else GivenBoxes(boxes, sources)
        classes = given.join(self.vocabulary).objects if given else ()
        model = self.model.asking([find] if isinstance(find, str) else find, classes)
        vocabulary, phrases = model.vocabulary, {one.text: one.verb for one in model.phrases}
        limits = Thresholds(threshold, thresholds, vocabulary.verbs, phrases)
        writer = None
        if folder is not None:
            origin = "given boxes" if given else model.perception.describe()
            kept = [Path(f) for f in (boxes, thresholds) if isinstance(f, str | os.PathLike)]
            run = [self._stamp, phrases, limits.to_list(), int(every), repr(settings)]
            writer = ResultWriter(folder, sources, kept, vocabulary, origin, run, pictures, csv)
        predictor = Predictor(model, given, settings, writer.journal if writer else None)
        finisher = Finisher(vocabulary, limits, settings)

        def chain() -> Events:
            with closing(read_frames(sources, every)) as frames:
                shown = _with_bar(frames, frame_count(sources, every)) if progress else frames
                predicted = predictor(shown, batch_size)
                yield from deliver(predicted, finisher, writer, sources[-1:], on_error)

        return chain()


def _refuse_idle_options(
    sources: Sequence[Source], batch_size: int, every: int, video: object, lacks_folder: bool
) -> None:
    if not all(isinstance(count, Integral) and count >= 1 for count in (batch_size, every)):
        raise InputError("batch_size and every are whole numbers from 1 up")
    if (every > 1 or video) and not any(source.is_video for source in sources):
        option = "every is" if every > 1 else "the settings of tracks and episodes are"
        raise InputError(f"{option} for videos, and there is none among the inputs")
    if lacks_folder:
        raise InputError("csv needs an out_dir to write into")


def _with_bar(items: Iterable[Frame | End], total: int | None) -> Iterator[Frame | End]:
    with tqdm(total=total, unit="frame", leave=False, disable=None) as bar:
        for item in items:
            yield item
            bar.update(isinstance(item, Frame))


def _only(kind: type[Kind], events: Events) -> Generator[Kind, None, None]:
    with closing(events):
        yield from (event for event in events if isinstance(event, kind))
