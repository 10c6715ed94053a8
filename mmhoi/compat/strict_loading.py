"""Weights that do not fit are an error. MMEngine only warns, and goes on with random ones."""

from collections.abc import Mapping

from torch import Tensor, nn

from mmhoi.errors import InputError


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
    module.load_state_dict(weights)


def _shape(weight: object) -> object:
    return getattr(weight, "shape", None)
