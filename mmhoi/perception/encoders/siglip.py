"""A SigLIP or SigLIP 2 model of one resolution: images and sentences in one space."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn
from tqdm import tqdm

from mmhoi.checkpoint.hub import is_pinned, model_file
from mmhoi.errors import InputError
from mmhoi.perception.encoders.sentences import SentenceCache
from mmhoi.perception.frozen import LOADING, loaded_once
from mmhoi.perception.precision import FrozenLinear

FILES = ("config.json", "tokenizer_config.json", "tokenizer.json", "model.safetensors")
LEAST_WEIGHT = 1e-4  # Of a patch outside a mask.
SENTENCES_AT_ONCE = 8


class Siglip:
    """It loads when it is first needed. `shared_siglip` makes one for a whole process."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._image_towers: dict[tuple[torch.device, torch.dtype], ImageTower] = {}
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

    @loaded_once
    def side(self) -> int:
        """That of the square images which it reads."""
        with _quiet():
            config: Any = transformers.SiglipVisionConfig.from_pretrained(self.folder)
        return config.image_size

    def image_tower(self, device: torch.device, dtype: torch.dtype = torch.float32) -> "ImageTower":
        """Return the vision transformer, on a device and with layers of a type."""
        with LOADING:
            if (device, dtype) not in self._image_towers:
                network = self._load().vision_model
                _use_frozen_layers(network, dtype)
                for weight in network.parameters():
                    if weight.dtype != dtype:  # Once all are copies, the file's pages are let go.
                        weight.data = weight.data.clone()
                self._image_towers[device, dtype] = ImageTower(network.to(device))
            return self._image_towers[device, dtype]

    @loaded_once
    def text_tower(self) -> "transformers.SiglipModel":
        """The model less its image tower. It stays on the CPU, in float32."""
        model = self._load()
        del model.vision_model
        _use_frozen_layers(model.text_model, torch.float32)
        return model

    @loaded_once
    def tokenizer(self) -> "transformers.PreTrainedTokenizerBase":
        """The text tower's tokenizer."""
        with _quiet():
            return transformers.AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)

    def embed_sentences(self, sentences: Sequence[str]) -> Tensor:
        """Return (S, D) vectors, whose product with an image's is their match, in logits."""
        return torch.from_numpy(self._sentences(sentences))

    @torch.no_grad()
    def _run_text_tower(self, sentences: list[str]) -> np.ndarray:
        tower = self.text_tower.text_model
        length = tower.config.max_position_embeddings  # It was trained with this padding.
        tokens = self.tokenizer(sentences, padding="max_length", max_length=length, truncation=True)
        parts = torch.tensor(tokens["input_ids"]).split(SENTENCES_AT_ONCE)
        progress = tqdm(parts, "Reading captions", leave=False, disable=None, delay=2)
        vectors = torch.cat([tower(input_ids=part).pooler_output for part in progress])
        return (F.normalize(vectors) * self.text_tower.logit_scale.exp()).numpy()

    def _load(self) -> "transformers.SiglipModel":
        """The weights are mapped from the file, so those that are never read take no memory."""
        folder = self.folder
        with _quiet(), torch.random.fork_rng(devices=[]):
            loaded: Any = transformers.SiglipModel.from_pretrained(
                folder, use_safetensors=True, attn_implementation="sdpa", output_loading_info=True
            )
        model, report = loaded
        if missing := sorted(report["missing_keys"]):
            raise InputError(f"{self.source}: no SigLIP model, as it lacks {missing[0]}")
        return model.float().requires_grad_(False).eval()


@dataclass(frozen=True)
class ImageTower:
    """SigLIP's vision transformer. Its images are (K, side, side, 3) RGB values from 0 to 255."""

    network: Any

    def embed_images(self, images: Tensor) -> Tensor:
        """Return (K, D) vectors of length 1."""
        return F.normalize(self.network.head(self.embed_patches(images)).float())

    def embed_patches(self, images: Tensor) -> Tensor:
        """Return the (K, T, D) patches, as they are before pooling."""
        network = self.network
        tokens = network.embeddings(images.permute(0, 3, 1, 2).float() / 127.5 - 1)
        return network.post_layernorm(network.encoder(tokens).last_hidden_state).float()

    def pool(self, patches: Tensor, masks: Tensor) -> Tensor:
        """Return (M, D) vectors of length 1 for one image's (T, D) patches, under (M, T) weights.

        This is the tower's own attention pooling. Its one query is fixed, so the patches are
        averaged before they are projected, and a view costs next to nothing.
        """
        head = self.network.head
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


@cache
def shared_siglip(source: str) -> Siglip:
    """Return the one `Siglip` of a hub id."""
    return Siglip(source)


def _use_frozen_layers(tower: Any, dtype: torch.dtype) -> None:
    """Make a tower's products in ``dtype``. Its norms and its residual sums stay in float32."""
    has_tanh_gelu = tower.config.hidden_act == "gelu_pytorch_tanh"
    for layer in tower.encoder.layers:
        attention = layer.self_attn
        for name in ("q_proj", "k_proj", "v_proj", "out_proj"):
            setattr(attention, name, FrozenLinear(getattr(attention, name), dtype))
        layer.mlp.fc1 = FrozenLinear(layer.mlp.fc1, dtype, has_tanh_gelu)
        layer.mlp.fc2 = FrozenLinear(layer.mlp.fc2, dtype)
        if has_tanh_gelu:
            layer.mlp.activation_fn = nn.Identity()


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
