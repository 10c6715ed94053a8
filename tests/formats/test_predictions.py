import json
from dataclasses import fields, replace

import numpy as np
import pytest

from mmhoi.errors import InputError
from mmhoi.formats.predictions import prediction_line, read_predictions
from mmhoi.structures.predictions import Predictions
from tests.annotation_makers import PREDICTIONS_FILE

TEXT = PREDICTIONS_FILE.read_text()


def read_text(folder, text):
    (folder / "found.jsonl").write_bytes(text.encode())
    return read_predictions(folder / "found.jsonl")


def assert_same(one, other):
    for field in fields(one):
        np.testing.assert_array_equal(getattr(one, field.name), getattr(other, field.name))


def test_format_1_still_opens():
    found = read_predictions(PREDICTIONS_FILE)
    image = found.image("b.jpg")
    assert [found.object_names[n] for n in image.labels] == ["person", "stop sign", "stop sign"]
    assert [found.verb_names[n] for n in image.verbs] == ["hold", "hold", "smile"]
    assert (image.subjects.tolist(), image.objects.tolist()) == ([0, 0, 0], [2, 1, -1])
    assert image.scores.tolist() == [0.7, 0.6, 0.5]
    assert found.image("c.jpg") is None


def test_float32_reads_back_as_the_arrays_have_it(tmp_path):
    found = read_predictions(PREDICTIONS_FILE)
    names = found.object_names, found.verb_names
    images = [
        replace(image, boxes=np.float32(image.boxes / 3), scores=np.float32(image.scores))
        for image in map(found.image, found.file_names)
    ]
    lines = [prediction_line(image, *names, time=3) for image in images]
    assert json.loads(lines[0])["time"] == 3
    assert_same(read_text(tmp_path, "".join(lines)), Predictions.from_images(images, *names))


def test_a_file_as_people_save_it(tmp_path):
    first, second = TEXT.replace('"subject": 0', '"subject": "0"').splitlines()
    text = f"\ufeff{first}\r\n\r\n \r\n{second.replace('hold', 'HOLD').replace('person', 'Person')}"
    for saved in (text, text.replace("\n", "")):
        assert_same(read_text(tmp_path, saved), read_predictions(PREDICTIONS_FILE))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"object": 2', '"object": 3', r"b\.jpg: interactions\[0\]\.object: is out of"),
        ('"subject": 0', '"subject": 2', r"a\.jpg: interactions\[0\]\.subject: is out of"),
        ('"object": 2', '"object": -1', r"b\.jpg: .*interactions\[0\]\.object"),
        ("0.6}", "NaN}", r"b\.jpg: interactions\[1\]\.score: is NaN"),
        ("[70, 10,", "[NaN, 10,", r"b\.jpg: instances\[1\]\.bbox: is NaN"),
        ("[70, 10,", "[170, 10,", r"b\.jpg: instances\[1\]\.bbox: is inverted"),
        ('"verb": "smile", ', "", r"b\.jpg: .*`verb`"),
        ("0.5}]}", "0.", "line 2: is not JSON"),
        ("0.0,", "[" * 100_000, "line 2: .*limit of 100 levels"),
    ],
    ids=range(9),
)
def test_an_error_names_file_image_and_field(tmp_path, old, new, message):
    with pytest.raises(InputError, match=rf"found\.jsonl: .*{message}"):
        read_text(tmp_path, TEXT.replace(old, new))


def test_frames_tracks_and_phrases_come_back(tmp_path):
    found = read_predictions(PREDICTIONS_FILE)
    assert found.tracks is found.phrases is None
    phrases = np.array([None, "Holding a sign", None])
    image = replace(found.image("b.jpg"), tracks=np.array([0, -1, 7]), phrases=phrases)
    line = prediction_line(image, found.object_names, found.verb_names, frame=0)
    assert (line.count('"track"'), line.count('"phrase"')) == (2, 1)
    back = read_text(tmp_path, '{"file_name": "boxes alone.jpg", "instances": []}\n' + line)
    assert (back.frames.tolist(), back.tracks.tolist()) == ([-1, 0], [0, -1, 7])
    assert back.phrases.tolist() == phrases.tolist()
