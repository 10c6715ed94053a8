"""A large index of made-up images: real ones, each pair's embedding mixed with another's."""

import json
import os
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tqdm import tqdm

from benchmarks.timing import time_command
from mmhoi.index.archive import Archive
from mmhoi.index.rows import File, Frame
from mmhoi.index.search import Search
from mmhoi.index.store import MANIFEST, Store, create_store
from mmhoi.index.vectors import VectorMaker

ROOT = Path(__file__).parents[2]
TOP = 100
PHRASES = {
    "subject": ("smoking", "playing a violin", "wearing a hard hat", "dancing"),
    "own_verb": ("riding a horse", "sitting on a chair", "holding a cup"),
    "new_verb": ("mending a bicycle", "sipping from a bottle"),
    "described": ("a child jumping", "riding a white horse"),
    "negated": ("not smiling",),
    "choice": ("sitting | standing",),
}
LEAST_OWN_SHARE = 0.5  # Of a mixed embedding.
NOISE = 0.2  # Its length, beside an embedding's of 1.
FRAMES_AT_ONCE = 100
FRAMES_A_WRITE = 10_000


def measure(real: Path, folder: Path, people: int) -> dict[str, float]:
    """Return the seconds and the share of the exact best images, for each kind of phrase."""
    if not (folder / MANIFEST).exists():
        _write_index(Archive(real), folder, people)
    if not (exact_file := folder.with_suffix(".exact.json")).exists():
        exact_file.write_text(json.dumps(_exact(Archive(folder))))
    exact = json.loads(exact_file.read_bytes())
    # A process of its own, so that the memory is only the searches'.
    with TemporaryDirectory() as cache:  # Each phrase is new.
        command = [sys.executable, "-m", __name__, folder.absolute()]
        timing = time_command(command, cwd=ROOT, env={**os.environ, "MMHOI_CACHE": cache})
    searched = json.loads(timing.output)
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    result = {"gigabytes_on_disk": size / 1e9, "peak_gigabytes": timing.megabytes / 1e3}
    for kind, phrases in PHRASES.items():
        seconds = [searched[text]["seconds"] for text in phrases]
        # An image that ties with the last of the best is as good as that one.
        kept = [
            np.sum(np.array(searched[text]["scores"]) >= exact[text] - 1e-6) for text in phrases
        ]
        shortfalls = [exact[text] - min(searched[text]["scores"]) for text in phrases]
        result[f"{kind}/largest_shortfall"] = max(shortfalls)
        result[f"{kind}/seconds"] = statistics.mean(seconds)
        result[f"{kind}/most_seconds"] = max(seconds)
        result[f"{kind}/kept"] = 100 * float(np.mean(kept)) / TOP
        result[f"{kind}/least_kept"] = 100 * float(min(kept)) / TOP
    return result


def _exact(archive: Archive) -> dict[str, float]:
    """Return the least score among each phrase's best images. One pass serves all phrases."""
    texts = [text for own in PHRASES.values() for text in own]
    prompts = archive.predictor.prompts(texts)
    search = Search(archive.store, archive.predictor, prompts, None, threshold=0)
    scores = defaultdict(list)
    for part in search.scored(archive.store.frame_ids(), progress=True):
        for _, found in part:
            for text in texts:
                is_own = np.isin(np.asarray(found.phrases), text.split(" | "))
                scores[text].append(float(found.scores[is_own].max(initial=0)))
    return {text: sorted(own)[-TOP] for text, own in scores.items()}


def _write_index(real: Archive, folder: Path, people: int) -> None:
    manifest = real.store.manifest
    create_store(folder, manifest)
    store = Store(folder)
    vectors = VectorMaker(real.predictor, manifest)
    originals = real.store.frames(real.store.frame_ids().tolist(), manifest.objects)
    made_up = _made_up(originals)
    with tqdm(total=people, unit="person", disable=None) as bar:
        while (count := store.count("pairs_0")) < people:
            frames: list[Frame] = []
            while len(frames) < FRAMES_A_WRITE and count < people:
                frames.append(next(made_up))
                count += int(np.equal(*frames[-1].pairs.T).sum())
            parts = range(0, len(frames), FRAMES_AT_ONCE)
            store.add_pairs([one for n in parts for one in vectors(frames[n : n + FRAMES_AT_ONCE])])
            store.add("frames", [frame.to_rows() for frame in frames])
            files = (File(one.content, str(one.id), folder, folder, 0, 0, folder) for one in frames)
            store.add("files", [file.to_rows() for file in files])
            bar.update(count - bar.n)
    store.tidy()


def _made_up(originals: Sequence[Frame]) -> Iterator[Frame]:
    """The pairs of one subject are mixed with the same other person, by the same share."""
    random = np.random.default_rng(0)
    others = np.concatenate([_views(one)[np.equal(*one.pairs.T)] for one in originals])
    noise = NOISE * random.standard_normal((20_000, others.shape[2]), np.float32)
    noise /= others.shape[2] ** 0.5
    while True:
        frame = originals[int(random.integers(len(originals)))]
        found = frame.instances
        subjects = frame.pairs[:, 0]
        count = len(found.labels)
        shares = random.uniform(LEAST_OWN_SHARE, 1, count).astype(np.float32)[subjects, None, None]
        views = shares * _views(frame)
        views += (1 - shares) * others[random.integers(len(others), size=count)[subjects]]
        views += noise[random.integers(len(noise), size=views.shape[:2])]
        views /= np.linalg.norm(views, axis=2, keepdims=True)
        rows = np.full(count * count, -1, np.int32)
        rows[subjects * count + frame.pairs[:, 1]] = np.arange(len(subjects))
        features = {"view": views.astype(np.float16), "view_of_pair": rows, "crop_of_pair": rows}
        instances = replace(found, features={**found.features, **features})
        yield replace(frame, content=int(random.integers(2**62)), instances=instances)


def _views(frame: Frame) -> np.ndarray:
    rows = frame.instances.features["view_of_pair"]
    return frame.instances.features["view"][rows[rows >= 0]].astype(np.float32)


def _search_all(folder: Path) -> dict[str, object]:
    archive = Archive(folder)
    archive.search("yawning")
    searched: dict[str, object] = {}
    for text in (text for own in PHRASES.values() for text in own):
        start = time.perf_counter()
        hits = archive.search(text, top=TOP, threshold=0)
        seconds = time.perf_counter() - start
        searched[text] = {"seconds": seconds, "scores": [hit.score for hit in hits]}
    return searched


if __name__ == "__main__":
    print(json.dumps(_search_all(Path(sys.argv[1]))))
