"""The networks run only when and where the image has changed."""

from dataclasses import replace

import numpy as np
import pytest

from mmhoi.apis import HOIInferencer, Video, VideoSettings
from mmhoi.io.video_reader import VideoFrame
from mmhoi.perception.crops import Regions
from mmhoi.structures.instances import Instances
from mmhoi.video.changes import ChangeDetector, thumbnail
from mmhoi.video.crop_cache import CropFeatureCache
from tests.video_makers import BlobDetector, scene

PERSON = (100, 80, 160, 280)


@pytest.fixture
def layout():
    inferencer = HOIInferencer("layout")
    inferencer.model.detector = BlobDetector(inferencer.vocabulary.objects)
    return inferencer


def keyframes(images, fps=30, refresh=1):
    detector = ChangeDetector(refresh)
    frames = (VideoFrame(image, n, round(n / fps, 6), 1 / fps) for n, image in enumerate(images))
    return [frame.index for frame in frames if detector.update(frame).is_keyframe]


@pytest.mark.parametrize("noise", [0, 6])
def test_a_still_scene_is_looked_at_once_a_second(noise):
    random = np.random.default_rng(0)
    still = scene(person=[PERSON])
    images = [(still + random.normal(0, noise, still.shape)).clip(0, 255) for _ in range(65)]
    assert keyframes([image.astype(np.uint8) for image in images]) == [0, 30, 60]
    assert keyframes([still] * 5, refresh=0) == [0, 1, 2, 3, 4]


def test_a_slow_faint_change_adds_up_while_something_else_moves():
    detector = ChangeDetector(refresh=100)
    shares = []
    for number in range(20):
        image = scene(cup=[(10 + 20 * number, 10, 40 + 20 * number, 40)])
        image[200:240, 300:340] = 100 + number
        change = detector.update(VideoFrame(image, number, number / 10, 0.1))
        shares += change.shares(np.array([[300, 200, 340, 240]])).tolist()
    assert max(shares[1:]) > 0.5


@pytest.mark.parametrize(("fps", "size"), [(10, (640, 360)), (30, (640, 360)), (30, (1920, 1080))])
def test_a_small_object_that_moves_in_a_still_scene_is_followed(layout, fps, size):
    side = 8 if size[0] < 1000 else 14
    lefts = [round(300 + 90 * np.clip(n / fps - 0.7, 0, 0.6)) for n in range(2 * fps)]
    frames = (scene(size, person=[PERSON], cup=[(x, 200, x + side, 200 + side)]) for x in lefts)
    results = layout(Video(frames, fps))
    assert [r.prediction.boxes[1, 0] for r in results] == pytest.approx(lefts, abs=3)
    assert {tuple(result.prediction.tracks) for result in results} == {(1, 2)}
    assert layout.model.detector.calls <= 13


def test_skipping_changes_no_episode(layout):
    bicycles = [[(80, 190, 190, 310)] if 12 <= n < 47 else [] for n in range(70)]
    video = Video([scene(person=[PERSON], bicycle=own) for own in bicycles], fps=10)
    episodes = list(layout.episodes(video))
    assert layout.model.detector.calls <= 11
    everything = list(layout.episodes(video, video=VideoSettings(refresh=0)))
    assert episodes == everything and {(e.start, e.end) for e in episodes} == {(1.2, 4.7)}


def test_a_track_that_is_lost_in_a_still_scene_expires_in_time(layout):
    people = [[] if 5 <= n < 25 else [PERSON] for n in range(27)]
    results = layout(
        Video([scene(person=own) for own in people], 10), video=VideoSettings(refresh=9)
    )
    assert results[0].prediction.tracks.tolist() == [1] and results[-1].prediction.tracks == [2]


def test_given_boxes_count_even_where_no_pixel_changes(layout):
    boxes = [[dict(label="person", bbox=[n, 5, n + 50, 90])] for n in range(6)]
    results = layout(Video([scene()] * 6, fps=60), boxes=boxes)
    assert [result.prediction.boxes[0, 0] for result in results] == list(range(6))


def test_only_the_changed_tiles_of_a_crowd_are_searched_again(layout):
    layout.model.selection = replace(layout.model.selection, tiles=True)
    layout.model.detector.min_share = 0.015  # The far person shows only in a tile.
    far = (600, 320, 608, 340)
    frames = [scene(person=[(10 + 9 * n, 20, 30 + 9 * n, 60), far]) for n in range(4)]
    results = layout(Video(frames, fps=10))
    assert layout.model.detector.calls == 5 + 3 * 2
    assert all(list(far) in result.prediction.boxes.tolist() for result in results)


def test_the_encoder_looks_again_after_a_move_a_change_a_while_or_a_cut():
    cache = CropFeatureCache(max_age=1)
    crops = np.array([[0, 0, 100, 100], [200, 0, 300, 100], [400, 0, 500, 100]])
    regions = Regions(crops, np.array([[0, 1], [0, 2], [0, 3]]), None)

    def last_looks(time, shift=0, shot_start=0, cup=0):
        boxes = np.tile([0.0, 0, 10, 10], (4, 1))
        boxes[2, ::2] += shift
        found = Instances(boxes, np.zeros(4, int), np.ones(4), tracks=np.array([1, 2, 3, -1]))
        image = scene(cup=[(0, 0, cup, cup)])
        frame = VideoFrame(image, 0, time, 0.1, shot_start)
        embed = lambda new: np.full(len(new), time)  # noqa: E731
        return cache.update(frame, thumbnail(image), found, regions, embed)().tolist()

    assert last_looks(0.0) == [0, 0, 0]
    assert last_looks(0.1, shift=1) == [0, 0, 0.1]  # What has no track is always new.
    assert last_looks(0.2, shift=2, cup=10) == [0, 0.2, 0.2]  # Small moves add up.
    assert last_looks(0.3, shift=2, cup=10) == [0.3, 0.2, 0.3]
    assert last_looks(0.4, shift=2, cup=40) == [0.4, 0.2, 0.4]
    assert last_looks(1.2, shift=2, cup=40) == [0.4, 1.2, 1.2]
    assert last_looks(1.3, shift=2, shot_start=1.3, cup=40) == [1.3, 1.3, 1.3]
