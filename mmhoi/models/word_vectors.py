"""Vectors for class names, from a word2vec or GloVe file or from a text encoder."""

import codecs
import mmap
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmhoi.checkpoint.hub import HUB_PREFIX, model_file
from mmhoi.errors import InputError
from mmhoi.structures.names import name_key

HEADER = re.compile(rb"[ \t]*\d+ (\d+)[ \t]*(\r\n?|\n)")
NUMBER = re.compile(rb"[-+]?[\d.]+(e[-+]?\d+)?", re.IGNORECASE)

FILES = ("config.json", "tokenizer.json", "model.safetensors")
MULTILINGUAL = "hf://sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def load_word_vectors(source: str, names: Sequence[str]) -> Tensor:
    """Return (names, D) vectors.

    Args:
        source: ``hf://owner/model``, a folder that holds such an encoder, or a file of vectors.
            A name of several words that the file lacks gets the mean of its words.
    """
    if source.startswith(HUB_PREFIX) or Path(source).is_dir():
        return encode_names(source, names)
    words = {name: re.split(r"[\s_]+", name.strip()) for name in names}
    found = _look_up(Path(source), [*names, *(word for name in names for word in words[name])])
    parts = {name: [name] if name in found else words[name] for name in names}
    missing = [name for name in names if any(part not in found for part in parts[name])]
    if missing:
        raise InputError(f"{source}: no vector for {', '.join(map(repr, missing))}")
    vectors = [np.mean([found[part] for part in parts[name]], axis=0) for name in names]
    return torch.from_numpy(np.stack(vectors))


def _look_up(path: Path, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Find names in one pass. A file may hold `Apple` and `apple`; the lower case wins."""
    wanted = {name_key(name) for name in names}
    entries: dict[str, np.ndarray] = {}
    for word, numbers, binary in _entries(path):
        if name_key(word) in wanted and word not in entries:
            entries[word] = _vector(numbers, binary, f"{path}: the vector of {word!r}")
    if len({len(vector) for vector in entries.values()}) > 1:
        raise InputError(f"{path}: its vectors differ in length; is it cut off?")
    by_key = {name_key(word): vector for word, vector in reversed(entries.items())}
    return {
        name: entries.get("_".join(name.lower().split()), by_key[name_key(name)])
        for name in names
        if name_key(name) in by_key
    }


def _vector(numbers: bytes, binary: bool, where: str) -> np.ndarray:
    try:
        vector = np.frombuffer(numbers, "<f4") if binary else np.array(numbers.split(), np.float32)
    except ValueError:
        raise InputError(f"{where} is not a row of numbers") from None
    if not len(vector) or not np.isfinite(vector).all():
        raise InputError(f"{where} is empty or not finite")
    return vector


def _entries(path: Path) -> Iterator[tuple[str, bytes, bool]]:
    """Yield each word, its numbers unparsed, and whether they are binary."""
    if not path.is_file() or not path.stat().st_size:
        raise InputError(f"{path}: no such file of word vectors, or an empty one")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        start = len(codecs.BOM_UTF8) * (data[:3] == codecs.BOM_UTF8)
        data.seek(start)
        header = HEADER.match(data.readline())
        if header:
            start += header.end()
        data.seek(start)
        sample = next(_lines(data), b"").split()[1:]
        data.seek(start)
        if header and not (len(sample) > 1 and all(map(NUMBER.fullmatch, sample))):
            yield from _binary_entries(data, size=4 * int(header[1]))
            return
        for line in _lines(data):
            word, *numbers = line.split(None, 1)
            yield word.decode(errors="replace"), b"".join(numbers), False


def _lines(data: mmap.mmap) -> Iterator[bytes]:
    for piece in iter(data.readline, b""):  # It stops only at LF, and lines may end in CR.
        yield from filter(bytes.strip, piece.splitlines())


def _binary_entries(data: mmap.mmap, size: int) -> Iterator[tuple[str, bytes, bool]]:
    while (space := data.find(b" ")) >= 0:
        word = data.read(space + 1 - data.tell())
        yield word.strip().decode(errors="replace"), data.read(size), True


@torch.no_grad()
def encode_names(source: str, names: Sequence[str]) -> Tensor:
    """Return (names, D) vectors of length 1: the mean of each name's encoded tokens."""
    import transformers  # A slow import, which most models do not need.

    _, tokenizer_file, weights = (model_file(source, name) for name in FILES)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(tokenizer_file))
    tokens = [tokenizer(name.replace("_", " "))["input_ids"] for name in names]
    _refuse_clashes(source, names, tokens)
    with torch.random.fork_rng(devices=[]):  # The model's own starting weights must not shift.
        encoder = transformers.AutoModel.from_pretrained(
            weights.parent, trust_remote_code=False, attn_implementation="eager"
        )
    vectors = [encoder(torch.tensor([own])).last_hidden_state[0].mean(dim=0) for own in tokens]
    return F.normalize(torch.stack(vectors).float())


def _refuse_clashes(source: str, names: Sequence[str], tokens: Sequence[list[int]]) -> None:
    """An encoder reads all words of a script that it lacks as one unknown word."""
    first_with: dict[tuple[int, ...], str] = {}
    for name, own in zip(names, tokens, strict=True):
        other = first_with.setdefault(tuple(own), name)
        if name_key(other) != name_key(name):
            raise InputError(
                f"{source} cannot tell {other!r} from {name!r}. For names in other languages, "
                f"set model.word_vectors={MULTILINGUAL}"
            )
