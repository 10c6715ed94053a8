"""The classes of COCO (Lin et al., 2014) and V-COCO (Gupta and Malik, 2015)."""

_OBJECTS = (
    "person bicycle car motorcycle airplane bus train truck boat traffic_light fire_hydrant "
    "stop_sign parking_meter bench bird cat dog horse sheep cow elephant bear zebra giraffe "
    "backpack umbrella handbag tie suitcase frisbee skis snowboard sports_ball kite "
    "baseball_bat baseball_glove skateboard surfboard tennis_racket bottle wine_glass cup fork "
    "knife spoon bowl banana apple sandwich orange broccoli carrot hot_dog pizza donut cake "
    "chair couch potted_plant bed dining_table toilet tv laptop mouse remote keyboard "
    "cell_phone microwave oven toaster sink refrigerator book clock vase scissors teddy_bear "
    "hair_drier toothbrush"
)
COCO_OBJECTS = tuple(name.replace("_", " ") for name in _OBJECTS.split())
_UNUSED_IDS = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
COCO_NAME_OF_ID = dict(
    zip((n for n in range(1, 91) if n not in _UNUSED_IDS), COCO_OBJECTS, strict=True)
)

VCOCO_ROLES: dict[str, tuple[str, ...]] = {
    "hold": ("obj",),
    "stand": (),
    "sit": ("instr",),
    "ride": ("instr",),
    "walk": (),
    "look": ("obj",),
    "hit": ("instr", "obj"),
    "eat": ("obj", "instr"),
    "jump": ("instr",),
    "lay": ("instr",),
    "talk_on_phone": ("instr",),
    "carry": ("obj",),
    "throw": ("obj",),
    "catch": ("obj",),
    "cut": ("instr", "obj"),
    "run": (),
    "work_on_computer": ("instr",),
    "ski": ("instr",),
    "surf": ("instr",),
    "skateboard": ("instr",),
    "smile": (),
    "drink": ("instr",),
    "kick": ("obj",),
    "point": ("instr",),
    "read": ("obj",),
    "snowboard": ("instr",),
}
VCOCO_ROLE_VERBS = tuple(
    f"{action}_{role}" for action, roles in VCOCO_ROLES.items() for role in roles
)
