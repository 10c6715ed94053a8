"""Strict loading of weights. On a mismatch, MMEngine only warns and keeps random weights."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.overrides import TorchFunctionMode

from mmhoi.errors import InputError, cause_of

# Some parts are built whole and then trimmed, so a model may briefly exceed its checkpoint.
SPARE_ELEMENTS = 200_000_000
SPARE_TENSORS = 5000


@contextmanager
def building(source: object, weights: Mapping[str, Tensor]) -> Iterator[None]:
    """Guard the building of a checkpoint's config, so that any error names the checkpoint.

    Building stops as soon as the model is far larger than the ``weights`` that are to fill it.
    """
    elements_left = SPARE_ELEMENTS + 2 * sum(map(_stored_elements, weights.values()))
    tensors_left = SPARE_TENSORS + 2 * len(weights)

    def count(module: nn.Module, name: str, weight: Tensor) -> None:
        nonlocal elements_left, tensors_left
        # A hub model starts on the meta device, and then has each weight replaced.
        if not weight.is_meta and name not in module._parameters:
            elements_left -= weight.numel()
            tensors_left -= 1
        if min(elements_left, tensors_left) < 0:
            raise InputError(f"{source}: its config describes a far larger model than it holds")

    handle = register_module_parameter_registration_hook(count)
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{source}: its config cannot be built ({cause_of(error)})") from None
    finally:
        handle.remove()


class skipping_initialization(TorchFunctionMode):
    """Within this block, this thread's new layers get no random weights: they are loaded next."""

    def __torch_function__(
        self, func: Callable, types: object, args: Sequence = (), kwargs: dict | None = None
    ) -> object:
        if func in (nn.init.kaiming_uniform_, nn.init.uniform_, Tensor.uniform_):
            return args[0] if args else (kwargs or {})["tensor"]
        return func(*args, **(kwargs or {}))


def load_weights(
    module: nn.Module, weights: Mapping[str, Tensor], source: object, new_classes: bool = False
) -> None:
    """Load every weight of ``module``.

    Args:
        source: What to call the weights in an error.
        new_classes: Keep the module's own classifier and box layers where their shapes differ,
            as they do when a detector is fine-tuned on other classes.
    """
    expected = module.state_dict()
    # Frozen batch norms never read their counters, and some checkpoints omit them.
    counters = {key: expected[key] for key in expected if key.endswith("num_batches_tracked")}
    weights = counters | dict(weights)
    reshaped = [
        key for key in expected if key in weights and _shape(weights[key]) != expected[key].shape
    ]
    if new_classes:
        weights |= {key: expected[key] for key in reshaped if "_head." in key}
        reshaped = [key for key in reshaped if "_head." not in key]
    mismatches = {
        "missing": [key for key in expected if key not in weights],
        "unexpected": [key for key in weights if key not in expected],
        "of another shape": reshaped,
    }
    found = [f"{len(keys)} {kind} (such as {keys[0]})" for kind, keys in mismatches.items() if keys]
    if found:
        raise InputError(f"{source}: the weights do not fit the model: {', '.join(found)}")
    check_finite(weights, source)
    module.load_state_dict(weights)


def check_finite(weights: Mapping[str, Tensor], source: object) -> None:
    """Refuse NaN or infinite weights, with which the model would silently find nothing."""
    for key, weight in weights.items():
        if not weight.is_floating_point() or weight.sum().isfinite():
            continue
        # A table of log-probabilities or a mask may hold minus infinity.
        learned = key.endswith(("weight", "bias"))
        if not (weight.isfinite() if learned else weight < torch.inf).all():
            raise InputError(f"{source}: its weights are NaN or infinite (such as {key})")


def _shape(weight: object) -> torch.Size | None:
    return weight.shape if isinstance(weight, Tensor) else None


def _stored_elements(weight: object) -> int:
    """Count what the file really stores: an expanded tensor has any shape with one element."""
    if not isinstance(weight, Tensor) or weight.is_meta or weight.is_sparse:
        return 0
    return min(weight.numel(), weight.untyped_storage().nbytes())
