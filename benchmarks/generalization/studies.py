"""The models of each study: a config, and what each changes in it."""

from pathlib import Path
from typing import Any, NamedTuple

from mmhoi import config_path

Changes = dict[str, Any]
Model = tuple[str, Changes]

# Each adversary's hook, and its default weight.
ADVERSARIES = {
    "deepc": ("DeepC", 5),
    "adg_kld": ("ADGKLD", 1.5),
    "cadg_kld": ("CADGKLD", 5),
    "cadg_jsd": ("CADGJSD", 16),
}
BRANCHES = ("union", "human", "spatial")
GEOMETRY, UNSEEN = config_path("layout/geometry.py"), config_path("layout/unseen.py")
PHOTOGRAPHS = str(Path(__file__).with_name("photographs.py"))
FREQUENCY = {"_delete_": True, "type": "FrequencyHead"}
COMMONEST = {**FREQUENCY, "given_object": False}
PRIOR = {"unseen_prior": 1}
CALIBRATED = {"custom_hooks": [{"type": "CalibrationHook", "seen_cost": 4}]}


class Study(NamedTuple):
    """Its first model is the reference. ``further`` models run only on request."""

    seeds: int
    models: dict[str, Model]
    further: dict[str, Model]
    options: tuple[str, ...] = ()


def adversary(
    name: str, features: tuple[str, ...] = ("pair",), strength: float = 1, **model: object
) -> Changes:
    """Return the changes that add an adversary, at so many times its weight."""
    kind, weight = ADVERSARIES[name]
    hooks = [{"type": kind, "feature": one, "weight": strength * weight} for one in features]
    return {"model": {"loss_hooks": hooks, **model}}


def cures(base: str, name: str, features: tuple[str, ...] = ("pair",)) -> dict[str, Model]:
    """Return an adversary with each of the likeliest cures for adding nothing."""
    return {
        f"{name}_weaker": (base, adversary(name, features, strength=1 / 4)),
        f"{name}_stronger": (base, adversary(name, features, strength=4)),
        f"{name}_3_steps": (base, adversary(name, features, adversary_steps=3)),
        f"{name}_prior": (base, adversary(name, features, **PRIOR)),
    }


def labels() -> Study:
    """HICO-DET's real labels, with no pixels."""
    models: dict[str, Model] = {
        "baseline": (GEOMETRY, {}),
        "object_blind": (GEOMETRY, {"model": {"head": {"object_channels": 0}}}),
        "unseen": (UNSEEN, {}),
        "commonest": (config_path("controls/commonest.py"), {}),
        **{name: (GEOMETRY, adversary(name)) for name in ADVERSARIES},
    }
    further: dict[str, Model] = {
        "calibrated": (GEOMETRY, CALIBRATED),
        "prior": (UNSEEN, {"model": {"swap_objects": 0}}),
        "swap": (UNSEEN, {"model": {"unseen_prior": 0}}),
        "unseen_cadg_jsd": (UNSEEN, adversary("cadg_jsd")),
    }
    return Study(3, models, further)


def scenes() -> Study:
    """The generated scenes, from pixels."""
    names = ("baseline", "object_blind", "unseen", "commonest", *ADVERSARIES)
    models: dict[str, Model] = {name: (config_path(f"scenes/{name}.py"), {}) for name in names}
    base = models["baseline"][0]
    further = {"prior": (base, {"model": PRIOR})}
    for name in ADVERSARIES:
        further |= cures(base, name, BRANCHES)
    return Study(3, models, further, ("data.count=3000",))


def photographs() -> Study:
    """Ten folds of V-COCO photographs, on a frozen ResNet-50."""
    layout = {"type": "GeometryHead", "object_channels": 0}
    models: dict[str, Model] = {
        "baseline": (PHOTOGRAPHS, {}),
        "object_blind": (PHOTOGRAPHS, {"model": {"encoder": None, "head": layout}}),
        "unseen": (PHOTOGRAPHS, {"model": {**PRIOR, "swap_objects": 0.25}, **CALIBRATED}),
        "commonest": (PHOTOGRAPHS, _untrained(COMMONEST)),
        "frequency": (PHOTOGRAPHS, _untrained(FREQUENCY)),
        **{name: (PHOTOGRAPHS, adversary(name)) for name in ADVERSARIES},
    }
    further = {"prior": (PHOTOGRAPHS, {"model": PRIOR, **CALIBRATED})}
    for name in ADVERSARIES:
        further |= cures(PHOTOGRAPHS, name)
    return Study(10, models, further)


def _untrained(head: Changes) -> Changes:
    return {"model": {"encoder": None, "head": head}, "train_cfg": {"max_iters": 1}}


STUDIES = {"labels": labels, "scenes": scenes, "photographs": photographs}
