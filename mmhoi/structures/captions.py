"""The sentences that an image is held against."""

from mmhoi.structures.english import participle, singular, words_of
from mmhoi.structures.vocabulary import Vocabulary

ROLE_ENDINGS = ("obj", "instr")  # As in V-COCO's hold_obj.
CONJUNCTIONS = ("and", "or")


def caption(verb: str, obj: str = "", subject: str = "person") -> str:
    """Return, for example, "a photo of a person riding a horse."."""
    words = words_of(verb)
    if words == ["no", "interaction"]:
        words = ["next", "to"] if obj else []
    if len(words) > 1 and words[-1] in ROLE_ENDINGS:
        del words[-1]
    verbs = leading_verbs(words)
    action = [participle(word) if n in verbs else word for n, word in enumerate(words)]
    return " ".join(["a photo of", *_noun(subject), *action, *_noun(obj)]) + "."


def leading_verbs(words: list[str]) -> range:
    """Return the places of the verbs that open some words, such as "eat or drink tea"."""
    last = 0
    while last + 2 < len(words) and words[last + 1] in CONJUNCTIONS:
        last += 2
    return range(0, last + 1, 2)


def subject_name(vocabulary: Vocabulary) -> str:
    """Return what captions call whoever acts."""
    names = [vocabulary.objects[index] for index in vocabulary.subjects]
    return " or ".join(names) or "person"


def captions(vocabulary: Vocabulary) -> list[str]:
    """Return the caption of each combination."""
    subject = subject_name(vocabulary)
    return [caption(verb, obj, subject) for verb, obj in vocabulary.combination_names()]


def _noun(name: str) -> list[str]:
    words = words_of(name)
    if not words or singular(words[-1]) != words[-1]:
        return words
    return ["an" if words[0][0] in "aeiou" else "a", *words]
