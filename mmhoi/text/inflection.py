"""The forms of English words. A word that has no such form comes back as it is."""

from lemminflect import getAllLemmas, getInflection, getLemma

# The dictionary has no prepositions, and would take each for a new verb.
PREPOSITIONS = (
    *("about", "above", "across", "against", "along", "among", "around", "at", "behind", "below"),
    *("beneath", "beside", "between", "by", "from", "in", "inside", "into", "near", "next", "not"),
    *("of", "off", "on", "onto", "out", "outside", "over", "through", "to", "under", "up", "with"),
    "without",
)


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
