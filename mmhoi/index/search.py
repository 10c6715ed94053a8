"""One search: the store picks a shortlist of frames, and the model scores those."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from tqdm import tqdm

from mmhoi.index.estimates import PhraseEstimate
from mmhoi.index.hits import Scored, best_first
from mmhoi.index.likeness import Likeness
from mmhoi.index.rows import Frame
from mmhoi.index.store import Store
from mmhoi.inference.predictor import Predictor
from mmhoi.inference.prompts import Prompts
from mmhoi.inference.thresholds import Thresholds
from mmhoi.structures.groups import first_occurrences
from mmhoi.structures.names import join_names
from mmhoi.structures.predictions import ImagePrediction, confident
from mmhoi.structures.vocabulary import NO_OBJECT

# For each phrase, the shortlist has so many frames for each hit that is wanted.
SHORTLIST_FACTOR = 3
MIN_SHORTLIST, MAX_SHORTLIST = 300, 10_000
CANDIDATES, ROUGH_CANDIDATES = 14, 32  # Pairs that are estimated for each frame of the shortlist.
MAX_CANDIDATES = 30_000  # Their vectors are in memory together.
ALL_FRAMES = 500  # An index with no more is scored whole.
FRAMES_AT_ONCE = 150
VECTORS_AT_ONCE = 200


class Search:
    """Phrases, an example, or both.

    Attributes:
        vocabulary: What the answers' labels and verbs index.
    """

    def __init__(
        self,
        store: Store,
        predictor: Predictor,
        prompts: Prompts | None,
        likeness: Likeness | None,
        threshold: float | None,
    ) -> None:
        self.store = store
        self.predictor = predictor
        self.prompts = prompts
        self.likeness = likeness
        asked = prompts or likeness
        assert asked is not None
        self.vocabulary = asked.vocabulary
        phrases = prompts.phrases if prompts else ()
        self.thresholds = Thresholds(threshold, None, self.vocabulary.verbs, phrases)
        # The index's label for each of ours. The last is that of a subject alone.
        stored = join_names(self.vocabulary.objects, store.manifest.objects)
        self.stored_labels = [*np.where(stored < 0, len(store.manifest.objects), stored), NO_OBJECT]

    def best(self, top: int, exact: bool, progress: bool) -> list[Scored]:
        """Return the best frames. The shortlist grows while one video's tracks fill it."""
        count = max(MIN_SHORTLIST, SHORTLIST_FACTOR * top)
        estimates = self._estimates()
        total = self.store.count("frames")
        may_shortlist = not exact and total > ALL_FRAMES
        while may_shortlist and count <= MAX_SHORTLIST and count * len(estimates) < total:
            ids = np.unique(np.concatenate([self._shortlist(own, count) for own in estimates]))
            scored = [one for part in self.scored(ids, progress) for one in part]
            best = best_first(scored)
            if len(best) >= top or len(scored) < count / 2:
                return best[:top]
            count *= SHORTLIST_FACTOR
        best = []
        for scored in self.scored(self.store.frame_ids(), progress):
            best = best_first([*best, *scored])[:top]
        return best

    def _estimates(self) -> list[PhraseEstimate | Likeness]:
        """Return that of each phrase, and that of the example."""
        estimates: list[PhraseEstimate | Likeness] = [self.likeness] if self.likeness else []
        if prompts := self.prompts:
            estimates += (
                PhraseEstimate(one, prompts, self.store.manifest) for one in prompts.phrases
            )
        return estimates

    def _shortlist(self, estimate: PhraseEstimate | Likeness, count: int) -> np.ndarray:
        """Return the ids of the frames with the highest estimates."""
        ids, estimates = [], []
        for label, probe, is_rough in estimate.probes():
            candidates = min((ROUGH_CANDIDATES if is_rough else CANDIDATES) * count, MAX_CANDIDATES)
            frames, stored = self.store.nearest(probe, self.stored_labels[label], candidates)
            ids.append(frames)
            for part in np.array_split(stored, len(stored) // VECTORS_AT_ONCE + 1):
                vectors = torch.tensor(part).float().numpy()  # NumPy casts slowly.
                estimates.append(estimate(vectors))
        ranked = np.concatenate(ids)[np.argsort(-np.concatenate(estimates), kind="stable")]
        return ranked[first_occurrences(ranked)[:count]]

    def scored(self, ids: np.ndarray, progress: bool) -> Iterator[list[Scored]]:
        """Yield the frames that have answers, some at a time."""
        labels = {self.stored_labels[label] for _, label in self.vocabulary.combinations}
        labels |= {NO_OBJECT} if self.likeness else set()
        hidden = None if progress else True  # None hides it unless this is a terminal.
        with tqdm(total=len(ids), unit="image", leave=False, disable=hidden) as bar:
            for start in range(0, len(ids), FRAMES_AT_ONCE):
                part = ids[start : start + FRAMES_AT_ONCE]
                frames = self.store.frames(part.tolist(), self.vocabulary.objects, list(labels))
                each = map(self._kept, frames, self._answers(frames))
                yield [one for one in each if len(one.found.scores)]
                bar.update(len(part))

    def _answers(self, frames: Sequence[Frame]) -> list[ImagePrediction]:
        instances = [frame.instances for frame in frames]
        if self.prompts is None:
            assert self.likeness is not None
            return list(map(self.likeness.answers, instances))
        return self.predictor.score([frame.blank for frame in frames], instances, self.prompts)

    def _kept(self, frame: Frame, found: ImagePrediction) -> Scored:
        found = self.thresholds.apply(found)
        if self.prompts and self.likeness:
            found = confident(self.likeness.weigh(found, frame.instances), self.vocabulary.verbs, 0)
        return Scored(replace(frame, instances=replace(frame.instances, features={})), found)
