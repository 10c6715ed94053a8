"""A SigLIP or SigLIP 2 model of one resolution: images and sentences in one space."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import torch
from msgspec import Struct, field
from safetensors import SafetensorError
from tokenizers import Tokenizer
from torch import Tensor
from tqdm import tqdm

from mmhoi.checkpoint.hub import is_pinned, model_file
from mmhoi.compat.memory import release_freed_memory
from mmhoi.errors import InputError
from mmhoi.formats.parsing import parse_json, reading, typed
from mmhoi.perception.encoders.sentences import SentenceCache
from mmhoi.perception.encoders.siglip_towers import (
    ImageTower,
    TextTower,
    TowerConfig,
    Weights,
    frozen_linears,
)
from mmhoi.perception.int8.linear import int8_linears
from mmhoi.perception.int8.rounding import read_scales, scales_file

FILES = ("config.json", "tokenizer_config.json", "tokenizer.json", "model.safetensors")
SENTENCES_AT_ONCE = 8


class _Config(Struct):
    text_config: TowerConfig = field(default_factory=TowerConfig)
    vision_config: TowerConfig = field(default_factory=TowerConfig)


class _TokenizerConfig(Struct):
    pad_token: str


class Siglip:
    """It loads when it is first needed. `shared_siglip` makes one for a whole process."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.int8_scales = scales_file(source)
        self._image_towers: dict[tuple[torch.device, torch.dtype], ImageTower] = {}
        self._loading = threading.Lock()
        self._sentences = SentenceCache(self._run_text_tower, source if is_pinned(source) else None)

    @cached_property
    def folder(self) -> Path:
        """Where its files lie, once they are downloaded."""
        try:
            return [model_file(self.source, name) for name in FILES][-1].parent
        except InputError as error:
            cause = str(error).partition(". ")[0]
            raise InputError(
                f"{cause}. This model needs it to look at pictures; --model layout does not"
            ) from None

    @cached_property
    def config(self) -> _Config:
        """The settings of its two towers."""
        with reading(self.folder / "config.json") as file:
            return typed(parse_json(file.read_bytes()), _Config)

    def image_tower(self, device: torch.device, dtype: torch.dtype = torch.float32) -> ImageTower:
        """Return the vision transformer, on a device and with layers of a type."""
        with self._loading:
            if (device, dtype) not in self._image_towers:
                is_int8 = dtype == torch.int8
                linears = (
                    int8_linears(read_scales(self.int8_scales))
                    if is_int8
                    else frozen_linears(dtype)
                )
                with self._weights() as weights:
                    tower = ImageTower(weights, self.config.vision_config, linears)
                self._image_towers[device, dtype] = tower.to(device)
            return self._image_towers[device, dtype]

    @cached_property
    def text_tower(self) -> TextTower:
        """It stays on the CPU, in float32."""
        with self._weights() as weights:
            return TextTower(weights, self.config.text_config)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """It pads each sentence to the one length that the text tower was trained with."""
        with reading(self.folder / "tokenizer_config.json") as file:
            padding = typed(parse_json(file.read_bytes()), _TokenizerConfig).pad_token
        tokenizer = Tokenizer.from_file(str(self.folder / "tokenizer.json"))
        release_freed_memory()  # Parsing takes three times what the tokenizer keeps.
        length = self.text_tower.length
        tokenizer.enable_truncation(length)
        tokenizer.enable_padding(pad_id=tokenizer.token_to_id(padding), length=length)
        return tokenizer

    def unload_text(self) -> None:
        """Free the text tower and the tokenizer, until a new sentence needs them."""
        for name in ("text_tower", "tokenizer"):
            vars(self).pop(name, None)
        release_freed_memory()

    def embed_sentences(self, sentences: Sequence[str]) -> Tensor:
        """Return (S, D) vectors, whose product with an image's is their match, in logits."""
        return torch.from_numpy(self._sentences(sentences))

    @torch.no_grad()
    def _run_text_tower(self, sentences: list[str]) -> np.ndarray:
        tokens = torch.tensor([self.tokenizer.encode(sentence).ids for sentence in sentences])
        parts = tokens.split(SENTENCES_AT_ONCE)
        progress = tqdm(parts, "Reading captions", leave=False, disable=None, delay=2)
        return torch.cat([self.text_tower(part) for part in progress]).numpy()

    @contextmanager
    def _weights(self) -> Iterator[Weights]:
        try:
            yield Weights(self.folder / "model.safetensors")
        except SafetensorError as error:
            raise InputError(f"{self.source}: no whole SigLIP model ({error})") from None


@cache
def shared_siglip(source: str) -> Siglip:
    """Return the one `Siglip` of a hub id."""
    return Siglip(source)
