"""What each part of a model costs at inference: parameters, FLOPs, time and memory."""

import math
import os
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from mmengine.dataset import Compose, pseudo_collate
from mmengine.model import BaseModel
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.profiler import ProfilerActivity, profile
from torch.utils.flop_counter import FlopCounterMode

from mmhoi.config_files import is_hoi_config, with_test_pipeline
from mmhoi.engine.start import inference_pipeline
from mmhoi.export.check import example_instances
from mmhoi.inference.predictor import Predictor
from mmhoi.inference.torch_backend import TorchBackend
from mmhoi.models import HOIDetector
from mmhoi.models.building import build_pipeline
from mmhoi.models.one_stage import PairDetector
from mmhoi.models.plain import collate_for, without_boxes
from mmhoi.perception import Detections
from mmhoi.perception.detectors.mmdetection import steps_of
from mmhoi.registry import TRANSFORMS
from mmhoi.structures.data_sample import Data
from mmhoi.structures.instances import Instances, Pairing

WHOLE = "whole model"


class Part(NamedTuple):
    """A module, and a function that does its share of one pass."""

    module: nn.Module
    run: Callable[[], object]


class Cost(NamedTuple):
    """What one pass over a batch costs.

    Attributes:
        parameters: A part's own, and those of the hub models that it runs.
        trainable: None for a one-stage model's checkpoint, which is frozen as it is loaded.
        flops: Those of matrix products, convolutions and attention. A multiply-add is two.
        peak_bytes: The most that its tensors take at once, beyond its weights and inputs.
    """

    parameters: int
    trainable: int | None
    flops: int
    seconds: float
    weight_bytes: int
    peak_bytes: int


@torch.no_grad()
def profile_model(
    model: BaseModel, images: Sequence[np.ndarray], boxes: int, repeats: int
) -> dict[str, Cost]:
    """Return the cost of each part and, last, of the whole. The model is left frozen.

    Args:
        model: One of `init_model` or `load_checkpoint`.
        boxes: How many each image has, for a model that is given boxes or pairs them.
    """
    trainable = {id(weight) for weight in model.parameters() if weight.requires_grad}
    model.requires_grad_(False)  # The FLOP counter would follow the gradients.
    parts = _parts(model, images, boxes)
    costs = {name: _measure(part, model, trainable, repeats) for name, part in parts.items()}
    if isinstance(getattr(model, "detector", None), PairDetector):
        return {name: cost._replace(trainable=None) for name, cost in costs.items()}
    return costs


def _parts(model: BaseModel, images: Sequence[np.ndarray], boxes: int) -> dict[str, Part]:
    if not isinstance(model, HOIDetector):
        whole = Part(model, partial(_test_step(model, boxes), images))
    elif isinstance(model.detector, PairDetector):
        whole = Part(model.detector.model, partial(model.detector, images))
    else:
        return _stages(model, images, boxes)
    return {**_submodules(whole), WHOLE: whole}


def _stages(model: HOIDetector, images: Sequence[np.ndarray], boxes: int) -> dict[str, Part]:
    """Return the stages. Made-up boxes replace the detector's, whose number would vary."""
    predictor = Predictor(TorchBackend(model))
    prompts = predictor.prompts()
    perception = predictor.perception(prompts)
    given = [example_instances(boxes, image, model.vocabulary) for image in images]

    def detect() -> list[Detections]:
        if model.detector is None:
            return [Detections(own) for own in given]
        both = zip(model.detector(images), given, strict=True)
        return [replace(found, instances=own) for found, own in both]

    def encode(detections: list[Detections]) -> list[Instances]:
        return [perception.encode(*each) for each in zip(images, detections, strict=True)]

    parts = {}
    detections = detect()
    if model.detector is not None:
        parts["detector"] = Part(model.detector, detect)
    if model.encoder is not None:
        parts["encoder"] = Part(model.encoder, partial(encode, detections))
    score = partial(predictor.score, images, encode(detections), prompts)
    parts |= _submodules(Part(model.network, score))
    return {**parts, WHOLE: Part(model, lambda: predictor.score(images, encode(detect()), prompts))}


def _test_step(model: BaseModel, boxes: int) -> Callable[[Sequence[np.ndarray]], object]:
    """Return a function that runs a plain model on images, through its test pipeline."""
    cfg = model.cfg
    if not is_hoi_config(cfg):
        steps = steps_of(with_test_pipeline(cfg.model, cfg.to_dict()), None)
        pipeline = Compose([TRANSFORMS.build({"_scope_": "mmdet", **step}) for step in steps])
        return lambda images: model.test_step(
            pseudo_collate([pipeline({"img": image, "img_id": 0}) for image in images])
        )
    pipeline = build_pipeline(inference_pipeline(cfg))
    vocabulary = model.dataset_meta["vocabulary"]
    join = collate_for(model)

    def pack(image: np.ndarray) -> Data:
        given = example_instances(boxes, image, vocabulary)
        given = given.take(np.flatnonzero(given.labels < len(vocabulary.objects)))
        pairs = Pairing(vocabulary)(given.labels)
        own = {"instances": given, "bboxes": given.boxes, "pairs": pairs}
        return pipeline(without_boxes(image) | own)

    return lambda images: model.test_step(join([pack(image) for image in images]))


def _submodules(whole: Part) -> dict[str, Part]:
    """Return the outermost submodules that a pass calls, each replaying its own calls."""
    calls: dict[nn.Module, list[Callable[[], object]]] = defaultdict(list)

    def record(module: nn.Module, args: tuple, kwargs: dict) -> None:
        calls[module].append(partial(module, *args, **kwargs))

    def outermost(parent: nn.Module, prefix: str) -> Iterator[tuple[str, nn.Module]]:
        for name, child in parent.named_children():
            if child not in calls:
                yield from outermost(child, f"{prefix}{name}.")
            elif name != "data_preprocessor":
                yield prefix + name, child

    with ExitStack() as stack:
        for module in whole.module.modules():
            stack.enter_context(module.register_forward_pre_hook(record, with_kwargs=True))
        whole.run()
    modules = dict(outermost(whole.module, ""))
    order = list(calls)
    names = sorted(modules, key=lambda name: order.index(modules[name]))
    return {name: Part(modules[name], partial(_call_all, calls[modules[name]])) for name in names}


def _call_all(calls: Sequence[Callable[[], object]]) -> None:
    for call in calls:
        call()


def _measure(part: Part, model: BaseModel, trainable: set[int], repeats: int) -> Cost:
    device = torch.device(model.data_preprocessor.device)
    outside = _weights_used(part) - set(model.parameters())  # This pass also warms up.
    weights = outside | set(part.module.parameters())
    return Cost(
        parameters=sum(weight.numel() for weight in weights),
        trainable=sum(weight.numel() for weight in weights if id(weight) in trainable),
        flops=_flops(part),
        seconds=statistics.median(_seconds(part, device) for _ in range(repeats)),
        weight_bytes=sum(weight.nbytes for weight in weights),
        peak_bytes=_peak_bytes(part, device),
    )


def _weights_used(part: Part) -> set[nn.Parameter]:
    """A hub model is no submodule, so that it stays out of checkpoints. It shows when it runs."""
    modules: set[nn.Module] = set()
    with register_module_forward_pre_hook(lambda module, _: modules.add(module)):
        part.run()
    return {weight for module in modules for weight in module.parameters()}


def _flops(part: Part) -> int:
    """Count with PyTorch's counter, which knows no fused attention on a CPU."""
    formulas = {}
    if torch.backends.mkldnn.is_available():
        formulas[torch.ops.mkldnn._linear_pointwise] = _linear_flops
    with ExitStack() as stack:
        fast_path = torch.backends.mha.get_fastpath_enabled()
        stack.callback(torch.backends.mha.set_fastpath_enabled, fast_path)
        torch.backends.mha.set_fastpath_enabled(False)
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        counter = stack.enter_context(FlopCounterMode(display=False, custom_mapping=formulas))
        part.run()
    return counter.get_total_flops()


def _linear_flops(inputs: torch.Size, weight: torch.Size, *_: object, **__: object) -> int:
    return 2 * math.prod(inputs) * weight[0]


def _seconds(part: Part, device: torch.device) -> float:
    _wait_for(device)
    start = time.perf_counter()
    part.run()
    _wait_for(device)
    return time.perf_counter() - start


def _wait_for(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def _peak_bytes(part: Part, device: torch.device) -> int:
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        part.run()
        return torch.cuda.max_memory_allocated(device) - before
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # Or the profiler logs each start and stop.
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        part.run()
    events = profiler.profiler.kineto_results.events()
    changes = sorted((one.start_ns(), one.nbytes()) for one in events if one.name() == "[memory]")
    return max(accumulate((change for _, change in changes), initial=0))
