"""Files from the Hugging Face hub, named as ``hf://owner/model`` or ``hf://owner/model@REV``."""

import re
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from mmhoi.errors import InputError
from mmhoi.notices import notify

HUB_PREFIX = "hf://"
PINNED = re.compile(r"hf://\w[\w.-]*/\w[\w.-]*@[0-9a-f]{40}")


def is_pinned(source: object) -> bool:
    """Tell whether a hub model is named with a commit, so that its files never change."""
    return isinstance(source, str) and bool(PINNED.fullmatch(source))


def is_remote(source: str) -> bool:
    """Tell a hub model or a URL from a local path."""
    return source.startswith((HUB_PREFIX, "http://", "https://"))


def model_file(source: str, file_name: str) -> Path:
    """Return a file of a hub model, or of a folder that holds a model."""
    if source.startswith(HUB_PREFIX):
        return Path(hub_file(source, file_name))
    if not Path(source, file_name).is_file():
        raise InputError(f"{source}: not the folder of a model, as it has no {file_name}")
    return Path(source, file_name)


def hub_file(source: str, file_name: str) -> str:
    """Return the local path of a hub model's file, downloading it the first time."""
    repository, _, revision = source.removeprefix(HUB_PREFIX).partition("@")
    try:
        cached = try_to_load_from_cache(repository, file_name, revision=revision or None)
        if isinstance(cached, str) and is_pinned(source):
            return cached
        if not isinstance(cached, str) and file_name.endswith(".safetensors"):
            notify(f"Downloading the weights of {repository} from the Hugging Face hub, just once")
        return hf_hub_download(repository, file_name, revision=revision or None)
    except Exception as error:  # Each of the hub's transports has errors of its own.
        url = f"https://huggingface.co/{repository}/resolve/{revision or 'main'}/{file_name}"
        raise InputError(
            f"cannot download {url} ({type(error).__name__}). Fetch it another way, and name the "
            "local file instead"
        ) from None
