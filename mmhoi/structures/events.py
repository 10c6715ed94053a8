"""Phrases that only motion can answer, such as "picking up a bottle"."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from mmhoi.structures.english import (
    ARTICLES,
    DETERMINERS,
    PREPOSITIONS,
    is_participle,
    kinds,
    singular,
    verb_lemmas,
    words_of,
)
from mmhoi.structures.names import name_key
from mmhoi.structures.phrases import NEGATIONS, checked_words
from mmhoi.structures.subjects import ANYONE, LINKS, is_person


class EventKind(Enum):
    """What happens. A handover is `HAND_OVER` for the giver, and `RECEIVE` for the other."""

    PICK_UP = auto()
    PUT_DOWN = auto()
    HAND_OVER = auto()
    RECEIVE = auto()
    GET_ON = auto()
    GET_OFF = auto()


_WORDINGS = {
    EventKind.PICK_UP: """pick_up pick pick_out lift lift_up take take_up take_away take_out
        take_down grab snatch fetch collect retrieve remove scoop_up steal""",
    EventKind.PUT_DOWN: """put_down put_back put_away put set_down set lay_down lay place place_down
        place_back drop drop_off deposit return leave leave_behind release let_go_of""",
    EventKind.HAND_OVER: "hand_over hand hand_back hand_off give give_back pass pass_on deliver",
    EventKind.RECEIVE: "receive accept",
    EventKind.GET_ON: """get_on get_onto get_on_to get_in get_into mount board enter hop_on hop_onto
        climb_on climb_onto climb_into step_onto sit_down_on sit_down_in""",
    EventKind.GET_OFF: """get_off get_off_of get_out_of get_down_from get_up_from dismount
        dismount_from exit alight_from hop_off climb_off climb_out_of climb_down_from step_off
        step_out_of stand_up_from""",
}
KIND_OF_VERB = {verb: kind for kind, verbs in _WORDINGS.items() for verb in verbs.split()}
# These name an event whatever follows them. "Taking a photo" and "lifting" name none.
PLAIN_VERBS = {"pick_up", "put_down", "set_down", "hand_over", "get_on", "get_off", "dismount"}
_NEED_A_PLACE = {"put", "set", "lay", "remove"}  # Unlike "setting a clock" or "putting a tie on".
_PARTICLES = PREPOSITIONS | {"back", "go"}
_ANY_OBJECT = {"anything", "it", "item", "object", "something", "thing"}
_PASSIVE = {"is", "are", "being", "gets", "getting", "was", "were"}
_HANDS = {"hand", "hands"}
_SYNONYMS = {
    "bag": ("backpack", "handbag", "suitcase"),
    "bike": ("bicycle", "motorcycle"),
    "cellphone": ("cell phone",),
    "motorbike": ("motorcycle",),
    "mug": ("cup",),
    "plane": ("airplane",),
    "smartphone": ("cell phone",),
    "sofa": ("couch",),
}

SEATS = {"bed", "bench", "chair", "couch", "sofa", "stool", "toilet"}
ENCLOSED_VEHICLES = {"airplane", "boat", "bus", "car", "train", "truck", "van"}
MOUNTS = {"bicycle", "elephant", "horse", "motorcycle", "skateboard", "surfboard", "snowboard"}


@dataclass(frozen=True)
class EventPhrase:
    """A typed phrase that names an event.

    Attributes:
        text: Exactly as typed.
        verb: The phrase's own, spelled as verbs are: ``pick_up``, ``lift``.
        classes: Those that the object may have. None if it is of a class that has no boxes.
        unchecked: The words that describe more than motion can tell: ``red``, ``from table``.
    """

    text: str
    verb: str
    kind: EventKind
    classes: frozenset[str] | None
    unchecked: str = ""


def parse_event(text: str, classes: Sequence[str]) -> EventPhrase | None:
    """Return the event that a phrase names, if any, with its object among ``classes``."""
    words = _in_active_voice(checked_words(text))
    if NEGATIONS & {*words}:
        return None
    # From the end, since "hand" is the subject in "hand picking up a bottle".
    for start in reversed(range(len(words))):
        if _is_subject(words[:start]):
            for verb in verb_lemmas(words[start]):
                if event := _event(text, words[:start], verb, words[start + 1 :], classes):
                    return event
    return None


def is_portable(name: str) -> bool:
    """Tell whether a class is one that people pick up, rather than get on."""
    return name_key(name) not in SEATS | ENCLOSED_VEHICLES | MOUNTS


def _event(
    text: str, subject: list[str], verb: str, rest: list[str], classes: Sequence[str]
) -> EventPhrase | None:
    particles, rest = _split_at([word for word in rest if word not in DETERMINERS], False)
    noun, tail = _split_at(rest, True)
    if not particles and tail and f"{verb}_{tail[0]}" in KIND_OF_VERB:  # "Picking a bottle up."
        particles, tail = tail[:1], tail[1:]
    verb = "_".join([verb, *particles])
    if verb not in KIND_OF_VERB:
        return None
    named, modifiers = _object_classes(noun, classes)
    if not (noun and named) and verb not in PLAIN_VERBS:
        return None
    kind = _kind(verb, {name_key(name) for name in named}, tail)
    if kind is None:
        return None
    if _is_anything(noun):
        gets_on = kind in (EventKind.GET_ON, EventKind.GET_OFF)
        named = [name for name in named if is_portable(name) != gets_on]
    implied = DETERMINERS | LINKS | ANYONE | _HANDS | _PARTICLES | {"another", "else", "other"}
    unchecked = " ".join(word for word in (*subject, *modifiers, *tail) if word not in implied)
    return EventPhrase(text, verb, kind, frozenset(named) or None, unchecked)


def _kind(verb: str, named: set[str], tail: list[str]) -> EventKind | None:
    """Return what a verb means with this object and the words after it."""
    has_place = len(tail) > 1
    is_vehicle = named <= ENCLOSED_VEHICLES | MOUNTS
    if (verb in _NEED_A_PLACE and not has_place) or (verb in ("take", "pass") and is_vehicle):
        return None
    if verb == "leave" and named <= ENCLOSED_VEHICLES:
        return EventKind.GET_OFF
    if verb == "take" and tail:
        if not has_place or tail[0] not in ("from", "off", "out"):  # "Taking a dog for a walk."
            return None
        return EventKind.RECEIVE if is_person(tail[-1]) else EventKind.PICK_UP
    return KIND_OF_VERB[verb]


def _object_classes(noun: list[str], classes: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the classes that some words may name, and the words before that name."""
    if _is_anything(noun):
        return list(classes), noun[:-1]
    last = singular(noun[-1])
    for start in range(len(noun)):
        keys = {name_key("".join(noun[start:])), name_key("".join([*noun[start:-1], last]))}
        if named := [name for name in classes if name_key(name) in keys]:
            return named, noun[:start]
    synonyms = {name_key(name) for name in _SYNONYMS.get(last, ())}
    named = [
        name for name in classes if name_key(name) in synonyms or words_of(name)[-1:] == [last]
    ]
    return named, noun[:-1]


def _is_anything(noun: list[str]) -> bool:
    return not noun or singular(noun[-1]) in _ANY_OBJECT


def _split_at(words: list[str], particle: bool) -> tuple[list[str], list[str]]:
    """Split before the first word that is, or that is not, a particle or a preposition."""
    end = next((n for n, word in enumerate(words) if (word in _PARTICLES) == particle), len(words))
    return words[:end], words[end:]


def _is_subject(words: list[str]) -> bool:
    """Tell whether the words before a verb say who acts, unlike "trying to" or "watch a man"."""
    if any(is_participle(word) or word in PREPOSITIONS for word in words):
        return False
    return not words or (
        words[0] in ARTICLES | _HANDS or is_person(words[0]) or "VERB" not in kinds(words[0])
    )


def _in_active_voice(words: list[str]) -> list[str]:
    """Return "picked a bottle up" for "a bottle is being picked up"."""
    helpers = [n for n, word in enumerate(words[:-1]) if n and word in _PASSIVE]
    if not helpers:
        return words
    verb, *rest = words[helpers[-1] + 1 :]
    if is_participle(verb) or not verb_lemmas(verb) or verb in _PARTICLES:
        return words
    return [verb, *words[: helpers[0]], *rest]
