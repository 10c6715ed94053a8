"""PPDM and QPIC number V-COCO's verbs in different orders. The verbs' objects tell which it is."""

from collections import Counter
from collections.abc import Iterable

from mmhoi.errors import InputError
from mmhoi.structures.coco import VCOCO_ROLES

# A verb's number, and its object's class or None.
NumberedPair = tuple[int, str | None]

# One verb for each role, and one for each action that has no role. This is QPIC's order.
VERBS = tuple(
    verb
    for action, roles in VCOCO_ROLES.items()
    for verb in [f"{action}_{role}" for role in roles] or [action]
)
_PPDM_VERBS = """
    surf_instr ski_instr cut_instr walk cut_obj ride_instr talk_on_phone_instr kick_obj
    work_on_computer_instr eat_obj sit_instr jump_instr lay_instr drink_instr carry_obj throw_obj
    eat_instr smile look_obj hit_instr hit_obj snowboard_instr run point_instr read_obj hold_obj
    skateboard_instr stand catch_obj"""
ORDERS = {"vcoco-qpic": VERBS, "vcoco-ppdm": tuple(_PPDM_VERBS.split())}

_SEATS = "bench chair couch bed toilet dining_table"
_MOUNTS = "bicycle motorcycle horse elephant"
# The objects that V-COCO annotates for a verb. A verb with a role that is not listed takes any.
_OBJECTS = {
    "sit_instr": f"{_SEATS} {_MOUNTS} suitcase handbag backpack",
    "ride_instr": f"{_MOUNTS} bus truck boat train airplane car",
    "hit_instr": "tennis_racket baseball_bat",
    "hit_obj": "sports_ball",
    "eat_obj": "banana apple sandwich orange carrot broccoli hot_dog pizza cake donut",
    "eat_instr": "fork knife spoon",
    "jump_instr": "snowboard skis skateboard surfboard",
    "lay_instr": _SEATS,
    "talk_on_phone_instr": "cell_phone",
    "throw_obj": "sports_ball frisbee",
    "catch_obj": "sports_ball frisbee",
    "cut_instr": "scissors fork knife",
    "work_on_computer_instr": "laptop",
    "ski_instr": "skis",
    "surf_instr": "surfboard",
    "skateboard_instr": "skateboard",
    "drink_instr": "wine_glass bottle cup bowl",
    "kick_obj": "sports_ball",
    "read_obj": "book",
    "snowboard_instr": "snowboard",
}


def whose_order(pairs: Iterable[NumberedPair]) -> str:
    """Return the key of `ORDERS` under which clearly fewer verbs have an impossible object."""
    counts = Counter(pair for pair in pairs if 0 <= pair[0] < len(VERBS))
    misfits = {
        name: sum(count for (verb, obj), count in counts.items() if not _fits(order[verb], obj))
        for name, order in ORDERS.items()
    }
    best, other = sorted(misfits, key=misfits.__getitem__)
    if counts and misfits[other] <= 2 * misfits[best]:
        raise InputError(
            "PPDM and QPIC number V-COCO's verbs differently, and its objects do not show whose "
            "numbers these are. Say so with --verbs vcoco-ppdm or --verbs vcoco-qpic"
        )
    return best


def _fits(verb: str, obj: str | None) -> bool:
    if obj is None:
        return True
    if verb in VCOCO_ROLES:  # An action with no role.
        return False
    return verb not in _OBJECTS or obj.replace(" ", "_") in _OBJECTS[verb].split()
