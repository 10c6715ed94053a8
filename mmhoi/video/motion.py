"""Events, from how the tracks of one shot move."""

from collections.abc import Sequence

from mmhoi.structures.events import EventKind, EventPhrase
from mmhoi.video.changes import FAST_STEP
from mmhoi.video.handovers import HandoverFinder
from mmhoi.video.mounting import MountingFinder
from mmhoi.video.pick_ups import PickUpFinder
from mmhoi.video.query import Query
from mmhoi.video.scene import Event, History, Snapshot

_BY_HAND = (EventKind.PICK_UP, EventKind.PUT_DOWN)
_HANDOVERS = (EventKind.HAND_OVER, EventKind.RECEIVE)
_ON_AND_OFF = (EventKind.GET_ON, EventKind.GET_OFF)
SAME_EVENT = 1.5  # Seconds within which two events of one object may be one.
HANDOVER_WAIT = 3.5  # Seconds for which an event may yet prove to be part of a handover.


class EventFinder:
    """Finds the events of the classes that a query asks about."""

    def __init__(self, query: Query) -> None:
        self.history = History()
        self.pick_ups = PickUpFinder((), self.history)
        self.handovers = HandoverFinder((), self.history)
        self.mountings = MountingFinder((), self.history)
        self.waiting: list[Event] = []
        self.recent: list[Event] = []
        self.ask(query)

    def ask(self, query: Query) -> None:
        """Follow the objects of this query from now on."""
        self.pick_ups.classes = _classes([*query.events, *query.holds], _BY_HAND)
        self.handovers.classes = _classes(query.events, _BY_HAND + _HANDOVERS)
        self.mountings.classes = _classes(query.events, _ON_AND_OFF)

    def update(self, snapshot: Snapshot) -> list[Event]:
        """Take the next snapshot, and return the events that are now sure."""
        is_due = not self.history or snapshot.time - self.history[-1].time >= FAST_STEP
        finders = self.pick_ups, self.handovers, self.mountings
        if not (is_due and any(finder.classes for finder in finders)):
            return []
        self.history.add(snapshot)
        self.waiting += self.pick_ups.update()
        due = [event for event in self.waiting if not self._may_be_handover(event, snapshot)]
        self.waiting = [event for event in self.waiting if event not in due]
        return self._new([*self.handovers.update(), *due, *self.mountings.update()])

    def close(self) -> list[Event]:
        """End the shot, and return the events that its last frames show."""
        if not self.history:
            return []
        last = [*self.pick_ups.update(is_last=True), *self.mountings.update(is_last=True)]
        return self._new([*self.waiting, *last])

    def _may_be_handover(self, event: Event, now: Snapshot) -> bool:
        if now.time - event.time > HANDOVER_WAIT:
            return False
        return any(
            one.tracks[row] != event.subject
            for one in self.history
            if abs(one.time - event.time) < SAME_EVENT and event.object in one.rows
            for row in one.touching(one.rows[event.object])
        )

    def _new(self, events: list[Event]) -> list[Event]:
        """Drop what repeats an event, or is the pause within a handover."""
        new = []
        for event in events:
            if not any(_explains(earlier, event) for earlier in self.recent):
                new.append(event)
                self.recent.append(event)
        self.recent = [event for event in self.recent if event.time >= self.history[0].time]
        return new


def _classes(phrases: Sequence[EventPhrase], kinds: Sequence[EventKind]) -> set[str]:
    return {name for one in phrases if one.kind in kinds for name in one.classes or ()}


def _explains(earlier: Event, event: Event) -> bool:
    if abs(earlier.time - event.time) > SAME_EVENT:
        return False
    if event.kind in _ON_AND_OFF:  # Nobody gets on two things at once.
        return (earlier.kind, earlier.subject) == (event.kind, event.subject)
    is_pause = earlier.kind is EventKind.HAND_OVER and event.kind in _BY_HAND
    return earlier.object == event.object and (is_pause or earlier.kind is event.kind)
