"""`HOIInferencer`: from pictures and videos to interactions."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from mmengine.device import get_device
from tqdm import tqdm

from mmhoi.apis.frames import Input, frame_count, list_sources, read_frames
from mmhoi.apis.given_boxes import Boxes, GivenBoxes
from mmhoi.apis.results import HOIResult, ResultWriter
from mmhoi.compat.checkpoints import read_checkpoint
from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.models.checkpoint import model_from_checkpoint
from mmhoi.perception.detectors.default import default_detector
from mmhoi.visualization.filtering import DEFAULT_THRESHOLD, confident

LAYOUT_CHECKPOINT = Path(__file__).with_name("layout.pth")


class HOIInferencer:
    """Finds interactions with one self-contained checkpoint.

    >>> for result in HOIInferencer()("photo.jpg"):
    ...     print(result.triplets())
    [('person', 'wear', 'tie', 0.8)]

    Args:
        model: A checkpoint. The default is the shipped layout model, which judges from boxes
            and classes alone. A model with no detector of its own gets the hub's DETR.
        device: Such as ``cpu`` or ``cuda:1``; by default a GPU if there is one.
    """

    def __init__(self, model: PathLike | None = None, device: str | None = None) -> None:
        source = LAYOUT_CHECKPOINT if model is None else model
        checkpoint = read_checkpoint(source)
        self.device = _usable(device or get_device())
        self.model = model_from_checkpoint(checkpoint, source)
        self.model.detector = self.model.detector or default_detector()
        self.model.to(self.device)
        self.vocabulary = self.model.vocabulary

    def __call__(self, inputs: Input | Iterable[Input], **options: Any) -> list[HOIResult]:
        """Return one result for each picture and video frame. The options are `stream`'s."""
        return list(self.stream(inputs, **options))

    def stream(
        self,
        inputs: Input | Iterable[Input],
        *,
        threshold: float = DEFAULT_THRESHOLD,
        boxes: Boxes | None = None,
        batch_size: int = 1,
        every: int = 1,
        out_dir: PathLike | None = None,
        pictures: bool = True,
        progress: bool = False,
        on_error: Callable[[InputError], None] | None = None,
    ) -> Iterator[HOIResult]:
        """Yield the results as they come, so that memory does not grow with a video's length.

        Args:
            inputs: Paths of pictures, videos and folders, and (H, W, 3) uint8 BGR arrays.
            threshold: The least score to keep.
            boxes: Boxes to use in place of the detector's; see `GivenBoxes`.
            every: Take every so-manyth frame of a video.
            out_dir: Write ``predictions.jsonl`` there and, with ``pictures``, the drawings.
            on_error: Called for each unreadable input, which is then skipped.
        """
        if min(batch_size, every) < 1 or not 0 <= threshold <= 1:
            raise InputError("batch_size and every start at 1, and threshold lies from 0 to 1")
        folder = None if out_dir is None else Path(out_dir)
        sources = list_sources(inputs, skip=folder)
        given = None if boxes is None else GivenBoxes(boxes, self.vocabulary, sources)
        origin = "given boxes" if given else self.model.perception.describe()
        frames = read_frames(sources, every, on_error)
        if progress:
            total = sum(frame_count(source, every) for source in sources)
            frames = iter(tqdm(frames, total=total, unit="picture", leave=False, disable=None))
        kept = [Path(boxes)] if isinstance(boxes, str | os.PathLike) else []
        with ResultWriter(folder, sources, kept, self.vocabulary, pictures, origin) as writer:
            while batch := list(islice(frames, batch_size)):
                own = given and [given[frame] for frame in batch]
                found = self.model.detect([frame.image for frame in batch], own)
                for frame, prediction in zip(batch, found, strict=True):
                    prediction = replace(prediction, file_name=frame.source.name)
                    shown = confident(prediction, self.vocabulary.verbs, threshold)
                    result = HOIResult(shown, self.vocabulary, frame.index, frame.time)
                    writer.add(frame, result)
                    yield result


def _usable(device: str) -> torch.device:
    try:
        return torch.zeros(1, device=device).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"cannot use the device {device!r}: {str(error).splitlines()[0]}"
        ) from None
