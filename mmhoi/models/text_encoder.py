"""A BERT sentence encoder on PyTorch's own layers.

The `transformers` package is not used: where it is installed, MMDetection imports it at every
start, and its versions move faster than MMDetection's.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor, nn

from mmhoi.errors import InputError
from mmhoi.models.hub import HUB_PREFIX, hub_file

FILES = ("config.json", "tokenizer.json", "model.safetensors")
LAYER_PARTS = {
    "self_attn.out_proj.": "attention.output.dense",
    "norm1.": "attention.output.LayerNorm",
    "linear1.": "intermediate.dense",
    "linear2.": "output.dense",
    "norm2.": "output.LayerNorm",
}


@torch.no_grad()
def encode_names(source: str, names: Sequence[str]) -> Tensor:
    """Return (names, D) vectors of length 1: the mean of each name's encoded tokens."""
    on_hub = source.startswith(HUB_PREFIX)
    paths = [hub_file(source, name) if on_hub else str(Path(source, name)) for name in FILES]
    config = json.loads(Path(paths[0]).read_bytes())
    if config.get("model_type") != "bert":
        raise InputError(f"{source}: a {config.get('model_type')} model, where BERT is needed")
    weights = load_file(paths[2])
    tokenizer: Any = Tokenizer.from_file(paths[1])
    if hasattr(tokenizer, "compile"):  # From tokenizers 1.0 on.
        tokenizer = tokenizer.compile()
    with torch.random.fork_rng(devices=[]):  # The model's own starting weights must not shift.
        layers = [_layer(config, weights, index) for index in range(config["num_hidden_layers"])]
    vectors = []
    for name in names:
        encoding = tokenizer.encode(name.replace("_", " "))
        tokens = torch.tensor(list(encoding.ids)[: sum(encoding.attention_mask)])
        vectors.append(nn.Sequential(*layers)(_embed(config, weights, tokens)).mean(dim=0))
    return F.normalize(torch.stack(vectors))


def _embed(config: dict[str, Any], weights: dict[str, Tensor], tokens: Tensor) -> Tensor:
    summed = (
        weights["embeddings.word_embeddings.weight"][tokens]
        + weights["embeddings.position_embeddings.weight"][: len(tokens)]
        + weights["embeddings.token_type_embeddings.weight"][0]
    )
    scale, shift = weights["embeddings.LayerNorm.weight"], weights["embeddings.LayerNorm.bias"]
    return F.layer_norm(summed, scale.shape, scale, shift, config["layer_norm_eps"])


def _layer(config: dict[str, Any], weights: dict[str, Tensor], index: int) -> nn.Module:
    layer = nn.TransformerEncoderLayer(
        config["hidden_size"],
        config["num_attention_heads"],
        config["intermediate_size"],
        activation=config["hidden_act"],
        layer_norm_eps=config["layer_norm_eps"],
    )
    prefix = f"encoder.layer.{index}"
    state: dict[str, Tensor] = {}
    for kind in ("weight", "bias"):
        state |= {ours + kind: weights[f"{prefix}.{n}.{kind}"] for ours, n in LAYER_PARTS.items()}
        state[f"self_attn.in_proj_{kind}"] = torch.cat(
            [weights[f"{prefix}.attention.self.{n}.{kind}"] for n in ("query", "key", "value")]
        )
    layer.load_state_dict(state)
    return layer.eval()
