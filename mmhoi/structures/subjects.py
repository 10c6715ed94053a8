"""The words that open a phrase and name who acts: "a young woman" in "a young woman waving"."""

from mmhoi.structures.english import (
    ARTICLES,
    DETERMINERS,
    PREPOSITIONS,
    is_participle,
    kinds,
    singular,
)

MAX_SUBJECT_WORDS = 4
LINKS = frozenset({"are", "is", "that", "was", "were", "who"})  # Between a subject and its verb.
ANYONE = frozenset({"anybody", "anyone", "people", "person", "persons", "somebody", "someone"})
PEOPLE = ANYONE | frozenset(
    """adult baby boy chef child customer cyclist doctor driver employee girl guard guy kid lady man
    nurse officer pedestrian player police student teacher woman worker""".split()  # noqa: SIM905
)


def is_person(word: str) -> bool:
    """Tell whether a word is a common noun for people. Others are known by their place."""
    return word in PEOPLE or singular(word) in PEOPLE


def split_subject(words: list[str], object_follows: bool = False) -> tuple[str, list[str]]:
    """Return the words that describe the subject, and the others less their determiners."""
    has_article = bool(words) and words[0] in ARTICLES
    words = words[has_article:]
    end = _subject_end(words, has_article, object_follows)
    rest = [word for word in words[end:] if word not in DETERMINERS]
    while rest and rest[0] in LINKS:
        del rest[0]
    return _described([word for word in words[:end] if word not in DETERMINERS]), rest


def _described(words: list[str]) -> str:
    """Return what a caption calls such a subject; nothing if it may be anyone."""
    if not words or (len(words) == 1 and words[0] in ANYONE):
        return ""
    noun = "person" if words[-1] in ANYONE else singular(words[-1])
    # "Quickly running" and "ice skating" have no noun for the person.
    return " ".join([*words[:-1], noun] if is_person(noun) else ["person", *words[:-1], noun])


def _subject_end(words: list[str], has_article: bool, object_follows: bool) -> int:
    """Return how many words name the subject: none if the phrase opens with its verb."""
    if not words or words[0] in PREPOSITIONS | LINKS or is_participle(words[0]):
        return 0
    is_no_verb = has_article or is_person(words[0]) or "VERB" not in kinds(words[0])
    for end, word in enumerate(words[1 : MAX_SUBJECT_WORDS + 1], 1):
        if word in DETERMINERS:
            return end - 1 if has_article else 0
        if word in LINKS or (is_no_verb and is_person(words[end - 1]) and not is_person(word)):
            return end
        if word in PREPOSITIONS:
            return max(end - _is_finite_verb(words[end - 1]), 1) if has_article else 0
        if is_participle(word):  # But "ride rocking horse" opens with its verb.
            is_last = end + 1 == len(words)
            acts = not object_follows if is_last else words[end + 1] in DETERMINERS
            return end if is_no_verb or acts else 0
    return len(words) if has_article or (is_no_verb and is_person(words[-1])) else 0


def _is_finite_verb(word: str) -> bool:
    return word.endswith("s") and "VERB" in kinds(word)
