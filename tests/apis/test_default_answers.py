"""What the default model says of real photographs, where a false answer would be confident."""

import json

import cv2
import numpy as np
import pytest
from matplotlib.cbook import get_sample_data

from mmhoi.apis import HOIInferencer
from mmhoi.io.images import read_image
from mmhoi.structures.boxes import box_iou

PORTRAIT = get_sample_data("grace_hopper.jpg", asfileobj=False)  # She wears a tie and a cap.


@pytest.fixture(scope="module")
def ask(hub):
    model = HOIInferencer(device="cpu")
    return lambda image, **options: model(image, **options)[0].to_dict()


def stanford(root, name):
    return read_image(root / "stanford40/images" / f"{name}.jpg")


def best(line, phrase):
    return max((x["score"] for x in line["interactions"] if x["phrase"] == phrase), default=0)


def person(*bbox):
    return dict(label="person", bbox=list(bbox))


def test_the_verb_and_every_other_word_count(ask):
    plain, wrong = "wearing a tie", ["sitting on a tie", "eating a tie", "wearing a green tie"]
    others = ["A photo of a person wears the tie", "man wearing a tie", "woman wearing a tie"]
    line = ask(PORTRAIT, find=[plain, *wrong, *others], threshold=0)
    assert best(line, plain) > 0.5 and max(best(line, phrase) for phrase in wrong) < 0.1
    same, man, woman = (best(line, phrase) for phrase in others)
    assert same == best(line, plain) and woman > man + 0.1


def test_a_given_class_gets_only_what_the_picture_shows(ask):
    boxes = [person(0, 15, 512, 600), dict(label="hat", bbox=[145, 15, 375, 185])]
    verbs = [link["verb"] for link in ask(PORTRAIT, boxes=boxes)["interactions"]]
    assert verbs[:1] == ["wear"] and len(verbs) <= 2


@pytest.mark.parametrize(
    ("name", "plain", "negations"),
    [
        (
            "holding_an_umbrella_198",
            "holding an umbrella",
            ["not holding an umbrella", "without an umbrella"],
        ),
        ("riding_a_horse_232", "riding a horse", ["no horse"]),
    ],
)
def test_a_negation_is_not_said_of_who_does_it(ask, real_data, name, plain, negations):
    links = ask(stanford(real_data, name), find=[plain, *negations, "not swimming"])["interactions"]
    doer = next(link["subject"] for link in links if link["phrase"] == plain)
    assert {x["phrase"] for x in links if x["subject"] == doer} == {plain, "not swimming"}


def test_copies_of_one_rider_score_alike(ask, real_data):
    image = stanford(real_data, "riding_a_horse_232")
    found = ask(image, find="ride horse")
    pair = [found["instances"][found["interactions"][0][end]] for end in ("subject", "object")]
    shifts = [np.tile([x, y], 2) * np.tile(image.shape[1::-1], 2) for x in range(4) for y in (0, 1)]
    boxes = [
        dict(label=x["label"], bbox=(shift + x["bbox"]).tolist()) for shift in shifts for x in pair
    ]
    links = ask(np.tile(image, (2, 4, 1)), find="ride horse", boxes=boxes)["interactions"]
    assert sorted((x["subject"], x["object"]) for x in links) == [
        (n, n + 1) for n in range(0, 16, 2)
    ]
    assert np.ptp([link["score"] for link in links]) < 0.2


def test_everyone_in_a_lecture_is_judged(ask, real_data):
    folder = real_data / "people/lecture"
    lines = map(json.loads, (folder / "labels.jsonl").read_text().splitlines())
    labelled = next(line for line in lines if line["part"] == "val")
    line = ask(folder / "images" / labelled["file_name"], find="reading papers", threshold=0)
    people = [n for n, one in enumerate(line["instances"]) if one["label"] == "person"]
    assert sorted(link["subject"] for link in line["interactions"]) == people
    truth = np.array([one["bbox"] for one in labelled["people"]])
    ious = box_iou(truth, np.array([line["instances"][n]["bbox"] for n in people]))
    assert len(people) > 15 and (ious.max(axis=1) >= 0.5).mean() > 0.65


def test_the_last_two_of_a_crew_are_looked_at(ask, real_data):
    images = [stanford(real_data, "phoning_025")] * 8 + [read_image(PORTRAIT)] * 2
    crew = np.hstack([cv2.resize(image, (200, 240)) for image in images])
    boxes = [person(x + 5, 5, x + 195, 240) for x in range(0, 2000, 200)]
    links = ask(crew, find="wearing a naval cap", boxes=boxes)["interactions"]
    assert sorted(link["subject"] for link in links) == [8, 9]


def test_a_bystander_does_not_smoke(ask, real_data):
    smoker = cv2.resize(stanford(real_data, "smoking_168")[:, 24:282], (200, 320))
    bystander = cv2.resize(read_image(PORTRAIT)[:, 100:420], (170, 320))
    boxes = [person(0, 5, 200, 320), person(190, 5, 370, 320)]
    links = ask(np.hstack([smoker, bystander]), find="smoking", boxes=boxes)["interactions"]
    assert [link["subject"] for link in links] == [0]


def test_two_boxes_of_one_phone_make_one_call(ask, real_data):
    image, phrase = stanford(real_data, "phoning_143"), "talking on a cell phone"
    found = ask(image, find=phrase)
    caller, phone = (found["instances"][found["interactions"][0][k]] for k in ("subject", "object"))
    x1, y1, x2, y2 = phone["bbox"]
    part = dict(phone, bbox=[x1, y1, x2, y1 + 0.45 * (y2 - y1)])
    assert len(ask(image, find=phrase, boxes=[caller, phone, part])["interactions"]) == 1


def test_with_boxes_of_people_alone_a_phrase_is_judged_on_them(ask, real_data):
    image, boxes = stanford(real_data, "writing_on_a_book_121"), [person(123, 17, 346, 299)]
    links = ask(image, find=["write in book", "ride horse"], boxes=boxes)["interactions"]
    assert [(link["phrase"], link["object"]) for link in links] == [("write in book", None)]


def test_a_hand_is_a_subject(ask, real_data):
    video = cv2.VideoCapture(str(real_data / "videos/bottles.mp4"))
    video.set(cv2.CAP_PROP_POS_MSEC, 12_200)
    assert ask(video.read()[1], find="holding a bottle")["interactions"]
