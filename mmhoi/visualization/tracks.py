"""The frames of a video, with one colour for each track and labels that stay put."""

from collections import deque
from collections.abc import Hashable, Iterable

import numpy as np

from mmhoi.io.video_reader import VideoFrame
from mmhoi.structures.episodes import Episode, Track, TrackedAction, tracks_of
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary
from mmhoi.structures.zones import Zones
from mmhoi.visualization.canvas import COLOURS
from mmhoi.visualization.drawing import MAX_PAIRS, MAX_VERBS, Drawing, Link, caption, in_turns
from mmhoi.visualization.labels import Place

HOLD = 0.4  # Seconds for which a missed box stays where it was.
NOTE = 2.5  # Seconds for which an event is shown, from when it is known.
MAX_NOTES = 3


def track_colour(number: int) -> str:
    """Return a track's colour, in the frames and in the timeline."""
    return COLOURS[(number - 1) % len(COLOURS)]


def action_caption(action: TrackedAction) -> str:
    """Return an action in words, with its object's number."""
    number, obj = action.object
    return caption(action.verb, obj, action.phrase) + ("" if number is None else f" {number}")


def _note(event: Episode) -> tuple[str, str]:
    """Return an event's words and colour. It is known only later, so the words give its time."""
    when = (event.start + event.end) / 2
    words = f"{when:.1f} s: {event.subject_track} {action_caption(event.action)}"
    return words, track_colour(event.subject_track)


class TrackDrawer:
    """Draws one video: every subject with its number, the open episodes and new events."""

    def __init__(self, vocabulary: Vocabulary, zones: Zones | None = None) -> None:
        self.zones = zones
        self.events: deque[tuple[float, Episode]] = deque(maxlen=MAX_NOTES)
        self.vocabulary = vocabulary
        self.subjects = {vocabulary.objects[label] for label in vocabulary.subjects}
        self.last_seen: dict[Track, tuple[float, np.ndarray]] = {}
        self.shown: list[TrackedAction] = []
        self.places: dict[Hashable, Place] = {}

    def add_event(self, time: float, event: Episode) -> None:
        """Note an event that has become known at a time."""
        self.events.appendleft((time, event))

    def draw(
        self, frame: VideoFrame, found: ImagePrediction, ongoing: Iterable[TrackedAction]
    ) -> np.ndarray:
        """Return the next frame. ``ongoing`` comes best first."""
        since = max(frame.time - HOLD, frame.shot_start)
        self.last_seen = {track: seen for track, seen in self.last_seen.items() if seen[0] >= since}
        for track, box in zip(tracks_of(found, self.vocabulary)[:-1], found.boxes, strict=True):
            self.last_seen[track] = frame.time, box
        tracks = list(self.last_seen)
        links = self._links(ongoing, {track: index for index, track in enumerate(tracks)})
        objs = {link.object for link in links.values()}
        numbers = {
            index: number
            for index, (number, name) in enumerate(tracks)
            if number is not None and (name in self.subjects or index in objs)
        }
        boxes = np.array([box for _, box in self.last_seen.values()]).reshape(-1, 4)
        drawing = Drawing(frame.image, boxes, {i: track_colour(n) for i, n in numbers.items()})
        drawing.draw_zones(self.zones)
        drawing.draw_shapes(list(links.values()))
        for index, number in numbers.items():
            if tracks[index][1] in self.subjects:  # An object's number is in its label.
                drawing.draw_tag(index, str(number))
        drawing.draw_notes(
            [_note(event) for time, event in self.events if frame.time - time < NOTE]
        )
        self.places = drawing.draw_labels(links, self.places)
        return drawing.canvas.image

    def _links(
        self, ongoing: Iterable[TrackedAction], indices: dict[Track, int]
    ) -> dict[Hashable, Link]:
        """Choose what to show. What is shown stays until it ends, whatever scores higher."""
        indices[None, None] = NO_OBJECT
        in_sight = [a for a in ongoing if a.subject in indices and a.object in indices]
        kept = [action for action in self.shown if action in in_sight]
        in_sight = [in_sight[place] for place in in_turns([a.subject for a in in_sight])]
        links: dict[Hashable, Link] = {}
        self.shown = []
        for action in dict.fromkeys(kept + in_sight):
            pair = action.subject, action.object
            if pair not in links and len(links) < MAX_PAIRS:
                links[pair] = Link(indices[action.subject], indices[action.object], [])
            if pair in links and len(links[pair].lines) < MAX_VERBS:
                links[pair].lines.append(action_caption(action))
                self.shown.append(action)
        return links
