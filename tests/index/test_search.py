from pathlib import Path

import numpy as np
import pytest

from mmhoi.apis import Archive, HOIInferencer, index, teach
from mmhoi.errors import InputError
from mmhoi.formats.predictions import read_predictions
from mmhoi.index.store import Store
from mmhoi.inference.predictor import Predictor
from tests.answers import assert_same_answer, read_lines
from tests.index_makers import BLUE, RED, RectangleDetector, save, scene, write_archive

PHRASES = [
    "hold gear",
    "polishing a gear",
    "holding a red gear",
    "watch",
    "waving",
    "tall man waving",
    "not waving",
    "holding a gear without a hat",
    "sitting | standing",
]


def archive_of(count, model="model.pth"):
    write_archive("photos", count)
    index("photos", "index", model="model.pth")
    return Archive("index", model)


def shades(colour, count):
    return [scene(np.clip(np.add(colour, 6 * n), 0, 255), gear=True) for n in range(count)]


@pytest.mark.parametrize("threshold", [0, None])
def test_the_answers_are_those_of_detect_with_no_pass_over_an_image(threshold):
    archive = archive_of(8)
    find = [*PHRASES, "not holding a gear"]
    hits = archive.search(find, threshold=threshold)
    assert RectangleDetector.images == 8
    results = HOIInferencer("model.pth")("photos", find=find, threshold=threshold)
    expected = {one.prediction.file_name: one.to_dict() for one in results}
    assert len(hits) == 8 and sorted(hits, key=lambda hit: -hit.score) == hits
    for hit in hits:
        assert_same_answer(hit.to_dict(), expected[hit.prediction.file_name], rtol=1e-5)


def test_a_shortlist_keeps_the_best_images_of_a_large_index(monkeypatch):
    monkeypatch.setattr("mmhoi.index.store.MAX_UNINDEXED", 100)
    monkeypatch.setattr("mmhoi.index.store.PARTITIONS", 1)
    monkeypatch.setattr(
        "mmhoi.index.search.CANDIDATES", 30
    )  # A bit a number is little, for so few.
    monkeypatch.setattr("mmhoi.index.search.MIN_SHORTLIST", 30)
    monkeypatch.setattr("mmhoi.index.search.ALL_FRAMES", 0)
    archive = archive_of(150)
    assert archive.store.tables["pairs_0"].index_stats("vector_idx").num_unindexed_rows == 0
    save(scene(RED), "photos/later.png")
    index("photos", "index", model="model.pth")
    assert archive.search(like="photos/later.png", top=1)[0].path.name == "later.png"
    read = []
    frames = Store.frames
    monkeypatch.setattr(Store, "frames", lambda s, ids, *a: read.extend(ids) or frames(s, ids, *a))
    for phrase in PHRASES:
        read.clear()
        hits = archive.search(phrase, top=5, threshold=0)
        assert len(read) <= 60
        exact = archive.search(phrase, top=5, threshold=0, exact=True)
        assert len({hit.id for hit in hits} & {hit.id for hit in exact}) >= 4, phrase


def test_like_finds_the_example_first_and_weighs_a_phrase():
    archive = archive_of(6)
    save(scene(RED), "photos/red.png")
    index("photos", "index", model="model.pth")
    best, second = archive.search(like=scene(RED), top=2)
    assert best.path.name == "red.png" and best.score == pytest.approx(1, abs=2e-3)
    assert second.score < 0.99
    plain, weighed = (
        {hit.id: hit.score for hit in archive.search("waving", like=like, threshold=0)}
        for like in (None, "photos/red.png")
    )
    assert weighed[best.id] == pytest.approx(plain[best.id], rel=2e-3)
    assert weighed[second.id] < plain[second.id]


def test_a_taught_name_is_found():
    for name, colour in (("rule 1", RED), ("none", BLUE)):
        for number, image in enumerate(shades(colour, 4)):
            save(image, f"photos/{name}/{number}.png")
    index("photos", "index", model="model.pth")
    teach("photos", "taught.pth", model="model.pth")
    hits = Archive("index", "taught.pth").search("rule 1")
    assert [hit.path.parent.name for hit in hits] == ["rule 1"] * 4


@pytest.mark.parametrize("phrase", ["waving", "not waving", "hold gear", "holding a red gear"])
def test_marked_hits_teach_a_model_with_no_pass_over_an_image(phrase):
    for name, colour in (("right", RED), ("wrong", BLUE)):
        for number, image in enumerate(shades(colour, 5)):
            save(image, f"photos/{name}/{number}.png")
    index("photos", "index", model="model.pth")
    model = "model.pth"
    for wanted in ("right", "wrong"):  # The second lesson replaces the first.
        archive = Archive("index", model)
        hits = [hit for hit in archive.search(phrase, threshold=0) if hit.path.stem != "2"]
        marks = {hit.key(hit.interactions[0]): hit.path.parent.name == wanted for hit in hits}
        report = archive.teach(phrase, marks, model := f"{wanted}.pth")
        assert (report.examples, report.counter_examples, report.auc) == (4, 4, 100)
        taught = Archive("index", model).search(phrase)
        assert [hit.path.parent.name for hit in taught] == [wanted] * 5
    assert RectangleDetector.images == 10


def test_a_hit_is_found_again_by_its_id():
    archive = archive_of(2)
    (hit,) = archive.search("waving", top=1, threshold=0)
    again = archive.hit(hit.id)
    assert again.path == hit.path and np.array_equal(again.pixels(), hit.pixels())
    for unknown in (5, -1, 2**70):
        with pytest.raises(InputError, match="holds no image"):
            archive.hit(unknown)


def test_the_command_writes_the_best_first_and_a_page(mmhoi):
    archive_of(6)
    command = ("search", "index", "--out", "out", "--model", "model.pth")
    assert "3 hits among 6 files" in mmhoi(*command, "waving", "--top", 3, "--threshold", 0)
    scores = [line["interactions"][0]["score"] for line in read_lines("out/predictions.jsonl")]
    assert len(read_predictions("out/predictions.jsonl")) == 3 and scores == sorted(scores)[::-1]
    assert len(list(Path("out/index_files").glob("*.jpg"))) == 3
    assert "0 hits among 6 files" in mmhoi(*command, "waving", "--threshold", 1)
    assert not Path("out/predictions.jsonl").read_text()


def test_the_results_of_detect_are_not_replaced(mmhoi):
    archive_of(1)
    mmhoi("detect", "photos", "--out", "out", "--model", "model.pth")
    command = ("search", "index", "waving", "--out", "out", "--model", "model.pth")
    assert "holds mmhoi's predictions" in mmhoi(*command, status=1)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda archive: archive.search(), "name a phrase"),
        (lambda archive: archive.search("waving", top=0), "top is a whole number"),
        (lambda archive: archive.search(like=scene()), "nobody was found"),
        (lambda archive: archive.search(like="photos"), "one image"),
        (lambda archive: archive.teach("waving", {}, "a.pth"), "too few examples"),
        (lambda archive: archive.teach("waving", {"1 OR 1": True}, "a.pth"), "not the key"),
        (lambda archive: archive.teach("sit | stand", {}, "a.pth"), "one of the choices"),
        (lambda _: Archive("photos"), "is no index"),
        (lambda _: Archive("absent"), "no such index"),
    ],
)
def test_a_mistake_is_named(call, cause):
    archive = archive_of(2)
    with pytest.raises(InputError, match=cause):
        call(archive)


@pytest.mark.parametrize("people", [3, 60])
def test_scoring_only_the_classes_that_are_asked_for_changes_no_answer(monkeypatch, people):
    inferencer = HOIInferencer("model.pth", threshold=0)
    image = scene(*np.random.default_rng(0).integers(101, 256, (people, 3)))
    absent = f"hold {inferencer.vocabulary.objects[-1]}"
    for find in ("hold gear", "watch", "waving", absent, f"not {absent}"):
        (found,) = inferencer(image, find=find)
        with monkeypatch.context() as patch:
            patch.setattr(Predictor, "_asked_classes", lambda *_: range(-1, 9))
            assert_same_answer(found.to_dict(), inferencer(image, find=find)[0].to_dict())
