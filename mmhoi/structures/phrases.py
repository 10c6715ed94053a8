"""Typed phrases: who does what to which class, what is denied, and which are choices."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mmhoi.errors import InputError
from mmhoi.structures.actions import ANY_VERB, Action
from mmhoi.structures.captions import leading_verbs
from mmhoi.structures.english import (
    ARTICLES,
    DETERMINERS,
    PREPOSITIONS,
    base_verb,
    is_participle,
    kinds,
    singular,
    words_of,
)
from mmhoi.structures.names import join_names, name_key
from mmhoi.structures.subjects import ANYONE, LINKS, is_person, split_subject
from mmhoi.structures.vocabulary import NO_OBJECT

MAX_WORDS = 30  # More would be cut off by the text tower.

PICTURES = {"image", "photo", "photograph", "picture"}
NEGATIONS = {"neither", "never", "no", "nobody", "nor", "not", "nothing", "without"}
BEFORE_NEGATION = LINKS | {"and", "but", "did", "do", "does", "has", "have", "while", "with"}


@dataclass(frozen=True)
class Phrase:
    """What a user looks for. "Riding a bicycle without a helmet" has both actions.

    Attributes:
        text: Exactly as typed; of a choice, its own part.
        verb: What its answers are named.
        affirmed: What must hold.
        denied: What must not.
        choices: The texts of all of ``a | b | c``, if it is one of them.
    """

    text: str
    verb: str
    affirmed: Action | None
    denied: Action | None = None
    choices: tuple[str, ...] = ()

    @property
    def actions(self) -> list[Action]:
        """Those that it needs scores for."""
        return [action for action in (self.affirmed, self.denied) if action]

    @property
    def is_plain(self) -> bool:
        """Whether its answers are those of its one action. Others are one for each subject."""
        return self.denied is None and not self.choices


def parse_phrases(
    texts: Sequence[str],
    classes: Sequence[str],
    choice_classes: Sequence[str],
    subject: str = "person",
) -> list[Phrase]:
    """Parse what was typed. Each choice of ``a | b | c`` is a phrase.

    Args:
        classes: The classes that a phrase may end in, and ``choice_classes`` that a choice may.
        subject: What the model calls whoever acts. Naming it adds nothing to a phrase.
    """
    phrases: dict[str, Phrase] = {}
    for text in dict.fromkeys(texts):
        for phrase in (
            _choices(text, choice_classes) if "|" in text else [parse_phrase(text, classes)]
        ):
            if phrases.setdefault(phrase.text, phrase) is not phrase:
                raise InputError(
                    f"{phrase.text!r} is typed twice, once as a choice, so its answers could not "
                    "be told apart; word one of them differently"
                )
    return [
        replace(one, affirmed=_for(subject, one.affirmed), denied=_for(subject, one.denied))
        for one in phrases.values()
    ]


def parse_phrase(text: str, classes: Sequence[str]) -> Phrase:
    """Parse one phrase. The longest name of a class that ends it is its object."""
    words = checked_words(text)
    negations = [n for n, word in enumerate(words) if word in NEGATIONS]
    if len(negations) > 1:
        raise InputError(f"the phrase {text!r} denies twice; ask for each as a phrase of its own")
    if not negations or words[:2] == ["no", "interaction"]:
        action = _action(words, classes)
        return Phrase(text, action.verb or action.subject.replace(" ", "_"), action)
    affirmed, denied = _split_at_negation(words, negations[0], classes)
    if not denied.verb and not denied.subject:
        raise InputError(f"the phrase {text!r} does not say what is denied; try 'not waving'")
    names = [_name(affirmed, classes), "not", _name(denied, classes)]
    return Phrase(text, "_".join(filter(None, names)), affirmed, denied)


def _for(subject: str, action: Action | None) -> Action | None:
    """Undo the parser's guess that a person acts, for a model whose subjects are others."""
    if action is None or subject == "person":
        return action
    named = action.subject.removeprefix("person ")
    return replace(action, subject="" if name_key(named) == name_key(subject) else named)


def _choices(text: str, classes: Sequence[str]) -> list[Phrase]:
    texts = tuple(part.strip() for part in text.split("|"))
    if not all(texts):
        raise InputError(f"the phrase {text!r} has an empty choice; try 'sitting | standing'")
    phrases = [replace(parse_phrase(part, classes), choices=texts) for part in texts]
    if len({(phrase.affirmed, phrase.denied) for phrase in phrases}) < len(phrases):
        raise InputError(f"two choices of {text!r} say the same")
    return phrases


def checked_words(text: str) -> list[str]:
    """Return a phrase's words, less "a photo of"."""
    if re.search(r"[\ud800-\udfff]", text):
        raise InputError(f"the phrase {text!r} is not UTF-8; set the terminal's encoding to that")
    spelled_out = re.sub(r"(?i)(\b(ca|wo))?n['’]t\b|\bcannot\b", " not", text)  # noqa: RUF001
    words = words_of(re.sub(r"(?i)\bno[ -]one\b", "nobody", spelled_out))
    if len(words) > MAX_WORDS:
        raise InputError(f"a phrase has {len(words)} words; the model reads {MAX_WORDS}")
    start = 1 if words[:1] and words[0] in ARTICLES else 0
    if words[start + 1 : start + 2] == ["of"] and words[start] in PICTURES:
        words = words[start + 2 :]
    if not set(words) - DETERMINERS - (ANYONE - {"person", "people"}):
        raise InputError(f"the phrase {text!r} says nothing; try one such as 'ride bicycle'")
    return words


def _split_at_negation(
    words: list[str], place: int, classes: Sequence[str]
) -> tuple[Action | None, Action]:
    """Return what the words before a negation affirm, and what is denied."""
    before, negation, after = words[:place], words[place], words[place + 1 :]
    while before and before[-1] in BEFORE_NEGATION:
        del before[-1]
    subject, doing = split_subject(before)
    if negation == "nothing":
        after = ["something", *after]
    follows_verb = len(before) == place and _is_verb_alone(doing)
    if negation in ("no", "nothing") and follows_verb:  # "Wearing no helmet."
        doing, after = [], [*doing, *after]
    elif negation in ("no", "without") and after and not _opens_with_action(after):
        after = ["with", *after]
    affirmed = replace(_action(doing, classes), subject=subject) if doing or subject else None
    return affirmed, _action(after, classes)


def _action(words: list[str], classes: Sequence[str]) -> Action:
    label, head = _split_class(words, classes)
    subject, rest = split_subject(words)
    if label == NO_OBJECT or (subject and not rest and is_person(words[-1])):  # "A tall person."
        return Action(_verb(rest), subject=subject)
    if (modifiers := [word for word in head if word not in DETERMINERS]) and _describe(modifiers):
        return Action(ANY_VERB, label, modifiers=" ".join(modifiers))  # "A red bicycle."
    subject, rest = split_subject(head, object_follows=True)
    verb_ends = [n + 1 for n, word in enumerate(rest) if word in PREPOSITIONS]
    end = max([leading_verbs(rest)[-1] + 1, *verb_ends])
    verb = _verb(rest[:end])
    return Action(ANY_VERB if verb in ("", "with") else verb, label, subject, " ".join(rest[end:]))


def _describe(words: list[str]) -> bool:
    """Tell whether all of some words are adjectives, and the first is no verb."""
    adjectives = all("ADJ" in kinds(word) and word not in PREPOSITIONS for word in words)
    return adjectives and "VERB" not in kinds(words[0])


def _split_class(words: list[str], classes: Sequence[str]) -> tuple[int, list[str]]:
    """Return the class that ends the words, and those before it."""
    for start in range(len(words)):
        endings = [words[start:], [*words[start:-1], singular(words[-1])]]
        for label in join_names(map(" ".join, endings), classes).tolist():
            if label >= 0:
                return label, words[:start]
    return NO_OBJECT, words


def _is_verb_alone(words: list[str]) -> bool:
    return bool(words) and set(words[1:]) <= PREPOSITIONS


def _opens_with_action(words: list[str]) -> bool:
    """Tell "no smoking" and "no person waving" from "no helmet"."""
    return is_participle(words[0]) or (is_person(words[0]) and len(words) > 1)


def _verb(words: list[str]) -> str:
    verbs = leading_verbs(words)
    return "_".join(base_verb(word) if n in verbs else word for n, word in enumerate(words))


def _name(action: Action | None, classes: Sequence[str]) -> str:
    """Return an action with its object, spelled as verbs are."""
    if action is None:
        return ""
    obj = "" if action.label == NO_OBJECT else classes[action.label]
    verb = "with" if action.verb == ANY_VERB else action.verb
    return "_".join(words_of(f"{verb or action.subject} {obj}"))
