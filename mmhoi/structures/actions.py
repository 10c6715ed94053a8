"""`Action`: one thing that a subject may be doing, with no negation and no choice in it."""

from dataclasses import dataclass, replace

from mmhoi.structures.captions import caption
from mmhoi.structures.vocabulary import NO_OBJECT

ANY_VERB = "interact_with"  # Of a phrase that names only a class.


@dataclass(frozen=True)
class Action:
    """The parts of "a young woman riding a red bicycle".

    Attributes:
        verb: Spelled as verbs are: ``ride``, ``sit_on``. Without an object class it holds all
            the words after the subject, ``wear_hard_hat``, and is empty if there are none.
        label: The object class, or ``NO_OBJECT``: the action is then judged on the subject.
        subject: The words that describe the subject: ``young woman``.
        modifiers: Those that describe the object: ``red``.
    """

    verb: str
    label: int = NO_OBJECT
    subject: str = ""
    modifiers: str = ""

    @property
    def general(self) -> "Action":
        """The same for any subject and any object of its class."""
        return replace(self, subject="", modifiers="")

    def caption(self, classes: tuple[str, ...], subject: str) -> str:
        """Return its sentence. ``subject`` names whoever acts, unless the action does."""
        obj = "" if self.label == NO_OBJECT else f"{self.modifiers} {classes[self.label]}"
        verb = "with" if self.verb == ANY_VERB else self.verb
        return caption(verb, obj, self.subject or subject)
