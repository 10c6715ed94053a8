"""Python's habits: options given once, supervision's boxes, and results that draw themselves."""

import gc
import pickle
from pathlib import Path

import numpy as np
import pytest
import supervision as sv
from PIL import Image

from mmhoi import HOIInferencer
from mmhoi.apis import Video
from mmhoi.errors import InputError
from tests.video_makers import picture

RIDING = [dict(label="person", bbox=[30, 4, 50, 44]), dict(label="bicycle", bbox=[24, 26, 58, 60])]
DETECTIONS = sv.Detections(
    xyxy=np.array([box["bbox"] for box in RIDING], float),
    tracker_id=np.array([7, 9]),
    data={"class_name": np.array(["person", "bicycle"])},
)


@pytest.fixture(scope="module")
def layout():
    return HOIInferencer("layout", boxes=RIDING, find=["riding a bicycle"])


def test_options_that_are_given_once_hold_until_a_call_overrides_them(layout):
    (answer,) = layout(picture())[0].interactions
    assert answer[:3] == ("person", "ride", "bicycle") and answer.phrase == "riding a bicycle"
    assert answer.object_box == (24, 26, 58, 60) and answer.object_index == 1
    assert len(layout(picture(), find=None)[0].interactions) > 1
    with pytest.raises(TypeError, match="treshold"):
        HOIInferencer("layout", treshold=0.5)


def test_supervisions_boxes_go_in_and_come_out(layout):
    (result,) = layout(picture(), boxes=DETECTIONS)
    assert result.triplets() == layout(picture())[0].triplets()
    found = result.to_supervision()
    assert found.xyxy.tolist() == DETECTIONS.xyxy.tolist() and found.tracker_id.tolist() == [7, 9]
    assert found["class_name"].tolist() == ["person", "bicycle"]
    assert found["interactions"].tolist() == [str(result.interactions[0]), ""]
    both = [DETECTIONS, sv.Detections.empty()]
    for inputs, boxes in (([picture()] * 2, both), (Video([picture()] * 2), iter(both))):
        assert [len(one.to_supervision()) for one in layout(inputs, boxes=boxes)] == [2, 0]
    with pytest.raises(InputError, match="class_name"):
        layout(picture(), boxes=sv.Detections(DETECTIONS.xyxy, class_id=np.array([0, 1])))


def test_a_result_draws_what_detect_does_and_never_replaces_a_photograph(layout, tmp_path):
    photo = tmp_path / "a.png"
    Image.fromarray(picture()).save(photo)
    inputs = [photo, photo.read_bytes(), Image.open(photo), *[picture()] * 3]
    results = layout(inputs, boxes=[RIDING] * 6, out_dir=tmp_path / "out")
    for result in (*results[:3], pickle.loads(pickle.dumps(results[0]))):
        result.save(tmp_path / "saved.jpg")
        assert (tmp_path / "saved.jpg").read_bytes() == Path(tmp_path, "out/a.jpg").read_bytes()
    assert results[0]._repr_jpeg_().startswith(b"\xff\xd8")
    assert repr(results[0]).startswith(
        "<HOIResult of 'a.png': 2 boxes, 1 interactions\n  person rid"
    )
    with pytest.raises(InputError, match="not overwritten"):
        results[0].save(photo)


def test_results_do_not_keep_old_frames_in_memory(layout):
    results = []
    for result in layout.stream((picture(n) for n in range(9)), boxes=[RIDING] * 9):
        assert result.plot().any()
        results.append(result)
    gc.collect()
    with pytest.raises(InputError, match="its image is gone"):
        results[0].plot()
    assert results[0].plot(picture()).any() and results[0]._repr_jpeg_() is None
