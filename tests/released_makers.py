"""Files in the layout of UPT's and PViC's released ones, with random weights."""

from functools import cache

import torch

from benchmarks.pair_token_twins import SlowPViC, SlowUPT
from mmhoi.checkpoint.detr_weights import rename
from mmhoi.perception.detectors import OriginalDETR

TWINS = {"UPTHead": SlowUPT, "PViCHead": SlowPViC}
TO_ORIGINAL = (
    (r"^backbone\.", "backbone.0.body."),
    (r"^neck\.convs\.0\.conv\.", "input_proj."),
    (r"^query_embedding\.", "query_embed."),
    (r"^decoder\.post_norm\.", "decoder.norm."),
    (r"^(encoder|decoder)\.", r"transformer.\1."),
    (r"\.self_attn\.attn\.", ".self_attn."),
    (r"\.cross_attn\.attn\.", ".multihead_attn."),
    (r"\.ffn\.layers\.0\.0\.", ".linear1."),
    (r"\.ffn\.layers\.1\.", ".linear2."),
    (r"\.norms\.(\d)\.", lambda match: f".norm{int(match[1]) + 1}."),
    (r"^bbox_head\.fc_cls\.", "class_embed."),
    (r"^bbox_head\.reg_ffn\.layers\.(\d)(\.0)?\.", r"bbox_embed.layers.\1."),
    (r"^bbox_head\.fc_reg\.", "bbox_embed.layers.2."),
)


@cache
def original_detr_weights():
    """Return a DETR-R50 under its authors' names. Its queries find people."""
    torch.manual_seed(0)
    model = OriginalDETR().model
    for layer in model.decoder.layers:  # Or every query would give the same box.
        layer.cross_attn.attn.out_proj.weight.data *= 30
        layer.cross_attn.attn.in_proj_weight.data *= 3
    model.bbox_head.fc_reg.weight.data *= 10
    model.bbox_head.fc_cls.bias.data[0] = 9
    weights = rename(model.state_dict(), TO_ORIGINAL)
    return {key: weight for key, weight in weights.items() if "num_batches" not in key}


def twin_of(head, verbs):
    """Return a slow twin in which every weight counts."""
    torch.manual_seed(0)
    twin = TWINS[head](verbs).eval()
    for weight in twin.parameters():
        weight.data += 0.03 * torch.randn_like(weight)
    return twin


def released_file(twin):
    detector = {f"detector.{key}": weight for key, weight in original_detr_weights().items()}
    return dict(
        iteration=1,
        epoch=1,
        model_state_dict=detector | twin.state_dict(),
        optim_state_dict=dict(state={}, param_groups=[]),
    )
