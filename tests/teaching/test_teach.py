"""Teaching a small model with random weights to tell red from blue."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from mmhoi.apis import HOIInferencer, Video, teach
from mmhoi.errors import InputError
from mmhoi.formats import write_annotations
from tests.annotation_makers import make_truth
from tests.export_makers import everyone_model, save_model

PERSON, GEAR = (10, 10, 50, 90), (40, 30, 70, 60)
BOXES = [dict(label="person", bbox=PERSON), dict(label="gear", bbox=GEAR)]
RED, BLUE = 2, 0  # Channels of BGR.


def scene(channel, seed):
    image = np.random.default_rng(seed).integers(0, 90, (100, 100, 3), np.uint8)
    image[..., channel] += 160
    return image


def save(image, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image[..., ::-1]).save(path)


@pytest.fixture(autouse=True)
def start(mmhoi, tmp_path, tiny_siglip):
    torch.manual_seed(0)
    return save_model(everyone_model(tmp_path), tmp_path / "start.pth")


def annotate(true_rows, false_rows, count=5):
    images = {}
    for seed in range(count):
        for name, channel, rows in (("red", RED, true_rows), ("blue", BLUE, false_rows)):
            save(scene(channel, seed), f"images/{name}{seed}.png")
            images[f"{name}{seed}.png"] = rows
    write_annotations(make_truth(images), "labels.json")


def taught_on_subjects(name="rule 1", model="start.pth", out="taught.pth"):
    annotate([(name, None, PERSON, None)], [("no_interaction", "gear", PERSON, GEAR)])
    return teach("labels.json", out, model=model)


def answers(inferencer, channel, **options):
    (result,) = inferencer(scene(channel, 99), boxes=BOXES, **options)
    return {
        (x.get("phrase") or x["verb"], x["object"]): x["score"]
        for x in result.to_dict()["interactions"]
    }


@pytest.mark.parametrize("name", ["rule 1", "A", "wearing red", "no helmet", "polishing a gear"])
def test_a_name_is_reported_with_nothing_typed_and_answers_to_find(name):
    (report,) = taught_on_subjects(name)
    assert report[:3] == (name, 5, 5) and report.auc == 100 and not report.doubtful
    taught = HOIInferencer("taught.pth")
    for find in (None, name):
        assert (name, None) in answers(taught, RED, find=find)
        assert (name, None) not in answers(taught, BLUE, find=find)


def test_other_wordings_negations_and_choices_get_the_lesson():
    taught_on_subjects("wearing a hat")
    find = ["wearing a hat", "wears the hat", "not wearing a hat", "wear hat | sleeping"]
    taught = HOIInferencer("taught.pth")
    red, blue = (answers(taught, channel, find=find, threshold=0) for channel in (RED, BLUE))
    assert red["wears the hat", None] == red["wearing a hat", None]
    assert red["not wearing a hat", None] == pytest.approx(1 - red["wearing a hat", None], abs=1e-4)
    assert red["wear hat", None] > blue["wear hat", None]


def test_all_that_the_model_knew_stays_as_it_was():
    taught_on_subjects()
    first = answers(HOIInferencer("taught.pth"), RED, threshold=0)
    taught_on_subjects("rule 2", "taught.pth", "twice.pth")
    before, after = (HOIInferencer(name) for name in ("start.pth", "twice.pth"))
    found = answers(after, RED, threshold=0)
    assert found.pop(("rule 2", None)) and found == first
    assert found.pop(("rule 1", None)) and found == answers(before, RED, threshold=0)
    typed = dict(find=["holding a gear", "waving"], threshold=0)
    assert answers(after, RED, **typed) == answers(before, RED, **typed)


@pytest.mark.parametrize("verb", ["hold", "polish"])
def test_a_verb_with_a_known_class_is_taught_on_pairs(verb):
    annotate([(verb, "gear", PERSON, GEAR)], [("no_interaction", "gear", PERSON, GEAR)])
    teach("labels.json", "taught.pth", model="start.pth")
    taught = HOIInferencer("taught.pth")
    for find, key in ((None, verb), (f"{verb}s a gear", f"{verb}s a gear")):
        assert (key, 1) in answers(taught, RED, find=find)
        assert (key, 1) not in answers(taught, BLUE, find=find)
    (result,) = taught(scene(RED, 99), boxes=BOXES, threshold=0)
    assert [triplet[1] for triplet in result.triplets()].count(verb) == 1


def test_a_class_that_the_model_lacks_is_taught_on_the_subject():
    annotate([("wear", "hairnet", PERSON, GEAR)], [("no_interaction", "gear", PERSON, GEAR)])
    teach("labels.json", "taught.pth", model="start.pth")
    assert ("wear hairnet", None) in answers(HOIInferencer("taught.pth"), RED)


def test_an_ignored_label_counts_for_neither_side(capsys):
    rows = [("a", None, PERSON, None), ("b", None, PERSON, None, True)]
    annotate(rows, [("b", None, PERSON, None)])
    (report,) = teach("labels.json", "taught.pth", model="start.pth")
    assert report[:3] == ("a", 5, 5)
    assert "b: not taught, as 5 images show it and 0 do not" in capsys.readouterr().err


def test_folders_are_taught_and_a_wrong_label_is_named(mmhoi):
    for seed in range(8):
        save(scene(RED, seed), f"examples/in [red]/{seed}.png")
        save(scene(BLUE, seed), f"examples/None/{seed}.png")
    save(scene(RED, 9) // 10 * 11, "examples/None/wrong.png")
    printed = mmhoi("teach", "examples", "--model", "start.pth", "--out", "taught.pth")
    assert "in [red]: check the labels of None/wrong.png" in printed
    assert "in [red]" in mmhoi("classes", "--model", "taught.pth")


def test_a_video_has_episodes_of_a_taught_name():
    taught_on_subjects()
    frames = [scene(RED if n < 20 else BLUE, 99) for n in range(60)]
    episodes = HOIInferencer("taught.pth").episodes(Video(frames, fps=10), boxes=[BOXES] * 60)
    (episode,) = (one for one in episodes if one.verb == "rule 1")
    assert episode.start == 0 and episode.end == pytest.approx(2, abs=0.6)


@pytest.mark.parametrize("built_in", [[], ["--find", "rule 1", "waving"]])
def test_an_export_keeps_the_lessons(mmhoi, built_in):
    taught_on_subjects()
    mmhoi("export", "taught.pth", "--out", "exported", *built_in)
    taught, exported = HOIInferencer("taught.pth"), HOIInferencer("exported")
    for find in (built_in[1:] or None, ["not rule 1"]):
        expected = answers(taught, RED, find=find, threshold=0)
        assert answers(exported, RED, find=find, threshold=0) == pytest.approx(expected, abs=1e-3)


def test_what_cannot_be_taught_is_refused_with_its_cause(monkeypatch, capsys):
    def refused(cause, examples="examples", **options):
        with pytest.raises(InputError, match=cause):
            teach(examples, **{"out": "taught.pth", "model": "start.pth", **options})

    save(scene(RED, 0), "examples/waving/0.png")
    refused("beside a single name the folder 'none'")
    Path("examples/none").mkdir()
    refused("none: holds no pictures")
    save(scene(BLUE, 0), "examples/none/0.png")
    refused("too few examples")
    refused("is an input", out="start.pth")
    refused("only a model that reads crops", model="layout")
    annotate([("a", None, PERSON, None)], [])
    Path("images/red3.png").unlink()
    refused("1 of its images were not found, such as red3.png", "labels.json")
    monkeypatch.setattr("mmhoi.teaching.teacher.main_subject", lambda *_: None)
    refused("too few examples")
    assert "waving/0.png: left out, as nobody was found" in capsys.readouterr().err
    assert not Path("taught.pth").exists()


def test_damaged_lessons_are_refused():
    taught_on_subjects()
    checkpoint = torch.load("taught.pth")
    checkpoint["meta"]["lessons"][0]["bias"] = float("nan")
    torch.save(checkpoint, "damaged.pth")
    with pytest.raises(InputError, match=r"damaged\.pth: what it was taught is damaged"):
        HOIInferencer("damaged.pth")
