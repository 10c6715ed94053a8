"""The rules of phrases, which hold whatever a model has learned."""

import json
from pathlib import Path

import numpy as np
import pytest

from mmhoi.apis import HOIInferencer, Video, VideoSettings
from mmhoi.errors import InputError
from mmhoi.export import export_model
from mmhoi.inference.loading import load_checkpoint
from mmhoi.inference.thresholds import Thresholds
from mmhoi.structures.phrases import parse_phrases
from mmhoi.structures.predictions import ImagePrediction
from tests.answers import assert_same_answer, coloured_blocks
from tests.export_makers import everyone_model, save_model

IMAGE = coloured_blocks()
PEOPLE = [dict(label="person", bbox=[x, 5, x + 20, 55]) for x in (2, 28, 56)]
GEARS = [dict(label="gear", bbox=[x, 20, x + 12, 32]) for x in (4, 16, 36)]


@pytest.fixture
def model(tmp_path, tiny_siglip):
    return HOIInferencer(save_model(everyone_model(tmp_path), tmp_path / "model.pth"), "cpu")


def answers(model, find, boxes=PEOPLE + GEARS, threshold=0):
    (result,) = model(IMAGE, find=find, boxes=boxes, threshold=threshold)
    return result.to_dict()["interactions"]


def best(links, phrase):
    own = [link for link in links if link["phrase"] == phrase]
    return np.array(
        [max((x["score"] for x in own if x["subject"] == n), default=0) for n in range(3)]
    )


@pytest.mark.parametrize(
    ("plain", "negated"),
    [("holding a gear", "not holding a gear"), ("gear", "no gear"), ("waving", "isn't waving")],
)
def test_a_negation_is_one_less_the_subjects_best(model, plain, negated):
    links = answers(model, [plain, negated])
    assert best(links, negated) == pytest.approx(1 - best(links, plain), abs=1e-3)
    assert [x["object"] for x in links if x["phrase"] == negated] == [None] * 3


def test_both_parts_of_a_phrase_count(model):
    both = "waving without a gear"
    links = answers(model, ["waving", "gear", both])
    expected = best(links, "waving") * (1 - best(links, "gear"))
    assert best(links, both) == pytest.approx(expected, abs=1e-3)


def test_choices_sum_to_one_and_only_the_best_is_kept(model):
    choices = ["Waving", "holding a gear", "sleeping"]
    links = answers(model, " | ".join(choices))
    scores = np.array([best(links, choice) for choice in choices])
    assert scores.sum(axis=0) == pytest.approx(1, abs=1e-3)
    kept = answers(model, " | ".join(choices), threshold=None)
    assert sorted((x["subject"], x["phrase"]) for x in kept) == [
        (subject, choices[row]) for subject, row in enumerate(scores.argmax(axis=0))
    ]


def answered(scores):
    """Return a prediction from each phrase's scores for some subjects, and its thresholds."""
    phrases = parse_phrases(list(scores), (), ())
    table = np.vstack(list(scores.values()))
    verbs, subjects = np.indices(table.shape).reshape(2, -1)
    count = table.shape[1]
    found = ImagePrediction(
        "",
        np.zeros((count, 4)),
        *np.zeros((2, count), int),
        subjects=subjects,
        objects=np.full(table.size, -1),
        verbs=verbs,
        scores=table.ravel(),
        phrases=np.array([one.text for one in phrases], object)[verbs],
    )
    return found, lambda given: Thresholds(given, None, [one.verb for one in phrases], phrases)


@pytest.mark.parametrize("who", ["", "a woman "])
def test_nobody_gets_a_phrase_and_its_negation(who):
    waves = np.array([0.2, 0.4, 0.5, 0.6])
    found, thresholds = answered(
        {f"{who}waving": waves, f"{who}not waving": 1 - waves, "sit": waves}
    )
    for share in (1, 0.5):  # A video keeps weaker ones too.
        kept = thresholds(None).apply(found, share)
        assert [sorted(kept.subjects[kept.verbs == verb]) for verb in (0, 1)] == [[3], [0, 1]]
    assert len(thresholds(None).apply(found).scores) == 6
    assert len(thresholds(0.1).apply(found).scores) == 12


def test_a_tie_has_no_winner():
    found, thresholds = answered({"sit | stand": [[0.5, 0.3], [0.5, 0.7]]})
    kept = thresholds(None).apply(found)
    assert (kept.subjects.tolist(), kept.phrases.tolist()) == ([1], ["stand"])


def test_episodes_follow_the_winning_choice(model, monkeypatch, tmp_path):
    sits = iter([0.74] * 15 + [0.35] * 15)

    def among_choices(phrase, scores, last=[0]):  # noqa: B006
        last[0] = next(sits) if phrase.text == "sitting" else 1 - last[0]
        return np.array(last)

    monkeypatch.setattr("mmhoi.inference.answers._among_choices", among_choices)
    options = dict(find="sitting | standing", boxes=[PEOPLE[:1]] * 30, out_dir=tmp_path / "o")
    options["video"] = VideoSettings(refresh=0)  # Or the frames, being alike, would be skipped.
    first, second = model.episodes(Video([IMAGE] * 30, fps=5), **options)
    assert [(one.phrase, one.start, one.end) for one in (first, second)] == [
        ("sitting", 0, 3),
        ("standing", 3, 6),
    ]
    assert (tmp_path / "o/episodes.csv").read_text().split()[-1].endswith(",standing")


def test_a_score_does_not_depend_on_the_other_phrases(model):
    phrases = ["polishing a gear", "waving", "a child holding a red gear", "hug person"]
    together = answers(model, phrases)
    for phrase in phrases:
        assert best(answers(model, phrase), phrase) == pytest.approx(best(together, phrase), 1e-3)


def test_without_boxes_of_its_class_a_phrase_is_judged_on_the_subject(model, capsys):
    links = answers(model, "turning a gear", PEOPLE)
    assert sorted((x["subject"], x["object"]) for x in links) == [(n, None) for n in range(3)]
    HOIInferencer("layout")(IMAGE, find="ride bicycle", boxes=PEOPLE)
    assert "No box of bicycle was given" in capsys.readouterr().err


def test_whoever_was_not_judged_has_no_answer_and_is_counted(model, monkeypatch, capsys):
    monkeypatch.setattr("mmhoi.perception.crops.MAX_JUDGED", 2)
    for find in (None, "waving", "not holding a gear", "sitting | standing"):
        assert {link["subject"] for link in answers(model, find)} == {0, 1}
        assert "1 of the subjects were not judged" in capsys.readouterr().err
    model(Video([IMAGE] * 3, fps=5), find="waving", boxes=[PEOPLE] * 3)
    assert capsys.readouterr().err.count("1 of the subjects were not judged") == 1


def test_a_model_without_text_negates_but_refuses_words_that_it_cannot_read():
    layout = HOIInferencer("layout")
    boxes = [*PEOPLE, dict(label="bicycle", bbox=[0, 25, 26, 60])]
    links = answers(layout, ["ride bicycle", "not riding a bicycle"], boxes)
    rides = best(links, "ride bicycle")
    assert best(links, "not riding a bicycle") == pytest.approx(1 - rides, abs=1e-3)
    for phrase in ("ride a red bicycle", "woman riding a bicycle"):
        with pytest.raises(InputError, match="reads no text"):
            answers(layout, phrase, boxes)


def test_an_export_gives_the_same_answers(model, tmp_path):
    find = ["not holding a gear", "sitting | standing", "woman polishing a red gear", "no smoking"]
    export_model(load_checkpoint(tmp_path / "model.pth", "cpu"), tmp_path / "out", find)
    exported = HOIInferencer(tmp_path / "out", "cpu")
    for boxes in (PEOPLE + GEARS, PEOPLE, None):
        ours, theirs = (m(IMAGE, find=find, boxes=boxes, threshold=0)[0] for m in (model, exported))
        assert_same_answer(theirs.to_dict(), ours.to_dict(), rtol=5e-3)
    assert answers(exported, "holding a gear")  # What is denied is built in.
    with pytest.raises(InputError, match="not built into"):
        answers(exported, "man polishing a red gear")

    scorer = tmp_path / "out/scorer.onnx"
    damaged = bytearray(scorer.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    scorer.write_bytes(damaged)
    with pytest.raises(InputError, match=r"scorer\.onnx: is damaged"):
        answers(HOIInferencer(tmp_path / "out", "cpu"), find)


def test_two_thresholds_under_one_key_are_refused(tmp_path):
    Path(file := tmp_path / "t.json").write_text('{"hold": 0.2, "hold": 0.9}')
    with pytest.raises(InputError, match=r"t\.json.*two values for 'hold'"):
        Thresholds(None, file, ["hold"])
    file.write_text(json.dumps({"hold": 0.2}))
    assert Thresholds(None, file, ["hold"]).of_verbs.tolist() == [0.2]
