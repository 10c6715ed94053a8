"""Several live sources in one run. Every address is a port on loopback that the test holds."""

import csv
import json
import math
from collections import Counter
from contextlib import ExitStack, closing
from itertools import repeat

import pytest

from mmhoi.apis import Episode, HOIInferencer, Video
from mmhoi.errors import InputError
from tests.video_makers import RIDING, CameraServer, closed_port, decoded, files_in, picture


@pytest.fixture(scope="module")
def layout():
    return HOIInferencer("layout", find="ride bicycle")


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_three_streams_give_results_at_once_and_one_comes_back(layout, tmp_path):
    with ExitStack() as stack:
        servers = [stack.enter_context(CameraServer()) for _ in range(3)]
        dead = stack.enter_context(closed_port())
        urls = [*(server.url for server in servers), f"rtsp://{dead}/door"]
        errors = []
        options = dict(boxes=[repeat(RIDING) for _ in urls], on_error=errors.append)
        events = stack.enter_context(closing(layout.events(urls, out_dir=tmp_path, **options)))
        names = [server.name for server in servers]
        seen = []

        def until(is_done):
            start = len(seen)
            while not is_done(seen[start:]):
                seen.append(next(events))
            return seen[start:]

        def frames(events, since=0):
            results = (e for e in events if not isinstance(e, Episode) and e.time >= since)
            return Counter(result.prediction.file_name for result in results)

        until(lambda new: len(frames(new, since=1)) == 3)
        servers[1].stop()
        *_, ended = until(lambda new: new and isinstance(new[-1], Episode))
        assert ended.file_name == names[1]
        assert frames(until(lambda new: len(new) == 12)).keys() == {names[0], names[2]}
        # What is on disk now is all that a kill would leave.
        lines = (tmp_path / "predictions.partial.jsonl").read_text().splitlines()
        assert len([json.loads(line) for line in lines]) == frames(seen).total()
        assert [row["file_name"] for row in rows_of(tmp_path / "episodes.partial.csv")] == names[
            1:2
        ]
        servers[1].start()
        *_, back = until(lambda new: frames(new)[names[1]])
    assert len(errors) == 1 and "_door: missing, or not a readable video" in str(errors[0])
    (gap,) = rows_of(tmp_path / "gaps.csv")
    assert gap["file_name"] == names[1] and "broke off" in gap["cause"]
    assert ended.end == float(gap["start"]) < float(gap["end"]) <= back.time
    assert back.gap == pytest.approx(float(gap["end"]) - ended.end)
    assert back.to_dict()["gap"] == back.gap and back.prediction.tracks.tolist() == [3, 4]
    assert not any("partial" in name for name in files_in(tmp_path))
    assert {name: len(decoded(tmp_path / f"{name}.mp4")[2]) for name in names} == frames(seen)
    assert sorted(row["file_name"] for row in rows_of(tmp_path / "episodes.csv")) == sorted(names)


def test_a_lone_stream_that_stays_away_is_an_error_in_the_end(layout, tmp_path):
    with CameraServer() as server, pytest.raises(InputError, match="the stream broke off"):
        for _ in layout.stream(server.url, boxes=repeat(RIDING), reconnect=0.6, out_dir=tmp_path):
            server.stop()
    assert [row["end"] for row in rows_of(tmp_path / "gaps.csv")] == [""]
    with pytest.raises(InputError, match="reconnect is a number of seconds"):
        layout(picture(), reconnect=math.nan)


def test_an_image_after_a_camera_does_not_wait_for_it(layout):
    with CameraServer() as server:
        results = layout.stream([server.url, picture()], boxes=[repeat(RIDING), RIDING])
        with closing(results):
            assert [next(results).frame is None for _ in range(2)] == [True, False]


def test_a_live_drawing_is_cut_into_parts(layout, tmp_path, monkeypatch):
    monkeypatch.setattr("mmhoi.sinks.drawings.PART_SECONDS", 400)
    frames = ((100.0 * n, picture(n)) for n in range(10))
    layout(Video(frames, live=True), boxes=repeat(RIDING), out_dir=tmp_path)
    parts = ["frames.mp4", "frames.2.mp4", "frames.3.mp4"]
    assert [len(decoded(tmp_path / name)[2]) for name in parts] == [4, 4, 2]
    assert "frames.3.timeline.png" in files_in(tmp_path)
