"""The weights in UPT's and PViC's released files, under the names and in the shapes of ours."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from mmhoi.checkpoint.detr_weights import detr_to_mmdet, rename
from mmhoi.checkpoint.released import WEIGHTS, released_model
from mmhoi.errors import InputError, cause_of

Weights = dict[str, Tensor]

DETECTOR = "detector."
UPT_HEADS = 8
UPT_BRANCHES = 16
UPT_LAYERS = 2

UPT_NAMES = (
    (r"^interaction_head\.", ""),
    (r"^box_pair_predictor\.", "classifier."),
    (r"^spatial_head\.", "spatial."),
    (r"^coop_layer\.mod_enc\.", "cooperative."),
    (r"^comp_layer\.(attention\.(attention|output)\.)?", "competitive."),
    (r"\.ffn\.ffn\.", ".feed_forward.layers."),
    (r"\.ffn\.norm\.", ".feed_forward.norm."),
)
PVIC_NAMES = (
    (r"^binary_classifier\.", "classifier."),
    # Since torchvision 0.13, a pyramid's convolution has one more level in its name.
    (r"^feature_head\.fpn\.inner_blocks\.0\.(0\.)?", "context.reduce."),
    (r"^feature_head\.fpn\.layer_blocks\.0\.(0\.)?", "context.smooth."),
    (r"^feature_head\.layers\.1\.blocks\.0\.", "context.swin."),
    (r"^ho_matcher\.", ""),
    (r"^ref_anchor_head\.", "reference_sides."),
    (r"^spatial_head\.", "spatial."),
    (r"^mmf\.fc1\.", "fusion.appearance."),
    (r"^mmf\.ln1\.", "fusion.appearance_norm."),
    (r"^mmf\.fc2\.", "fusion.spatial."),
    (r"^mmf\.ln2\.", "fusion.spatial_norm."),
    (r"^mmf\.mlp\.", "fusion.layers."),
    (r"^decoder\.norm\.", "norm."),
    (r"^(encoder|decoder)\.layers\.", r"\1."),
    (r"\.qk_attn_qpos_proj\.", ".centre_position."),
    (r"\.qk_attn_kpos_proj\.", ".cell_position."),
    (r"\.(q_attn_)?qpos_proj\.", ".query_position."),
    (r"\.(q_attn_)?kpos_proj\.", ".key_position."),
    (r"\.qk_attn[._]", ".cross_attention."),
    (r"^(\w+coder\.\d)\.(q_attn[._]|attn\.)?(?=(out|[qkv])_proj)", r"\1.attention."),
    (r"\.q_proj\.", ".query."),
    (r"\.k_proj\.", ".key."),
    (r"\.v_proj\.", ".value."),
    (r"\.out_proj\.", ".output."),
    (r"\.ln1\.", ".attention.norm."),
    (r"^(decoder\.\d)\.ln2\.", r"\1.cross_attention.norm."),
    (r"\.ln[23]\.", ".feed_forward.norm."),
    (r"\.ffn\.", ".feed_forward.layers."),
)


def as_our_checkpoint(checkpoint: Mapping[str, Any], head: str, source: object) -> dict[str, Any]:
    """Return a released file as a checkpoint of ours that holds a model, and no training state."""
    model = released_model(checkpoint, head, source)
    try:
        weights = checkpoint[WEIGHTS]
        own = {key: weight for key, weight in weights.items() if not key.startswith(DETECTOR)}
        detector = {k.removeprefix(DETECTOR): w for k, w in weights.items() if k not in own}
        parts = {
            "detector.model.": detr_to_mmdet(detector),
            "network.head.": _upt_weights(own) if head == "UPTHead" else _pvic_weights(own),
        }
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        name = head.removesuffix("Head")
        raise InputError(f"{source}: its weights do not fit {name} ({cause_of(error)})") from None
    return {
        "meta": {"model": model, "pipeline": [{"type": "PackHOIInputs"}]},
        "state_dict": {
            prefix + key: weight for prefix, part in parts.items() for key, weight in part.items()
        },
    }


def _upt_weights(released: Weights) -> Weights:
    """Join the lists of small layers: the branches of a fusion, and the heads of attention."""
    weights = rename(released, UPT_NAMES)

    def take(layers: str, count: int, kind: str) -> Tensor:
        return torch.stack([weights.pop(f"{layers}.{index}.{kind}") for index in range(count)])

    for old, new in (("mbf", "pair"), ("mbf_g", "image")):
        for kind in ("weight", "bias"):
            fc1, fc2, fc3 = (take(f"{old}.fc_{n}", UPT_BRANCHES, kind) for n in (1, 2, 3))
            weights[f"{new}_appearance.{kind}"] = fc1.flatten(0, 1)
            weights[f"{new}_fusion.spatial.{kind}"] = fc2.flatten(0, 1)
            summed = fc3.transpose(0, 1).flatten(1) if kind == "weight" else fc3.sum(dim=0)
            weights[f"{new}_fusion.output.{kind}"] = summed
    for index in range(UPT_LAYERS):
        layer = f"cooperative.{index}"
        # The receiver's weights and the bias cancel in the softmax.
        sender, _, pair = take(f"{layer}.attn", UPT_HEADS, "weight")[:, 0].chunk(3, dim=1)
        take(f"{layer}.attn", UPT_HEADS, "bias")
        weights[f"{layer}.sender_attention"] = sender
        weights[f"{layer}.pair_attention"] = pair
        for kind in ("weight", "bias"):
            weights[f"{layer}.message_{kind}"] = take(f"{layer}.message", UPT_HEADS, kind)
    return weights


def _pvic_weights(released: Weights) -> Weights:
    weights = rename(released, PVIC_NAMES)
    weights["context.reduce.weight"] = weights["context.reduce.weight"].flatten(1)
    return weights
