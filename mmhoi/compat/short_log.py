"""A short log. Before the first step MMEngine prints the config, every hook and every weight."""

import logging

import torch
from mmengine.device import get_device

NOISE = (
    "Hooks will be executed",
    "Distributed training is not used",
    "paramwise_options",
    "Exp name:",
    "The prefix is not set in metric class",
)


def is_news(record: logging.LogRecord) -> bool:
    """Tell a message worth reading from one that MMEngine prints in every run."""
    message = str(record.msg)
    return not (message.startswith(NOISE) or message.endswith("its requires_grad=False"))


def describe_setup(ranks: int, seed: int) -> str:
    """Return one line on what a run runs on."""
    device = torch.cuda.get_device_name() if get_device() == "cuda" else get_device()
    return f"PyTorch {torch.__version__} on {ranks} x {device}, seed {seed}"
