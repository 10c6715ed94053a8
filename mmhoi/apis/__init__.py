"""Inference from Python. Each name is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mmhoi.apis.building import init_model
    from mmhoi.apis.inferencer import HOIInferencer
    from mmhoi.apis.teaching import teach
    from mmhoi.inference.results import HOIResult
    from mmhoi.io.sources import Video
    from mmhoi.structures.episodes import Episode
    from mmhoi.video.settings import VideoSettings

__all__ = ["Episode", "HOIInferencer", "HOIResult", "Video", "VideoSettings", "init_model", "teach"]

_MODULES = {
    "Episode": "mmhoi.structures.episodes",
    "HOIInferencer": "mmhoi.apis.inferencer",
    "HOIResult": "mmhoi.inference.results",
    "Video": "mmhoi.io.sources",
    "VideoSettings": "mmhoi.video.settings",
    "init_model": "mmhoi.apis.building",
    "teach": "mmhoi.apis.teaching",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
