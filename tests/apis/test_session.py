import numpy as np
import pytest
import supervision as sv

from mmhoi.apis import Episode, HOIInferencer, Video, VideoSettings
from mmhoi.errors import InputError
from tests.answers import DATA
from tests.video_makers import RIDING, picture, write_video


@pytest.fixture(scope="module")
def layout():
    return HOIInferencer("layout")


def detections(boxes, tracks=None):
    return sv.Detections(
        np.reshape([box["bbox"] for box in boxes], (-1, 4)).astype(float),
        tracker_id=None if tracks is None else np.array(tracks),
        data={"class_name": np.array([box["label"] for box in boxes])},
    )


def test_a_session_gives_what_a_run_gives(layout, tmp_path):
    images = [picture(n, seed=n // 35) for n in range(45)]
    boxes = [RIDING if n < 12 or n > 30 else [] for n in range(45)]
    run = list(layout.events(write_video(tmp_path / "v.mp4", images), boxes=[boxes]))
    session = layout.session("v.mp4")
    events = []
    for number, (image, own) in enumerate(zip(images, boxes, strict=True)):
        result = session.update(image, time=number / 10, boxes=detections(own))
        events += [*result.ended, result]
    events += session.close()

    def plain(event):
        return event if isinstance(event, Episode) else (event.to_dict(), event.ongoing)

    assert list(map(plain, events)) == list(map(plain, run))
    rides = [(e.start, e.end) for e in events if isinstance(e, Episode) and e.verb == "ride"]
    assert rides == [(0, 1.2), (3.1, 3.5), (3.5, 4.5)]


def test_a_session_keeps_the_callers_tracks_and_takes_the_inferencers_options():
    inferencer = HOIInferencer("layout", find="riding a bicycle", video=VideoSettings(max_gap=0.1))
    session = inferencer.session(fps=10)
    frame = picture()
    for _ in range(6):
        result = session.update(frame, boxes=detections(RIDING, [70, 3]))
    assert [(e.subject_track, e.verb, e.object_track) for e in result.ongoing] == [(70, "ride", 3)]
    assert result.time == 0.5 and result.plot().shape[1] == 640
    ended = [session.update(frame, boxes=sv.Detections.empty()).ended for _ in range(3)]
    assert [(e.start, e.end) for own in ended for e in own] == [(0, 0.6)] and not session.close()
    with pytest.raises(InputError, match="the session is closed"):
        session.update(frame)


def test_a_refused_frame_changes_nothing(layout):
    session = layout.session()
    session.update(picture(), time=5, boxes=RIDING)
    for frame, time, boxes, message in [
        (picture(), 5, RIDING, "frame 1: its time, 5, is not seconds after"),
        (picture(), "soon", RIDING, "its time, 'soon', is not seconds"),
        (None, 6, RIDING, "a NoneType is neither"),
        (picture(), 6, [dict(label="person", bbox=[9, 9, 1, 1])], "not x1 < x2"),
    ]:
        with pytest.raises(InputError, match=message):
            session.update(frame, time, boxes)
    assert session.update(picture(), 6, RIDING).frame == 1
    with pytest.raises(TypeError, match="out_dir"):
        layout.session(out_dir="o")
    with pytest.raises(InputError, match="reads no text"):
        layout.session(find="juggling a cup")


def test_an_iterator_may_bring_a_class_that_the_model_lacks(layout, tmp_path, capsys):
    scooter = [RIDING[0], dict(RIDING[1], label="scooter")]
    boxes = [RIDING[:1]] * 2 + [scooter] * 12
    video = Video([picture(n) for n in range(14)], fps=10)
    listed = list(layout.episodes(video, boxes=[boxes]))
    assert listed and {episode.object for episode in listed} == {"scooter"}
    assert list(layout.episodes(video, boxes=iter(boxes), out_dir=tmp_path)) == listed
    assert capsys.readouterr().err.count("that the model never saw: scooter") == 2
    (typed,) = layout.episodes(video, boxes=iter(boxes), find="ride scooter", classes=["scooter"])
    assert (typed.start, typed.end) == (0.2, 1.4)


def test_a_resumed_run_is_a_straight_one(tmp_path, monkeypatch):
    """The stored export has a detector, and an encoder whose crops are cached."""
    inferencer = HOIInferencer(DATA / "release_0.2.0" / "export", "cpu")
    embedded = []
    embed = type(inferencer.predictor.backend.perception.encoder).embed_regions
    monkeypatch.setattr(
        "mmhoi.inference.onnx_backend.OnnxEncoder.embed_regions",
        lambda self, image, regions: embedded.extend(regions) or embed(self, image, regions),
    )
    video = write_video(tmp_path / "v.mp4", [picture(max(n - 9, 0) // 2) for n in range(26)])
    for name, boxes in (("detected", None), ("given", [[RIDING] * 26])):
        options = dict(threshold=0, boxes=boxes, pictures=False)
        embedded.clear()
        inferencer(video, out_dir=tmp_path / name, **options)
        straight = len(embedded)
        for stop in (3, 13, 22):
            out = tmp_path / f"{name}{stop}"
            results = inferencer.stream(video, out_dir=out, **options)
            assert all(next(results) for _ in range(stop))
            results.close()
            embedded.clear()
            inferencer(video, out_dir=out, batch_size=1 + stop % 2, **options)
            for file in ("predictions.jsonl", "episodes.csv"):
                assert (out / file).read_text() == (tmp_path / name / file).read_text()
        assert len(embedded) < straight or boxes is None
