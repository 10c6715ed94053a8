"""Typed phrases and class names: their verb, their object and their caption."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from unicodedata import normalize

from lemminflect import getAllLemmas, getInflection, getLemma

from mmhoi.errors import InputError
from mmhoi.structures.names import join_names
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

ARTICLES = ("a", "an", "the")
OPENINGS = ("person", "people", "someone", "somebody", "man", "woman", "who", "is", "are")
ROLE_ENDINGS = ("obj", "instr")  # As in V-COCO's hold_obj.
ANY_VERB = "interact_with"  # Of a phrase that names only a class.

# The dictionary has no prepositions, and would take each for a new verb.
PREPOSITIONS = (
    *("about", "above", "across", "against", "along", "among", "around", "at", "behind", "below"),
    *("beneath", "beside", "between", "by", "from", "in", "inside", "into", "near", "next", "not"),
    *("of", "off", "on", "onto", "out", "outside", "over", "through", "to", "under", "up", "with"),
    "without",
)


@dataclass(frozen=True)
class Phrase:
    """What a user looks for.

    Attributes:
        text: Exactly as typed, such as "Sitting on the bench".
        verb: The words before the class, spelled as verbs are: ``sit_on``.
        label: The class that its last words name, or ``NO_OBJECT``: it is judged on the subject.
    """

    text: str
    verb: str
    label: int


def parse_phrase(text: str, classes: Sequence[str]) -> Phrase:
    """Split a phrase into its verb and the longest name of a class that ends it."""
    words = [word for word in _words(text) if word not in ARTICLES]
    if not words:
        raise InputError(f"the phrase {text!r} says nothing; try one such as 'ride bicycle'")
    while len(words) > 1 and words[0] in OPENINGS:
        del words[0]
    for start in range(len(words)):
        endings = [words[start:], [*words[start:-1], singular(words[-1])]]
        for label in join_names(map(" ".join, endings), classes).tolist():
            if label >= 0:
                return Phrase(text, _verb(words[:start]) if start else ANY_VERB, label)
    return Phrase(text, _verb(words), NO_OBJECT)


def caption(verb: str, obj: str = "", subject: str = "person") -> str:
    """Return the sentence that an image is held against: "a photo of a person riding a horse."."""
    words = _words(verb)
    if words == ["no", "interaction"]:
        words = ["next", "to"] if obj else []
    if len(words) > 1 and words[-1] in ROLE_ENDINGS:
        del words[-1]
    action = [*map(participle, words[:1]), *words[1:]]
    return " ".join(["a photo of", *_noun(subject), *action, *_noun(obj)]) + "."


def subject_name(vocabulary: Vocabulary) -> str:
    """Return what captions call whoever acts."""
    names = [vocabulary.objects[index] for index in vocabulary.subjects]
    return " or ".join(names) or "person"


def captions(vocabulary: Vocabulary) -> list[str]:
    """Return the caption of each combination."""
    subject = subject_name(vocabulary)
    return [caption(verb, obj, subject) for verb, obj in vocabulary.combination_names()]


def _words(text: str) -> list[str]:
    parts = re.split(r"[\s_]+", normalize("NFC", text).lower())
    return [word for part in parts if (word := part.strip(".,;:!?\"'"))]


def _verb(words: list[str]) -> str:
    return "_".join([base_verb(words[0]), *words[1:]])


def _noun(name: str) -> list[str]:
    words = _words(name)
    if not words or singular(words[-1]) != words[-1]:
        return words
    return ["an" if words[0][0] in "aeiou" else "a", *words]


def base_verb(word: str) -> str:
    """Return "wear" for "wears" and "wearing". "dressed" describes a state, and stays."""
    lemmas = getAllLemmas(word, "VERB").get("VERB", ())
    if word in lemmas or not word.endswith(("ing", "s")) or not _may_be_verb(word):
        return word
    return (lemmas or getLemma(word, "VERB") or (word,))[0]


def participle(word: str) -> str:
    """Return "wearing" for "wear", "wears" and "wearing"."""
    base = base_verb(word)
    lemmas = getAllLemmas(base, "VERB").get("VERB", (base,))
    if base not in lemmas or not _may_be_verb(base):
        return word
    if base != word and word.endswith("ing"):
        return word
    return (getInflection(base, "VBG") or (word,))[0]


def singular(word: str) -> str:
    """Return "knife" for "knives"."""
    return getAllLemmas(word, "NOUN").get("NOUN", (word,))[0]


def _may_be_verb(word: str) -> bool:
    """Nouns may be, as in "text on a phone", and so may words that the dictionary lacks."""
    kinds = getAllLemmas(word).keys()
    english = word.isascii() and word.isalpha() and word not in PREPOSITIONS
    return english and (not kinds or bool(kinds & {"VERB", "NOUN"}))
