"""The least score to keep, for each verb or phrase."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Annotated

import numpy as np
from msgspec import Meta

from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.formats.parsing import parse_json, reading, typed
from mmhoi.structures.names import join_names, name_key
from mmhoi.structures.phrases import Phrase
from mmhoi.structures.predictions import DEFAULT_THRESHOLD, ImagePrediction, confident

EVEN_ODDS = 0.5
_EVALUATED = "verb/threshold/"  # What such keys start with in `evaluate --per-verb --json`.
_IDLE = name_key("no_interaction")


class Thresholds:
    """One threshold, and others for some verbs or phrases.

    Args:
        default: With None, each kind of phrase gets its own: a negation must be more likely
            than not, and of the phrases that exclude each other only the best is kept.
        own: Those others, or a JSON file of them, or of `evaluate --per-verb --json`.
        verbs: What the predictions' verbs index.
        phrases: A phrase's threshold goes before its verb's.
    """

    def __init__(
        self,
        default: float | None,
        own: PathLike | Mapping[str, float] | None,
        verbs: Sequence[str],
        phrases: Sequence[Phrase] = (),
    ) -> None:
        if default is not None and not 0 <= default <= 1:
            raise InputError(f"the threshold lies from 0 to 1, not at {default}")
        named: dict[str, float] = {}
        used = [*(one.text for one in phrases), *(one.verb for one in phrases)] or verbs
        if isinstance(own, str | os.PathLike):
            with reading(own) as file:
                named = _by_name(parse_json(file.read_bytes(), unique_keys=True), used, verbs)
        elif own is not None:
            named = _by_name(own, used, verbs)
        self.verbs = verbs
        usual = DEFAULT_THRESHOLD if default is None else default
        self.of_verbs = np.array([named.get(name_key(verb), usual) for verb in verbs], float)
        self.of_phrases = {
            one.text: named[name_key(one.text)] for one in phrases if name_key(one.text) in named
        }
        unset = [
            one
            for one in phrases
            if default is None and not {name_key(one.text), name_key(one.verb)} & named.keys()
        ]
        for phrase in unset:
            if not phrase.is_plain:
                even = 1 / len(phrase.choices) if phrase.choices else EVEN_ODDS
                self.of_phrases[phrase.text] = even
        self.excluded_by = {one.text: _excluding(one, unset) for one in unset}

    def __call__(self, found: ImagePrediction) -> np.ndarray:
        """Return the (T,) threshold of each interaction."""
        thresholds = self.of_verbs[found.verbs]
        for phrase, threshold in self.of_phrases.items():
            thresholds[found.phrases == phrase] = threshold
        return thresholds

    def of_phrase(self, text: str, verb: str) -> float:
        """Return the threshold of one typed phrase."""
        return self.of_phrases.get(text, self.of_verbs[join_names([verb], self.verbs)[0]])

    def apply(self, found: ImagePrediction, share: float = 1) -> ImagePrediction:
        """Keep the interactions that reach a share of their threshold, best first.

        Of the phrases that exclude each other, a subject keeps only one that beats the rest.
        """
        loses = np.zeros(len(found.scores), bool)
        for phrase, others in self.excluded_by.items():
            if others:
                own = np.asarray(found.phrases) == phrase
                rivals = np.isin(np.asarray(found.phrases), others)
                is_beaten = found.best_of_subjects(own) <= found.best_of_subjects(rivals)
                loses |= own & is_beaten[found.subjects]
        found = found.take(~loses)
        return confident(found, self.verbs, share * self(found))

    def to_list(self) -> list[object]:
        """Return all of them as plain data."""
        return [self.of_verbs.tolist(), self.of_phrases]


def _excluding(phrase: Phrase, phrases: Sequence[Phrase]) -> list[str]:
    """Return the phrases that cannot hold with one: its fellow choices, or its negation."""
    if phrase.choices:
        return [text for text in phrase.choices if text != phrase.text]
    others = (one for one in phrases if not one.choices)
    return [one.text for one in others if _denies(one, phrase) or _denies(phrase, one)]


def _denies(negation: Phrase, plain: Phrase) -> bool:
    """Whoever is "not waving" is no "woman waving" either."""
    if negation.denied is None or plain.affirmed is None:
        return False
    return negation.denied in (plain.affirmed, replace(plain.affirmed, subject=""))


def _by_name(data: object, used: Sequence[str], verbs: Sequence[str]) -> dict[str, float]:
    """Return the thresholds under the `name_key` of their verbs and phrases.

    Some may be for ``verbs`` that are not ``used``, so that one file serves every search.
    """
    if not isinstance(data, Mapping) or not all(isinstance(key, str) for key in data):
        raise InputError('thresholds are an object such as {"hold": 0.2}')
    evaluated = {k.removeprefix(_EVALUATED): v for k, v in data.items() if k.startswith(_EVALUATED)}
    known = {name_key(name): name for name in (*used, *verbs) if name_key(name) != _IDLE}
    named: dict[str, float] = {}
    for name, value in (evaluated or data).items():
        if evaluated and name_key(name) == _IDLE:
            continue
        if name_key(name) not in known:
            raise InputError(_unknown(name, known))
        number = value.item() if isinstance(value, np.generic) else value
        threshold = typed(number, Annotated[float, Meta(ge=0, le=1)], f"the threshold of {name!r}")
        if named.setdefault(name_key(name), threshold) != threshold:
            raise InputError(f"{name!r} has two thresholds")
    if named and not any(name_key(name) in named for name in used):
        raise InputError("none of the thresholds is for a phrase that is sought, or for its verb")
    return named


def _unknown(name: str, known: Mapping[str, str]) -> str:
    if "/" in name:
        return f"{name!r} is a score, not a threshold; run `mmhoi evaluate` with --per-verb --json"
    close = get_close_matches(name_key(name), known, n=1)
    hint = f"did you mean {known[close[0]]!r}?" if close else "`mmhoi classes` lists them"
    return f"a threshold for {name!r}, which is not among the verbs that are reported; {hint}"
