"""DETR's weights, from Hugging Face's or the original layout into MMDetection's."""

import re

import torch
from torch import Tensor

from mmhoi.structures.coco import COCO_NAME_OF_ID

SPARSE_COCO_ROWS = 92  # COCO's ids 0 to 90, then "no object"

HUB_TO_ORIGINAL = (
    (r"^model\.backbone\.conv_encoder\.model\.", "backbone.0.body."),
    (r"^model\.input_projection\.", "input_proj."),
    (r"^model\.query_position_embeddings\.", "query_embed."),
    (r"^model\.decoder\.layernorm\.", "transformer.decoder.norm."),
    (r"^model\.", "transformer."),
    (r"^class_labels_classifier\.", "class_embed."),
    (r"^bbox_predictor\.", "bbox_embed."),
    (r"\.self_attn_layer_norm\.", ".norm1."),
    (r"\.encoder_attn_layer_norm\.", ".norm2."),
    (r"(encoder\.layers\.\d+)\.final_layer_norm\.", r"\1.norm2."),
    (r"\.final_layer_norm\.", ".norm3."),
    (r"\.encoder_attn\.", ".multihead_attn."),
    (r"\.fc(\d)\.", r".linear\1."),
)
ORIGINAL_TO_MMDET = (
    (r"^backbone\.0\.body\.", "backbone."),
    (r"^input_proj\.", "neck.convs.0.conv."),
    (r"^query_embed\.", "query_embedding."),
    (r"^transformer\.decoder\.norm\.", "decoder.post_norm."),
    (r"^transformer\.", ""),
    (r"\.self_attn\.", ".self_attn.attn."),
    (r"\.multihead_attn\.", ".cross_attn.attn."),
    (r"\.linear1\.", ".ffn.layers.0.0."),
    (r"\.linear2\.", ".ffn.layers.1."),
    (r"\.norm(\d)\.", lambda match: f".norms.{int(match[1]) - 1}."),
    (r"^class_embed\.", "bbox_head.fc_cls."),
    (r"^bbox_embed\.layers\.0\.", "bbox_head.reg_ffn.layers.0.0."),
    (r"^bbox_embed\.layers\.1\.", "bbox_head.reg_ffn.layers.1."),
    (r"^bbox_embed\.layers\.2\.", "bbox_head.fc_reg."),
)


def detr_to_mmdet(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Convert DETR's weights. Those of any other layout come back as they are."""
    if "class_labels_classifier.weight" in weights:
        weights = _join_projections(rename(weights, HUB_TO_ORIGINAL))
    if "class_embed.weight" not in weights:
        return weights
    weights = rename(weights, ORIGINAL_TO_MMDET)
    for key in ("bbox_head.fc_cls.weight", "bbox_head.fc_cls.bias"):
        if len(weights[key]) == SPARSE_COCO_ROWS:
            weights[key] = weights[key][[*COCO_NAME_OF_ID, -1]]
    return weights


def rename(weights: dict[str, Tensor], rules: tuple) -> dict[str, Tensor]:
    """Apply each pattern and its replacement to the keys, in turn."""
    renamed = {}
    for key, tensor in weights.items():
        for pattern, replacement in rules:
            key = re.sub(pattern, replacement, key)
        renamed[key] = tensor
    return renamed


def _join_projections(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    for key in [key for key in weights if ".q_proj." in key]:
        parts = [weights.pop(key.replace("q_proj", f"{part}_proj")) for part in "qkv"]
        weights[key.replace("q_proj.", "in_proj_")] = torch.cat(parts)
    return weights
