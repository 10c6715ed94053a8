"""A SigLIP or SigLIP 2 model of one resolution: images and sentences in one space."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn
from tqdm import tqdm

from mmhoi.checkpoint.hub import model_file
from mmhoi.errors import InputError
from mmhoi.perception.frozen import LOADING, loaded_once

FILES = ("config.json", "tokenizer_config.json", "tokenizer.json", "model.safetensors")
LEAST_WEIGHT = 1e-4  # Of a patch outside a mask.
SENTENCES_AT_ONCE = 8
MAX_KEPT_SENTENCES = 2000


class Siglip:
    """It loads when it is first needed. `shared_siglip` makes one for a whole process."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._sentences: dict[str, Tensor] = {}
        self._text_lock = threading.Lock()  # A tokenizer may not be used by two threads at once.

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

    @loaded_once
    def model(self) -> "transformers.SiglipModel":
        """Both towers. The weights are mapped from the file, so an idle tower takes no memory."""
        folder = self.folder
        with _quiet(), torch.random.fork_rng(devices=[]):
            loaded: Any = transformers.SiglipModel.from_pretrained(
                folder, use_safetensors=True, attn_implementation="sdpa", output_loading_info=True
            )
        model, report = loaded
        if missing := sorted(report["missing_keys"]):
            raise InputError(f"{self.source}: no SigLIP model, as it lacks {missing[0]}")
        return model.float().requires_grad_(False).eval()

    @loaded_once
    def tokenizer(self) -> "transformers.PreTrainedTokenizerBase":
        """The text tower's tokenizer."""
        with _quiet():
            return transformers.AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)

    @property
    def side(self) -> int:
        """That of the square images which it reads."""
        return self.model.vision_model.config.image_size

    def image_tower(self, device: torch.device) -> nn.Module:
        """Return the vision transformer, on a device."""
        tower = self.model.vision_model
        with LOADING:
            if tower.device != device:
                tower.to(device)
        return tower

    def embed_images(self, images: Tensor) -> Tensor:
        """Return (K, D) vectors of length 1 for (K, side, side, 3) RGB values from 0 to 255."""
        return F.normalize(self._run_image_tower(images).pooler_output.float())

    def embed_patches(self, images: Tensor) -> Tensor:
        """Return the (K, T, D) patches of such images, as they are before pooling."""
        return self._run_image_tower(images).last_hidden_state.float()

    def pool(self, patches: Tensor, masks: Tensor) -> Tensor:
        """Return (M, D) vectors of length 1 for one image's (T, D) patches, under (M, T) weights.

        This is the tower's own attention pooling. Its one query is fixed, so the patches are
        averaged before they are projected, and a view costs next to nothing.
        """
        head: Any = self.image_tower(patches.device).get_submodule("head")
        attention = head.attention
        shape = 3, attention.num_heads, attention.head_dim
        to_query, to_key, to_value = attention.in_proj_weight.unflatten(0, shape)
        query_bias, _, value_bias = attention.in_proj_bias.unflatten(0, shape)
        query = (to_query @ head.probe[0, 0] + query_bias) * attention.head_dim**-0.5
        logits = (query[:, :, None] * to_key).sum(dim=1) @ patches.T
        weights = (logits[:, None] + masks.clamp(min=LEAST_WEIGHT).log()).softmax(dim=2)
        values = weights @ patches @ to_value.transpose(1, 2) + value_bias[:, None]
        pooled = attention.out_proj(values.transpose(0, 1).flatten(1))
        return F.normalize(pooled + head.mlp(head.layernorm(pooled)))

    def _run_image_tower(self, images: Tensor) -> Any:
        pixels = images.permute(0, 3, 1, 2).float() / 127.5 - 1
        return self.image_tower(images.device)(pixel_values=pixels)

    @torch.no_grad()
    def embed_sentences(self, sentences: Sequence[str]) -> Tensor:
        """Return (S, D) vectors, whose product with an image's is their match, in logits."""
        with self._text_lock:
            known = self._sentences
            if new := [sentence for sentence in dict.fromkeys(sentences) if sentence not in known]:
                known |= zip(new, self._run_text_tower(new), strict=True)
            vectors = torch.stack([known[sentence] for sentence in sentences])
            for oldest in list(known)[:-MAX_KEPT_SENTENCES]:
                del known[oldest]
        return vectors

    def _run_text_tower(self, sentences: list[str]) -> Tensor:
        tower = self.model.text_model
        length = tower.config.max_position_embeddings  # It was trained with this padding.
        tokens = self.tokenizer(sentences, padding="max_length", max_length=length, truncation=True)
        parts = torch.tensor(tokens["input_ids"]).split(SENTENCES_AT_ONCE)
        progress = tqdm(parts, "Reading captions", leave=False, disable=None, delay=2)
        vectors = torch.cat([tower(input_ids=part).pooler_output for part in progress])
        return F.normalize(vectors) * self.model.logit_scale.exp()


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
