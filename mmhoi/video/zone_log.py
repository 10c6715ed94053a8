"""For how long each subject has been in each zone."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from mmhoi.structures.episodes import Episode, Track

MEMORY = 120.0  # Seconds of the past that are kept besides those of open episodes.


class _Visit(NamedTuple):
    """From ``start`` a subject is in ``zones``, having spent ``seconds`` in each such set."""

    start: float
    zones: tuple[str, ...]
    seconds: dict[tuple[str, ...], float]

    def until(self, time: float) -> dict[tuple[str, ...], float]:
        return self.seconds | {self.zones: self.seconds.get(self.zones, 0) + time - self.start}


class ZoneLog:
    """The zones of one video's subjects. One that is out of sight stays where it was."""

    def __init__(self) -> None:
        self.visits: dict[Track, list[_Visit]] = {}
        self.seen_at: dict[Track, float] = {}

    def update(self, time: float, places: Iterable[tuple[Track, tuple[str, ...]]]) -> None:
        """Take the zones that each subject is in."""
        for subject, zones in places:
            self.seen_at[subject] = time
            visits = self.visits.setdefault(subject, [_Visit(time, zones, {})])
            if visits[-1].zones != zones:
                visits.append(_Visit(time, zones, visits[-1].until(time)))

    def locate(self, episode: Episode) -> Episode:
        """Return an episode with its zones."""
        visits = self.visits.get(episode.action.subject)
        if not visits:
            return episode
        last = _visit_at(visits, episode.end)
        before = _visit_at(visits, episode.start).until(episode.start)
        seconds = defaultdict[str, float](float)
        by_first_zone = defaultdict[str | None, float](float)
        for zones, total in last.until(episode.end).items():
            if (spent := round(total - before.get(zones, 0), 6)) > 0:
                by_first_zone[next(iter(zones), None)] += spent
                for name in zones:
                    seconds[name] += spent
        zone = max(
            by_first_zone, key=by_first_zone.__getitem__, default=next(iter(last.zones), None)
        )
        return replace(episode, zone=zone, zone_seconds=tuple(seconds.items()))

    def forget(self, time: float, ongoing: Sequence[Episode]) -> None:
        """Drop what no episode will need."""
        for subject, visits in list(self.visits.items()):
            starts = [one.start for one in ongoing if one.action.subject == subject]
            needed = min([time, *starts]) - MEMORY
            if self.seen_at[subject] < needed:
                del self.visits[subject], self.seen_at[subject]
            while len(visits) > 1 and visits[1].start < needed:
                del visits[0]


def _visit_at(visits: list[_Visit], time: float) -> _Visit:
    return visits[max(bisect_right(visits, time, key=lambda visit: visit.start) - 1, 0)]
