"""Who may use the service, and how much one request may ask."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from ipaddress import ip_address

from mmhoi.errors import InputError

TOKEN_VARIABLE = "MMHOI_TOKEN"
MAX_PHRASE_LENGTH = 300


@dataclass(frozen=True)
class Limits:
    """Each is a flag of the command, as ``--max-megabytes`` is."""

    megabytes: float = 32
    megapixels: float = 64
    phrases: int = 100
    waiting: int = 32
    upload_seconds: float = 60

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not 0 < value < float("inf"):
                raise InputError(f"--max-{name.replace('_', '-')} must be above 0, not {value}")

    def check_phrases(self, texts: Sequence[str]) -> None:
        """Refuse too many phrases, or too long a one."""
        phrases = [choice for text in texts for choice in text.split("|")]
        if len(phrases) > self.phrases:
            raise InputError(f"{len(phrases)} phrases; the limit is {self.phrases}")
        if any(len(phrase) > MAX_PHRASE_LENGTH for phrase in phrases):
            raise InputError(f"a phrase is past the limit of {MAX_PHRASE_LENGTH} characters")


LIMIT_MEANINGS = {
    "megabytes": "the size of a request",
    "megapixels": "the size of an image",
    "phrases": "phrases in a request; each choice of a | b counts",
    "waiting": "requests that wait for their answer at one time",
    "upload_seconds": "the time in which a request must arrive",
}


@dataclass(frozen=True)
class Access:
    """Who may use the service.

    Attributes:
        host: The address or name that it listens on.
        token: What a request must bear. Only on loopback may there be none.
        names: Further names by which clients reach it, such as a proxy's.
    """

    host: str = "127.0.0.1"
    token: str | None = None
    names: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.token and not re.fullmatch(r"[!-~]+", self.token):
            raise InputError(f"{TOKEN_VARIABLE} must be ASCII without spaces, to fit in a header")
        for name in self.names:
            if not re.fullmatch(r"[\w.-]+", name):
                raise InputError(f"--allow-host takes a name with no scheme or port, not {name!r}")
        if not self.token and (self.names or not is_loopback(self.host)):
            raise InputError(
                f"other machines could use this service, so it needs a token: set {TOKEN_VARIABLE} "
                "to a secret, such as the output of `openssl rand -hex 16`"
            )

    def answers_to(self, name: str) -> bool:
        """Tell whether a request may be addressed to this name.

        Another site can point a name of its own at us, but it cannot own one of our addresses.
        """
        if is_loopback(name) or self.lists(name):
            return True
        return not is_loopback(self.host) and (name == self.host.lower() or _is_address(name))

    def lists(self, name: str) -> bool:
        """Tell whether a name is among `names`."""
        return name in map(str.lower, self.names)


def is_loopback(name: str) -> bool:
    """Tell whether a name or an address leads only to this machine."""
    return name.lower() == "localhost" or (_is_address(name) and ip_address(name).is_loopback)


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True
