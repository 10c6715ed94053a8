"""The models of each study. A model is a base config and its changes."""

from pathlib import Path
from typing import NamedTuple

from mmengine.config import Config

from mmhoi import config_path

Changes = dict[str, object]

ADVERSARIES = {"deepc": "DeepC", "adg_kld": "ADGKLD", "cadg_kld": "CADGKLD", "cadg_jsd": "CADGJSD"}
BRANCHES = ("union", "human", "spatial")
GEOMETRY = config_path("layout/geometry.py")
UNSEEN = config_path("layout/unseen.py")
SCENES = config_path("scenes/baseline.py")
PHOTOGRAPHS = str(Path(__file__).with_name("photographs.py"))
PIXELS = str(Path(__file__).with_name("pixels.py"))
FREQUENCY = {"_delete_": True, "type": "FrequencyHead"}
COMMONEST = {**FREQUENCY, "given_object": False}
PRIOR = {"unseen_prior": 1}
CALIBRATED = {"custom_hooks": [{"type": "CalibrationHook", "seen_cost": 4}]}


class Model(NamedTuple):
    """The path of a config, and the settings that override it."""

    base: str
    changes: Changes


class Study(NamedTuple):
    """The first model is the reference. The ``further`` models run only on request."""

    seeds: int
    models: dict[str, Model]
    further: dict[str, Model]
    options: tuple[str, ...] = ()


def adversary(name: str, features: tuple[str, ...] = ("pair",), **settings: object) -> Changes:
    """Return the changes that add an adversary to each of the features."""
    hooks = [{"type": ADVERSARIES[name], "feature": feature, **settings} for feature in features]
    return {"model": {"loss_hooks": hooks}}


def other_strengths(base: str, features: tuple[str, ...] = ("pair",)) -> dict[str, Model]:
    """Return each adversary at a quarter of its default strength, and at four times."""
    return {
        f"{name}_{suffix}": Model(base, adversary(name, features, strength=strength))
        for name in ADVERSARIES
        for suffix, strength in (("weaker", 0.25), ("stronger", 4))
    }


def ladder(base: str, feature: str) -> dict[str, Model]:
    """Return CADG-JSD as the paper prints it, and then with one more departure in each model."""
    printed = Config.fromfile(config_path("paper/cadg_jsd_r50.py")).to_dict()
    (hook,) = printed["model"]["loss_hooks"]
    hook["feature"] = feature
    sgd = {"_delete_": True, **printed["optim_wrapper"]["adversaries"]["optimizer"]}
    departures: dict[str, Changes] = {
        "printed": {},
        "weight": {"weight": 2, "per_label": True},
        "projection": {"projection": True},
        "normalize": {"normalize": True},
        "norm_penalty": {"norm_penalty": 0.02},
        "hidden": {"hidden": (128,)},
    }
    rungs = {}
    for name, departure in departures.items():
        hook = hook | departure
        changes: Changes = {
            "model": {"loss_hooks": [hook]},
            "optim_wrapper": {"adversaries": {"optimizer": sgd}},
        }
        rungs[name] = Model(base, changes)
    rungs["adam"] = Model(base, {"model": {"loss_hooks": [hook]}})
    if feature in BRANCHES:
        hooks = [hook | {"feature": branch} for branch in BRANCHES]
        rungs["branches"] = Model(base, {"model": {"loss_hooks": hooks}})
    # The last departure, clipping each sample's leak, gives the study's own `cadg_jsd`.
    return {f"ladder_{name}": model for name, model in rungs.items()}


def less_one_departure(base: str, features: tuple[str, ...] = ("pair",)) -> dict[str, Model]:
    """Return our CADG-JSD, each time with one setting as the paper prints it."""
    printed: Changes = {"normalize": False, "norm_penalty": 0, "hidden": ()}
    return {
        f"without_{name}": Model(base, adversary("cadg_jsd", features, **{name: value}))
        for name, value in printed.items()
    }


def labels() -> Study:
    """HICO-DET's real labels, with no pixels."""
    models = {
        "baseline": Model(GEOMETRY, {}),
        "object_blind": Model(GEOMETRY, {"model": {"head": {"object_channels": 0}}}),
        "unseen": Model(UNSEEN, {}),
        "commonest": Model(config_path("controls/commonest.py"), {}),
        **{name: Model(GEOMETRY, adversary(name)) for name in ADVERSARIES},
    }
    further = {
        "calibrated": Model(GEOMETRY, {**CALIBRATED}),
        "prior": Model(UNSEEN, {"model": {"swap_objects": 0}}),
        "swap": Model(UNSEEN, {"model": {"unseen_prior": 0}}),
        "unseen_cadg_jsd": Model(UNSEEN, adversary("cadg_jsd")),
        **other_strengths(GEOMETRY),
        **ladder(GEOMETRY, "pair"),
        **less_one_departure(GEOMETRY),
    }
    # Their losses become infinite, which would stop the comparison.
    del further["ladder_printed"], further["ladder_projection"]
    return Study(3, models, further)


def scenes() -> Study:
    """The generated scenes, from pixels."""
    names = ("baseline", "object_blind", "unseen", "commonest", *ADVERSARIES)
    models = {name: Model(config_path(f"scenes/{name}.py"), {}) for name in names}
    further = {
        "prior": Model(SCENES, {"model": PRIOR}),
        **other_strengths(SCENES, BRANCHES),
        **ladder(SCENES, "union"),
        **less_one_departure(SCENES, BRANCHES),
    }
    return Study(3, models, further, ("data.count=3000",))


def photographs() -> Study:
    """Ten folds of V-COCO photographs, on a frozen ResNet-50."""
    layout = {"type": "GeometryHead", "object_channels": 0}
    models = {
        "baseline": Model(PHOTOGRAPHS, {}),
        "object_blind": Model(PHOTOGRAPHS, {"model": {"encoder": None, "head": layout}}),
        "unseen": Model(PHOTOGRAPHS, {"model": {**PRIOR, "swap_objects": 0.25}, **CALIBRATED}),
        "commonest": Model(PHOTOGRAPHS, _untrained(COMMONEST)),
        "frequency": Model(PHOTOGRAPHS, _untrained(FREQUENCY)),
        **{name: Model(PHOTOGRAPHS, adversary(name)) for name in ADVERSARIES},
    }
    further = {
        "prior": Model(PHOTOGRAPHS, {"model": PRIOR, **CALIBRATED}),
        **other_strengths(PHOTOGRAPHS),
        **less_one_departure(PHOTOGRAPHS),
    }
    return Study(10, models, further)


def pixels() -> Study:
    """The same folds, with the three-branch model and the ResNet's last stage training."""
    # As in unseen_r50.py, half of the training images hide their objects.
    steps = Config.fromfile(PIXELS).to_dict()["train_dataloader"]["dataset"]["pipeline"]
    steps.insert(
        2, {"type": "RandomApply", "prob": 0.5, "transforms": [{"type": "mmhoi.HideObjects"}]}
    )
    recipe: Changes = {"model": PRIOR, "train_dataloader": {"dataset": {"pipeline": steps}}}
    models = {
        "baseline": Model(PIXELS, {}),
        "adg_kld": Model(PIXELS, adversary("adg_kld", BRANCHES)),
        "cadg_jsd": Model(PIXELS, adversary("cadg_jsd", BRANCHES)),
        "unseen": Model(PIXELS, recipe),
    }
    return Study(3, models, other_strengths(PIXELS, BRANCHES))


def _untrained(head: Changes) -> Changes:
    return {"model": {"encoder": None, "head": head}, "train_cfg": {"max_iters": 1}}


STUDIES = {"labels": labels, "scenes": scenes, "photographs": photographs, "pixels": pixels}
