"""How the frames of a video are joined in time."""

import math
from dataclasses import asdict, dataclass

from mmhoi.errors import InputError


@dataclass(frozen=True)
class VideoSettings:
    """Lengths of time in seconds, so that they mean the same however many frames are taken.

    Attributes:
        smoothing: The time constant with which a pair's scores are averaged.
        max_gap: The longest absence that a track and an episode outlast.
        min_duration: The shortest episode that is reported.
        refresh: The longest that boxes and embeddings are reused where the image has not changed.
            With 0, nothing is skipped.
    """

    smoothing: float = 0.25
    max_gap: float = 1.5
    min_duration: float = 0.4
    refresh: float = 1.0

    def __post_init__(self) -> None:
        for name, seconds in asdict(self).items():
            if not 0 <= seconds < math.inf:
                raise InputError(f"{name} is a number of seconds from 0 up, not {seconds}")
