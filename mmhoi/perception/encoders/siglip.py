"""A SigLIP or SigLIP 2 model of one resolution: pictures and sentences in one space."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn
from tqdm import tqdm

from mmhoi.checkpoint.hub import model_file
from mmhoi.errors import InputError
from mmhoi.perception.crops import crop_pixels

FILES = ("config.json", "tokenizer_config.json", "tokenizer.json", "model.safetensors")
SENTENCES_AT_ONCE = 8


class Siglip:
    """Each tower loads when it is first needed. `shared_siglip` makes one for a whole process."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._sentences: dict[str, Tensor] = {}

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
    def image_tower(self) -> nn.Module:
        """The vision transformer."""
        return self._load().vision_model

    @property
    def side(self) -> int:
        """That of the square pictures which it reads."""
        return self.image_tower.config.image_size  # type: ignore[union-attr, return-value]

    def pixels(self, picture: np.ndarray, regions: np.ndarray) -> Tensor:
        """Return the (K, 3, side, side) input for (K, 4) regions of a BGR picture."""
        return scaled_pixels(torch.from_numpy(crop_pixels(picture, regions, self.side)))

    def embed_pixels(self, pixels: Tensor, device: torch.device) -> Tensor:
        """Return (K, D) vectors of length 1."""
        tower = self.image_tower
        if next(tower.parameters()).device != device:
            tower.to(device)
        return F.normalize(tower(pixel_values=pixels.to(device)).pooler_output.float())

    @torch.no_grad()
    def embed_sentences(self, sentences: Sequence[str]) -> Tensor:
        """Return (S, D) vectors, whose product with a picture's is their match, in logits."""
        new = [one for one in dict.fromkeys(sentences) if one not in self._sentences]
        if new:
            self._sentences |= zip(new, self._read(new), strict=True)
        return torch.stack([self._sentences[one] for one in sentences])

    def _read(self, sentences: list[str]) -> Tensor:
        """The text tower takes a gigabyte and is seldom needed again, so it is not kept."""
        model = self._load()
        with _quiet():
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                self.folder, trust_remote_code=False
            )
        length = model.text_model.config.max_position_embeddings  # It was trained so padded.
        tokens = tokenizer(sentences, padding="max_length", max_length=length, truncation=True)
        parts = torch.tensor(tokens["input_ids"]).split(SENTENCES_AT_ONCE)
        shown = tqdm(parts, "Reading captions", leave=False, disable=None, delay=2)
        vectors = torch.cat([model.text_model(input_ids=part).pooler_output for part in shown])
        return F.normalize(vectors) * model.logit_scale.exp()

    def _load(self) -> "transformers.SiglipModel":
        """The weights are mapped from the file, so a tower that does not run takes no memory."""
        folder = self.folder
        with _quiet(), torch.random.fork_rng(devices=[]):
            loaded: Any = transformers.SiglipModel.from_pretrained(
                folder, use_safetensors=True, attn_implementation="sdpa", output_loading_info=True
            )
        model, report = loaded
        if missing := sorted(report["missing_keys"]):
            raise InputError(f"{self.source}: no SigLIP model, as it lacks {missing[0]}")
        return model.float().requires_grad_(False).eval()


def scaled_pixels(crops: Tensor) -> Tensor:
    """Return the (K, 3, side, side) input of the picture tower, from `crop_pixels`."""
    return crops.permute(0, 3, 1, 2).float() / 127.5 - 1


@cache
def shared_siglip(source: str) -> Siglip:
    """Return the one `Siglip` of a hub id."""
    return Siglip(source)


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the bar of each load, and warnings about token ids that SigLIP never uses."""
    logging = transformers.utils.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
