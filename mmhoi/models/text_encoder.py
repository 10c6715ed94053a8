"""Vectors for names, from a sentence encoder of the `transformers` package."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor

from mmhoi.errors import InputError
from mmhoi.hub import model_file
from mmhoi.structures.names import name_key

FILES = ("config.json", "tokenizer.json", "model.safetensors")
MULTILINGUAL = "hf://sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@torch.no_grad()
def encode_names(source: str, names: Sequence[str]) -> Tensor:
    """Return (names, D) vectors of length 1: the mean of each name's encoded tokens."""
    _, tokenizer_file, weights = (model_file(source, name) for name in FILES)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(tokenizer_file))
    tokens = [tokenizer(name.replace("_", " "))["input_ids"] for name in names]
    _refuse_clashes(source, names, tokens)
    with torch.random.fork_rng(devices=[]):  # The model's own starting weights must not shift.
        encoder = transformers.AutoModel.from_pretrained(
            weights.parent, trust_remote_code=False, attn_implementation="eager"
        )
    vectors = [encoder(torch.tensor([own])).last_hidden_state[0].mean(dim=0) for own in tokens]
    return F.normalize(torch.stack(vectors).float())


def _refuse_clashes(source: str, names: Sequence[str], tokens: Sequence[list[int]]) -> None:
    """An encoder reads all words of a script that it lacks as one unknown word."""
    first_with: dict[tuple[int, ...], str] = {}
    for name, own in zip(names, tokens, strict=True):
        other = first_with.setdefault(tuple(own), name)
        if name_key(other) != name_key(name):
            raise InputError(
                f"{source} cannot tell {other!r} from {name!r}. For names in other languages, "
                f"set model.word_vectors={MULTILINGUAL}"
            )
