"""A SigLIP with random weights, which stands in for the hub's."""

import string

import torch
import transformers
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

from mmhoi.perception.encoders.siglip import Siglip

WIDTH = 768  # That of the default model's captions.
LENGTH = 48


def write_tiny_siglip(folder):
    letters = {letter: n for n, letter in enumerate(["<pad>", *string.ascii_lowercase])}
    tokenizer = Tokenizer(models.BPE(letters, [], unk_token="<pad>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    fast = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>")
    fast.save_pretrained(folder)
    small = dict(intermediate_size=8, num_attention_heads=1)
    text = dict(vocab_size=len(letters), max_position_embeddings=LENGTH, projection_size=WIDTH)
    text |= dict(hidden_size=16, num_hidden_layers=1, bos_token_id=0, eos_token_id=0)
    vision = dict(hidden_size=WIDTH, num_hidden_layers=1, image_size=16, patch_size=8)
    config = transformers.SiglipConfig(text_config=small | text, vision_config=small | vision)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = transformers.SiglipModel(config)
    model.logit_scale.data.fill_(4)
    model.save_pretrained(folder)
    siglip = Siglip(str(folder))
    siglip.int8_scales = folder / "scales.safetensors"
    widths = dict(project=WIDTH, merge=WIDTH, widen=WIDTH, narrow=small["intermediate_size"])
    unchanged = torch.tensor([[0.0], [1.0]])
    scales = {f"layers.0.{role}": unchanged.repeat(1, width) for role, width in widths.items()}
    save_file(scales, siglip.int8_scales)
    return siglip
