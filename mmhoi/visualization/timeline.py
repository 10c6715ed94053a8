"""A video's episodes as bars along its time."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties

from mmhoi.structures.episodes import Episode
from mmhoi.visualization.canvas import shortened
from mmhoi.visualization.fonts import legible
from mmhoi.visualization.tracks import action_caption, track_colour

MAX_ROWS = 40
_KEPT = 2000  # Episodes; past twice as many the shortest go, so that a camera can run for ever.


class Timeline:
    """Gathers episodes, and draws one row for each subject, verb and object."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.episodes: list[Episode] = []
        self.count = 0

    def add(self, episode: Episode) -> None:
        """Take an episode."""
        self.count += 1
        self.episodes.append(episode)
        if len(self.episodes) > 2 * _KEPT:
            self.episodes = sorted(self.episodes, key=lambda e: e.start - e.end)[:_KEPT]

    def save(self, path: Path, start: float, end: float) -> None:
        """Write the image of the rows that last longest, in the order in which they start."""
        rows = self._rows()
        figure = Figure((10, 1.3 + 0.26 * len(rows)), dpi=110, layout="constrained")
        axes = figure.subplots()
        for place, (label, episodes) in enumerate(rows):
            spans = [(episode.start, episode.end - episode.start) for episode in episodes]
            colour = track_colour(episodes[0].subject_track)
            axes.broken_barh(spans, (place - 0.35, 0.7), facecolor=colour, edgecolor="#333", lw=0.6)
            text, font = _with_font(label)
            beside = axes.get_yaxis_transform()
            axes.text(-0.01, place, text, font=font, ha="right", va="center", transform=beside)
        shown = sum(len(episodes) for _, episodes in rows)
        count = f"{shown:,} of {self.count:,}" if shown < self.count else f"{shown:,}"
        text, font = _with_font(f"{shortened(self.title)}: {count} episode{'s' * (count != '1')}")
        axes.set_title(text, font=font, loc="left")
        axes.set(
            xlim=(start, end), ylim=(max(len(rows), 1) - 0.4, -0.6), yticks=[], xlabel="seconds"
        )
        axes.grid(axis="x", color="#DDD")
        axes.set_axisbelow(True)
        figure.savefig(path)

    def _rows(self) -> list[tuple[str, list[Episode]]]:
        rows: dict[str, list[Episode]] = {}
        for episode in sorted(self.episodes, key=lambda e: (e.start, e.subject_track)):
            words = shortened(action_caption(episode.action))
            label = f"{episode.subject} {episode.subject_track}: {words}"
            rows.setdefault(label, []).append(episode)
        longest = sorted(rows, key=lambda label: sum(e.start - e.end for e in rows[label]))
        return [row for row in rows.items() if row[0] in longest[:MAX_ROWS]]


def _with_font(text: str) -> tuple[str, FontProperties]:
    text, font = legible(text)
    return text.replace("$", r"\$"), FontProperties(fname=font, size=9)
