"""`Query`: what is sought, and which part of it the model answers and which part motion."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from mmhoi.files import PathLike
from mmhoi.inference.predictor import Predictor
from mmhoi.inference.prompts import Prompts
from mmhoi.inference.thresholds import Thresholds
from mmhoi.notices import notify
from mmhoi.structures.actions import Action
from mmhoi.structures.events import EventKind, EventPhrase, is_portable, parse_event
from mmhoi.structures.names import NameTable, name_key
from mmhoi.structures.phrases import Phrase
from mmhoi.structures.vocabulary import NO_OBJECT
from mmhoi.video.corrections import HOLDING


@dataclass(frozen=True)
class Query:
    """The phrases and thresholds of a run, for images or for a video.

    Attributes:
        classes: Those of the given boxes, which the model need not know.
        only_these: No box of any other class will come.
        in_video: Motion answers the phrases that name events.
    """

    predictor: Predictor
    find: Sequence[str] | None
    threshold: float | None
    own_thresholds: PathLike | Mapping[str, float] | None
    classes: tuple[str, ...] = ()
    only_these: bool = False
    in_video: bool = False

    def for_video(self) -> "Query":
        """Return the query of a video, which is this one unless a phrase names an event."""
        query = replace(self, in_video=True)
        return query if query.events else self

    def checked(self) -> "Query":
        """Return it, having parsed its phrases and read its thresholds now."""
        _ = self.thresholds
        return self

    def with_classes(self, classes: Sequence[str]) -> "Query":
        """Return the query of a video in which boxes of these classes have come."""
        return replace(self, classes=tuple(classes), in_video=True)

    @cached_property
    def objects(self) -> tuple[str, ...]:
        """The model's classes, and then the others."""
        return tuple(NameTable([*self.predictor.vocabulary.objects, *self.classes]).names)

    @cached_property
    def events(self) -> list[EventPhrase]:
        """The phrases that motion answers."""
        return [event for events in self._events_of_text.values() for event in events]

    @cached_property
    def holds(self) -> list[EventPhrase]:
        """The questions about holding, which a picking up or a putting down also answers.

        Their ``text`` is empty if nothing was typed.
        """
        typed = [(one.text, one.actions[0]) for one in self.prompts.phrases if one.is_plain]
        verbs = self.prompts.vocabulary.verbs
        untyped = [
            ("", Action(verbs[v], label)) for v, label in self.prompts.vocabulary.combinations
        ]
        classes = defaultdict[tuple[str, str], set[str]](set)
        for text, action in typed if self.phrases else untyped:
            is_plain = (
                action.verb in HOLDING and action.label != NO_OBJECT and action == action.general
            )
            if is_plain and is_portable(self.objects[action.label]):
                classes[text, action.verb].add(self.objects[action.label])
        return [
            EventPhrase(text, verb, kind, frozenset(names))
            for (text, verb), names in classes.items()
            for kind in (EventKind.PICK_UP, EventKind.PUT_DOWN)
        ]

    @cached_property
    def prompts(self) -> Prompts:
        """The other phrases. Their vocabulary also has the events' verbs."""
        if not self.events:
            return self.predictor.prompts(self.find, self.classes, self.only_these)
        if self.needs_scores:
            texts = [text for text in self._texts if text not in self._events_of_text]
            prompts = self.predictor.prompts(texts, self.classes, self.only_these)
        else:
            own = self.predictor.vocabulary
            prompts = Prompts(
                replace(own, objects=self.objects, combinations=(), train_counts=None)
            )
        verbs = NameTable([*prompts.vocabulary.verbs, *(event.verb for event in self.events)]).names
        return replace(prompts, vocabulary=replace(prompts.vocabulary, verbs=tuple(verbs)))

    @cached_property
    def phrases(self) -> list[Phrase]:
        """All the phrases, of both kinds."""
        events = [Phrase(one.text, one.verb, Action(one.verb)) for one in self.events]
        return [*self.prompts.phrases, *events]

    @cached_property
    def thresholds(self) -> Thresholds:
        """Those of all the phrases."""
        verbs = self.prompts.vocabulary.verbs
        return Thresholds(self.threshold, self.own_thresholds, verbs, self.phrases)

    @property
    def needs_scores(self) -> bool:
        """Whether the encoder and the head have anything to answer."""
        return not self.events or any(text not in self._events_of_text for text in self._texts)

    @property
    def _texts(self) -> Sequence[str]:
        return self.predictor.backend.built_in_phrases if self.find is None else self.find

    @cached_property
    def _events_of_text(self) -> dict[str, list[EventPhrase]]:
        """Choices count if all of them are events, which exclude each other anyway."""
        subjects = self.predictor.vocabulary.subjects
        classes = [name for label, name in enumerate(self.objects) if label not in subjects]
        taught = {name_key(lesson.name) for lesson in self.predictor.backend.lessons}
        found = {}
        for text in self._texts if self.in_video else ():
            parts = [part.strip() for part in text.split("|")] if "|" in text else [text]
            events = [event for part in parts if part and (event := parse_event(part, classes))]
            if len(events) < len(parts) or any(name_key(part) in taught for part in parts):
                continue
            if all(self._can_follow(event) for event in events):
                found[text] = events
        return found

    def _can_follow(self, event: EventPhrase) -> bool:
        """Say what motion cannot tell of an event, and return whether it can tell anything."""
        if event.classes is None:
            notify(
                f"{event.text!r}: there are no boxes of that object, so single frames are judged, "
                "not its motion. Give such boxes, or name one of `mmhoi classes`"
            )
            return False
        if event.unchecked:
            notify(
                f"{event.text!r} is answered by motion, which does not check {event.unchecked!r}"
            )
        given = {name_key(name) for name in self.classes}
        if self.only_these and not any(name_key(name) in given for name in event.classes):
            notify(f"{event.text!r}: no box of its object was given, so none is found")
        return True
