"""English words: their kinds and their forms, from LemmInflect's dictionary."""

import re
from functools import lru_cache
from unicodedata import normalize

from lemminflect import getAllLemmas, getInflection, getLemma

ARTICLES = frozenset({"a", "an", "the"})
DETERMINERS = ARTICLES | {"any", "her", "his", "its", "some", "their"}

# The dictionary has no prepositions, and would take each for a new verb.
PREPOSITIONS = frozenset(
    """aboard about above across against along alongside among around astride at atop away behind
    below beneath beside between by down for from in inside into near next of off on onto out
    outside over past through to toward towards under underneath up upon upside with""".split()  # noqa: SIM905
)


def words_of(text: str) -> list[str]:
    """Return the words of a phrase or a class name, in lower case and without punctuation."""
    parts = re.split(r"[\s_]+", normalize("NFC", text).lower())
    return [word for part in parts if (word := part.strip(".,;:!?\"'()“”‘’"))]  # noqa: RUF001


def kinds(word: str) -> set[str]:
    """Return what the dictionary knows a word as: NOUN, VERB, ADJ, ADV or AUX."""
    return set(getAllLemmas(word))


def verb_lemmas(word: str) -> tuple[str, ...]:
    """Return the verbs that a word may be a form of: "take" for "took"."""
    return getAllLemmas(word, "VERB").get("VERB", ())


def is_participle(word: str) -> bool:
    """Tell "riding" from "ride" and from "king"."""
    return word.endswith("ing") and base_verb(word) != word and kinds(word) != {"NOUN"}


def base_verb(word: str) -> str:
    """Return "wear" for "wears" and "wearing". "dressed" describes a state, and stays."""
    lemmas = verb_lemmas(word)
    if word in lemmas or not word.endswith(("ing", "s")) or not may_be_verb(word):
        return word
    return (lemmas or getLemma(word, "VERB") or (word,))[0]


@lru_cache(maxsize=2**12)
def participle(word: str) -> str:
    """Return "wearing" for "wear", "wears" and "wearing"."""
    base = base_verb(word)
    lemmas = getAllLemmas(base, "VERB").get("VERB", (base,))
    if base not in lemmas or not may_be_verb(base):
        return word
    if base != word and word.endswith("ing"):
        return word
    return (getInflection(base, "VBG") or (word,))[0]


@lru_cache(maxsize=2**12)
def singular(word: str) -> str:
    """Return "knife" for "knives"."""
    return getAllLemmas(word, "NOUN").get("NOUN", (word,))[0]


def may_be_verb(word: str) -> bool:
    """Nouns may be, as in "text on a phone", and so may words that the dictionary lacks."""
    known = kinds(word)
    english = word.isascii() and word.isalpha() and word not in PREPOSITIONS
    return english and (not known or bool(known & {"VERB", "NOUN"}))
