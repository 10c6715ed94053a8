"""Weights that do not fit are an error. MMEngine only warns, and goes on with random ones."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from mmhoi.errors import InputError

# Some parts are built whole and then cut, so a model may briefly exceed its checkpoint.
SPARE_NUMBERS, SPARE_TENSORS = 200_000_000, 5000


@contextmanager
def building(source: object, weights: Mapping[str, Tensor]) -> Iterator[None]:
    """Guard the building of a checkpoint's own config: any failure is the file's fault.

    It stops as soon as the model has outgrown the ``weights`` that are to fill it.
    """
    numbers = SPARE_NUMBERS + 2 * sum(map(_stored_numbers, weights.values()))
    tensors = SPARE_TENSORS + 2 * len(weights)

    def count(module: nn.Module, name: str, weight: Tensor) -> None:
        nonlocal numbers, tensors
        # A hub model starts on the meta device, and then has each weight replaced.
        if not weight.is_meta and name not in module._parameters:
            numbers, tensors = numbers - weight.numel(), tensors - 1
        if min(numbers, tensors) < 0:
            raise InputError(f"{source}: its config describes a far larger model than it holds")

    handle = register_module_parameter_registration_hook(count)
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0][:300]
        raise InputError(f"{source}: its config cannot be built ({cause})") from None
    finally:
        handle.remove()


def load_weights(
    module: nn.Module, weights: Mapping[str, Tensor], source: object, new_classes: bool = False
) -> None:
    """Load every weight of ``module``.

    Args:
        source: What to call the weights in an error.
        new_classes: Keep the module's own classifier and box layers where their shapes differ,
            as they do when a detector is fine-tuned on other classes.
    """
    own = module.state_dict()
    # Frozen batch norms never read their counters, and some checkpoints omit them.
    weights = {key: own[key] for key in own if key.endswith("num_batches_tracked")} | dict(weights)
    reshaped = [key for key in own if key in weights and _shape(weights[key]) != own[key].shape]
    if new_classes:
        weights |= {key: own[key] for key in reshaped if "_head." in key}
        reshaped = [key for key in reshaped if "_head." not in key]
    faults = {
        "missing": [key for key in own if key not in weights],
        "unexpected": [key for key in weights if key not in own],
        "of another shape": reshaped,
    }
    found = [f"{len(keys)} {kind} (such as {keys[0]})" for kind, keys in faults.items() if keys]
    if found:
        raise InputError(f"{source}: the weights do not fit the model: {', '.join(found)}")
    check_finite(weights, source)
    module.load_state_dict(weights)


def check_finite(weights: Mapping[str, Tensor], source: object) -> None:
    """Refuse weights with which every score would be NaN, and so no interaction found."""
    for key, weight in weights.items():
        if not weight.is_floating_point() or weight.sum().isfinite():
            continue
        # A table of log-probabilities or a mask may hold minus infinity.
        learned = key.endswith(("weight", "bias"))
        if not (weight.isfinite() if learned else weight < torch.inf).all():
            raise InputError(f"{source}: its weights are NaN or infinite (such as {key})")


def _shape(weight: object) -> torch.Size | None:
    return weight.shape if isinstance(weight, Tensor) else None


def _stored_numbers(weight: object) -> int:
    """A shape says nothing of a file's size, since one number can be expanded to any."""
    if not isinstance(weight, Tensor) or weight.is_meta or weight.is_sparse:
        return 0
    return min(weight.numel(), weight.untyped_storage().nbytes())
