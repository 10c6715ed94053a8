"""Inference from Python. Each name is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mmhoi.apis.building import init_model
    from mmhoi.apis.indexing import index
    from mmhoi.apis.inferencer import HOIInferencer
    from mmhoi.apis.teaching import teach
    from mmhoi.index.archive import Archive
    from mmhoi.index.hits import Hit
    from mmhoi.inference.results import HOIResult
    from mmhoi.io.sources import Video
    from mmhoi.structures.episodes import Episode
    from mmhoi.video.settings import VideoSettings

__all__ = [
    "Archive",
    "Episode",
    "HOIInferencer",
    "HOIResult",
    "Hit",
    "Video",
    "VideoSettings",
    "index",
    "init_model",
    "teach",
]

_MODULES = {
    "Archive": "mmhoi.index.archive",
    "Episode": "mmhoi.structures.episodes",
    "HOIInferencer": "mmhoi.apis.inferencer",
    "HOIResult": "mmhoi.inference.results",
    "Hit": "mmhoi.index.hits",
    "Video": "mmhoi.io.sources",
    "VideoSettings": "mmhoi.video.settings",
    "index": "mmhoi.apis.indexing",
    "init_model": "mmhoi.apis.building",
    "teach": "mmhoi.apis.teaching",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
