"""Files from the Hugging Face hub, named as ``hf://owner/model``."""

from huggingface_hub import hf_hub_download

from mmhoi.errors import InputError

HUB_PREFIX = "hf://"


def hub_file(source: str, file_name: str) -> str:
    """Return the local path of a hub model's file, downloading it the first time."""
    repository = source.removeprefix(HUB_PREFIX)
    try:
        return hf_hub_download(repository, file_name)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot download https://huggingface.co/{repository}/resolve/main/{file_name} "
            f"({type(error).__name__}). Fetch it another way, and name the local file instead"
        ) from None
