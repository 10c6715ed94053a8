"""Downloading a checkpoint into PyTorch's cache. Only a file that passes its check is kept."""

import hashlib
import re
import shutil
from base64 import b64encode
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from typing import TypeVar
from urllib.parse import unquote, urlsplit
from urllib.request import Request, urlopen

import torch
from mmengine.logging import print_log

from mmhoi.errors import InputError
from mmhoi.files import atomic_path, checksum_of, remove_leftovers
from mmhoi.io.address import Address, is_url

TIMEOUT = 30.0  # Seconds of silence after which a download counts as broken off.
# The zoos end a file's name with the start of its SHA-256, but some end with a date.
_HASH_IN_NAME = re.compile(r"-(?!20\d\d[01]\d[0-3]\d\.)([0-9a-f]{8,64})\.\w+$")
_FIRST_BYTES = (b"PK", b"\x80")  # Of a zip file and of a pickle, PyTorch's two formats.

Value = TypeVar("Value")


def downloaded(address: Address) -> Path:
    """Return the cached file of a URL. A missing or wrong one is downloaded first."""
    name = PurePosixPath(urlsplit(address.reveal()).path).name
    stated = _HASH_IN_NAME.search(name)
    if stated is None:  # Many URLs end in the same name, such as `model.pth`.
        name = f"{hashlib.sha256(address.reveal().encode()).hexdigest()[:12]}_{name[-100:]}"
    expected = stated[1] if stated else ""
    path = Path(torch.hub.get_dir(), "checkpoints", name)
    if path.is_file() and not _problem(path, expected):
        return path
    remove_leftovers(path.parent)
    print_log(f"Downloading {address}", "current")
    try:
        with atomic_path(path) as temporary:
            _fetch(address, temporary)
            if problem := _problem(temporary, expected):
                raise OSError(problem)
        return path
    except OSError as error:
        cause = str(error)
    except (HTTPException, ValueError) as error:  # Their texts may repeat the URL.
        cause = type(error).__name__
    raise InputError(
        f"cannot download {address} to {path} ({cause}). Fetch it another way, and name the local "
        "file: --cfg-options model.detector_checkpoint=FILE (load_from=FILE for a detector)"
    )


def without_secrets(source: Value) -> Value | str:
    """Replace a checkpoint's URL by its downloaded file, if it has a login or a token."""
    if not (isinstance(source, str) and is_url(source)):
        return source
    address = Address(source)
    return source if str(address) == source else str(downloaded(address))


def _fetch(address: Address, path: Path) -> None:
    url = urlsplit(address.reveal())
    login, _, host = url.netloc.rpartition("@")
    request = Request(url._replace(netloc=host).geturl())
    if login:
        token = b64encode(unquote(login).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {token}")
    with urlopen(request, timeout=TIMEOUT) as reply, path.open("wb") as file:
        shutil.copyfileobj(reply, file)
        if reply.length:
            raise OSError(f"it broke off {reply.length:,} bytes before the end")


def _problem(path: Path, expected_hash: str) -> str | None:
    with path.open("rb") as file:
        if not file.read(2).startswith(_FIRST_BYTES):
            return "the reply is no checkpoint; it may be the page of a proxy or a login"
    if expected_hash and not checksum_of(path).startswith(expected_hash):
        return f"its SHA-256 does not start with the hash in its name, {expected_hash}"
    return None
