"""SigLIP's two transformers, for inference. `transformers` is their slow twin in the tests.

Importing its model takes as long as all else before the first result, and its layers would each
have to be replaced by faster ones.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from msgspec import Struct
from safetensors import safe_open
from torch import Tensor, nn

from mmhoi.perception.layers import Activation, FrozenLinear, attend

KINDS = ("weight", "bias")
LEAST_WEIGHT = 1e-4  # Of a patch outside a mask.

# From a layer's name, its weight and bias, and its activation, to the layer.
MakeLinear = Callable[[str, Tensor, Tensor, Activation], nn.Module]


class Weights(NamedTuple):
    """The tensors of one part of a model. Each maps the file anew, so keep only copies."""

    file: Path
    prefix: str = ""

    def read(self, name: str) -> Tensor:
        """Return one, by its name within the part."""
        with safe_open(self.file, "pt") as opened:
            return opened.get_tensor(self.prefix + name)

    def under(self, name: str) -> "Weights":
        """Return those of a part of this part."""
        return self._replace(prefix=f"{self.prefix}{name}.")


class TowerConfig(Struct):
    """What the weights' shapes do not tell. A ``config.json`` leaves out these defaults."""

    num_attention_heads: int = 12
    num_hidden_layers: int = 12
    image_size: int = 224
    layer_norm_eps: float = 1e-6
    hidden_act: Literal["gelu_pytorch_tanh"] = "gelu_pytorch_tanh"


def frozen_linears(dtype: torch.dtype) -> MakeLinear:
    """Return a maker of layers that compute in one type. The first and last stay in float32."""

    def make(name: str, weight: Tensor, bias: Tensor, activation: Activation) -> nn.Module:
        own_dtype = dtype if name.startswith("layers.") else torch.float32
        return FrozenLinear(weight, bias, own_dtype, activation)

    return make


class Layer(nn.Module):
    """Attention and an MLP. The norms and the residual sums stay in float32."""

    def __init__(
        self, weights: Weights, number: int, config: TowerConfig, make_linear: MakeLinear
    ) -> None:
        super().__init__()
        weights = weights.under(f"encoder.layers.{number}")

        def linear(name: str, *parts: str) -> nn.Module:
            weight, bias = (_joined(weights, parts, kind) for kind in KINDS)
            activation: Activation = "gelu" if name == "widen" else "none"
            return make_linear(f"layers.{number}.{name}", weight, bias, activation)

        self.heads = config.num_attention_heads
        self.attention_norm = _norm(weights, "layer_norm1", config)
        self.project = linear("project", *(f"self_attn.{one}_proj" for one in "qkv"))
        self.merge = linear("merge", "self_attn.out_proj")
        self.mlp_norm = _norm(weights, "layer_norm2", config)
        self.widen = linear("widen", "mlp.fc1")
        self.narrow = linear("narrow", "mlp.fc2")

    def forward(self, tokens: Tensor) -> Tensor:
        """Update (B, T, D) tokens."""
        query, key, value = self.project(self.attention_norm(tokens)).chunk(3, dim=2)
        tokens = tokens + self.merge(attend(query, key, value, self.heads))
        return tokens + self.narrow(self.widen(self.mlp_norm(tokens)))


class TextTower(nn.Module):
    """From (S, `length`) tokens to (S, D) vectors, whose product with an image's is a logit."""

    def __init__(self, weights: Weights, config: TowerConfig) -> None:
        super().__init__()
        self.scale = float(weights.read("logit_scale").exp())
        weights = weights.under("text_model")
        # It stays mapped from the file, so only the rows that are read take memory.
        self.words = weights.read("embeddings.token_embedding.weight")
        self.positions = _own(weights.read("embeddings.position_embedding.weight"))
        self.length = len(self.positions)
        make_linear = frozen_linears(torch.float32)
        self.layers = _layers(weights, config, make_linear)
        self.norm = _norm(weights, "final_layer_norm", config)
        self.head = _linear(weights, "head", make_linear)

    def forward(self, tokens: Tensor) -> Tensor:
        last = self.layers(self.words[tokens].float() + self.positions)[:, -1]
        return F.normalize(self.head(self.norm(last))) * self.scale


class ImageTower(nn.Module):
    """Its images are (K, side, side, 3) RGB values from 0 to 255."""

    def __init__(self, weights: Weights, config: TowerConfig, make_linear: MakeLinear) -> None:
        super().__init__()
        weights = weights.under("vision_model")
        # A convolution whose windows do not overlap is a linear layer on each patch's pixels.
        kernel, bias = (weights.read(f"embeddings.patch_embedding.{kind}") for kind in KINDS)
        self.patch_side = kernel.shape[2]
        self.patches_per_side = config.image_size // self.patch_side
        self.from_pixels = make_linear("pixels", kernel.movedim(1, 3).flatten(1), bias, "none")
        self.positions = _own(weights.read("embeddings.position_embedding.weight"))
        self.layers = _layers(weights, config, make_linear)
        self.norm = _norm(weights, "post_layernorm", config)

        # The pooling has one fixed query, so a patch's logit for each head is a linear function.
        shape = 3, config.num_attention_heads, -1
        to_query, to_key, to_value = weights.read("head.attention.in_proj_weight").unflatten(
            0, shape
        )
        query_bias, _, value_bias = weights.read("head.attention.in_proj_bias").unflatten(0, shape)
        query = to_query.float() @ weights.read("head.probe")[0, 0].float() + query_bias
        self.to_logits = _own((query[:, :, None] * to_key).sum(dim=1) / query.shape[1] ** 0.5)
        self.to_value = _own(to_value.transpose(1, 2))
        self.value_bias = _own(value_bias[:, None])
        self.pool_merge = _linear(weights, "head.attention.out_proj", make_linear)
        self.pool_mlp = nn.Sequential(
            _norm(weights, "head.layernorm", config),
            _linear(weights, "head.mlp.fc1", make_linear, "gelu"),
            _linear(weights, "head.mlp.fc2", make_linear),
        )

    def embed_patches(self, images: Tensor) -> Tensor:
        """Return the (K, T, D) patches, as they are before pooling."""
        count, side = self.patches_per_side, self.patch_side
        whole = images[:, : count * side, : count * side]
        patches = whole.reshape(-1, count, side, count, side * 3).transpose(2, 3)
        pixels = patches.reshape(-1, count**2, side**2 * 3).float() / 127.5 - 1
        return self.norm(self.layers(self.from_pixels(pixels) + self.positions))

    def embed_images(self, images: Tensor) -> Tensor:
        """Return (K, D) vectors of length 1."""
        patches = self.embed_patches(images)
        weights = (self.to_logits @ patches.transpose(1, 2)).softmax(dim=2)
        return self._from_means((weights @ patches).transpose(0, 1))

    def pool(self, patches: Tensor, masks: Tensor) -> Tensor:
        """Return (M, D) vectors of length 1 for one image's (T, D) patches, under (M, T) weights.

        The patches are averaged before they are projected, so a view costs next to nothing.
        """
        logits = (self.to_logits @ patches.T)[:, None] + masks.clamp(min=LEAST_WEIGHT).log()
        return self._from_means(logits.softmax(dim=2) @ patches)

    def _from_means(self, means: Tensor) -> Tensor:
        """Finish the pooling, given each head's (heads, M, D) weighted means of the patches."""
        values = means @ self.to_value + self.value_bias
        pooled = self.pool_merge(values.transpose(0, 1).flatten(1)).float()
        return F.normalize(pooled + self.pool_mlp(pooled))


def _layers(weights: Weights, config: TowerConfig, make_linear: MakeLinear) -> nn.Sequential:
    numbers = range(config.num_hidden_layers)
    return nn.Sequential(*(Layer(weights, number, config, make_linear) for number in numbers))


def _joined(weights: Weights, parts: Sequence[str], kind: str) -> Tensor:
    tensors = [weights.read(f"{part}.{kind}") for part in parts]
    return torch.cat(tensors) if len(tensors) > 1 else tensors[0]


def _norm(weights: Weights, name: str, config: TowerConfig) -> nn.LayerNorm:
    norm = nn.LayerNorm(len(weights.read(f"{name}.weight")), config.layer_norm_eps)
    norm.load_state_dict({kind: weights.read(f"{name}.{kind}") for kind in KINDS})
    return norm.requires_grad_(False)


def _linear(
    weights: Weights, name: str, make_linear: MakeLinear, activation: Activation = "none"
) -> nn.Module:
    weight, bias = (weights.read(f"{name}.{kind}") for kind in KINDS)
    return make_linear(name, weight, bias, activation)


def _own(weight: Tensor) -> nn.Parameter:
    """Return a copy, so that the file's mapping is let go."""
    return nn.Parameter(weight.to(torch.float32, copy=True), requires_grad=False)
