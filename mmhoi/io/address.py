"""`Address`: a URL that keeps its password to itself."""

import os
import re
from pathlib import PurePosixPath
from urllib.parse import quote

from mmhoi.errors import InputError

SCHEMES = ("http", "https", "rtsp", "rtsps", "rtmp", "rtmps", "rtp", "tcp", "udp")
MAX_NAME_LENGTH = 150
UNNAMED = "stream"  # The name of an address in which no part is certain to be public.

_URL = re.compile(rf"({'|'.join(SCHEMES)})://(.*)", re.IGNORECASE | re.ASCII | re.DOTALL)
_HOST = re.compile(r"([\w.-]*|\[[\w:.%]+\])(:[0-9]{1,5})?")
_PLAIN_SEGMENT = re.compile(r"(?:[\w .+()-]|%20|%[89a-f][0-9a-f])*", re.IGNORECASE)
_SECRET_WORD = re.compile(
    r"passw|(?<![a-z])(pass|pwd?|user(name)?|login|auth|(api)?key|token|secret)(?![a-z])",
    re.IGNORECASE,
)
# A long run of letters and digits, or a UUID. One that is followed by a suffix is a file's name.
_TOKEN = re.compile(
    r"((?=[a-z]*[0-9])(?=[0-9]*[a-z])[a-z0-9]{16}|[0-9a-f]{8}(-[0-9a-f]{4}){3})[^.]*$",
    re.IGNORECASE,
)
_LOGIN = re.compile(r"(?![a-z]:[\\/])[^@]*:.*@", re.IGNORECASE | re.DOTALL)
_URL_SIGNS = re.compile(r"\W*\w{2,}:[\\/]|[^/?]+[/?].*=|[^/]*@.*/", re.DOTALL)


class Address:
    """The URL of a stream or a file. Only `reveal` gives the whole of it.

    >>> Address("rtsp://admin:Summer#2024@10.0.0.7:554/door?token=abc")
    Address('rtsp://10.0.0.7:554/door')

    Attributes:
        name: The host and the public start of the path, usable as a file name.
        suffix: That of the path, in lower case.
    """

    __slots__ = ("_public", "_url", "name", "scheme", "suffix")

    def __init__(self, text: str) -> None:
        url = _URL.fullmatch(text.strip())
        if url is None:
            raise InputError(f"a URL must start with one of {', '.join(SCHEMES)}, and then ://")
        if not url[2].isprintable():
            raise InputError("a URL cannot hold a line break or another control character")
        self.scheme = url[1].lower()
        login, host, rest = _split(url[2])
        escaped_login = quote(login, safe="%:!$&'()*+,;=") + "@" * bool(login)
        self._url = f"{self.scheme}://{escaped_login}{host}{rest}"

        path = re.split(r"[?#]", rest)[0]
        self.suffix = PurePosixPath(path).suffix.lower()
        # In `admin:12/34@host`, what reads as a host and a path may be a login.
        is_ambiguous = "@" in rest and (login or ":" in host)
        parts = [] if is_ambiguous else [host, *_public_segments(path, self.scheme)]
        self._public = f"{self.scheme}://{'/'.join(parts)}"
        name = "_".join(filter(None, parts)).replace(":", "_").lstrip(".")
        self.name = name.encode()[:MAX_NAME_LENGTH].decode(errors="ignore") or UNNAMED

    def reveal(self) -> str:
        """Return the whole URL. It is for the call that opens it, and for nothing else."""
        return self._url

    def __str__(self) -> str:
        return self._public

    def __repr__(self) -> str:
        return f"Address({self._public!r})"


def is_url(text: str) -> bool:
    """Tell whether the text starts with a known scheme."""
    return bool(_URL.fullmatch(text.strip()))


def may_be_address(text: str) -> bool:
    """Tell whether the text is a URL, or is no path and looks like a mistyped one."""
    if is_url(text):
        return True
    # Unlike `Path`, `os.path` raises no error, which would repeat the text, if it is too long.
    if os.path.lexists(text):
        return False
    first_folder = text.partition("/")[0] or "/"
    in_a_folder = os.path.isdir(first_folder)  # noqa: PTH112
    return bool(_LOGIN.match(text) or (_URL_SIGNS.match(text) and not in_a_folder))


def _split(text: str) -> tuple[str, str, str]:
    """Return the login, the host with its port, and the rest. A password need not be escaped."""
    authority = re.split(r"[/?]", text)[0]
    login = authority.rpartition("@")[0]
    host, rest = _host_and_rest(text[len(login) + ("@" in authority) :])
    if not _HOST.fullmatch(host) and text.count("@") == 1:  # The password has a / or a ?.
        login, _, after = text.partition("@")
        host, rest = _host_and_rest(after)
    if not _HOST.fullmatch(host):
        raise InputError(
            "a URL has no valid host and port. In a password, write @ as %40, / as %2F and ? as %3F"
        )
    return login, host, rest


def _host_and_rest(text: str) -> tuple[str, str]:
    host = re.split(r"[/?#]", text)[0]
    return host, text[len(host) :]


def _public_segments(path: str, scheme: str) -> list[str]:
    """Return the path's parts up to the first that may be a secret: cameras put logins there."""
    segments = []
    for segment in filter(None, path.split("/")):
        is_plain = len(segment) <= MAX_NAME_LENGTH and _PLAIN_SEGMENT.fullmatch(segment)
        if not is_plain or _SECRET_WORD.search(segment) or _TOKEN.search(segment):
            break
        segments.append(segment)
    # In RTMP, the stream's key follows the application's name.
    return segments[:1] if scheme.startswith("rtmp") else segments
