import numpy as np
import pytest

from mmhoi.errors import InputError
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary
from mmhoi.video.episodes import EpisodeSegmenter
from mmhoi.video.settings import VideoSettings
from tests.video_makers import frame_at

VOCABULARY = Vocabulary(("person", "cup"), ("hold",), (0,), ((0, 1),))


def holding(score, thing=1):
    """Person 7 and cup 9. The cup is out of sight if the score is None."""
    boxes, links = (1, 0) if score is None else (2, 1)
    columns = [np.array([value] * links) for value in (0, thing, 0, score)]
    tracks = np.array([7, 9][:boxes])
    return ImagePrediction("a", np.ones((boxes, 4)), np.arange(boxes), None, *columns, tracks)


def spans(score_at, fps=10, cut=None, thing=1, **settings):
    """Return each episode of 10 seconds, with the time at which it was yielded."""
    segmenter, found = EpisodeSegmenter("a", VOCABULARY, VideoSettings(**settings)), []
    for time in (np.arange(10 * fps) / fps).round(6).tolist():
        prediction = holding(score_at(time), thing)
        frame = frame_at(time, cut if cut and time >= cut else 0)
        ended = segmenter.update(frame, prediction, np.full(len(prediction.scores), 0.3))
        found += [(episode, time) for episode in ended]
    found += [(episode, 10) for episode in segmenter.close(10)]
    return found if thing == NO_OBJECT else [(e.start, e.end, at) for e, at in found]


@pytest.mark.parametrize("fps", [2, 10, 30])
def test_an_episode_has_its_true_times_at_any_rate_and_comes_after_the_gap(fps):
    assert spans(lambda t: 0.5 * (2 <= t < 5), fps) == [(2, 5, 6.5)]


@pytest.mark.parametrize("fps", [2, 10, 30])
@pytest.mark.parametrize("meanwhile", [None, 0])
def test_a_short_gap_is_bridged_and_a_long_one_is_not(fps, meanwhile):
    assert spans(lambda t: meanwhile if 3 <= t < 4 else 0.5, fps) == [(0, 10, 10)]
    assert spans(lambda t: meanwhile if 3 <= t < 5 else 0.5, fps) == [(0, 3, 4.5), (5, 10, 10)]


def test_a_score_under_the_threshold_carries_an_episode_on_but_starts_none():
    assert spans(lambda t: 0.25) == []
    assert spans(lambda t: 0.6 if 1 <= t < 2 else 0.25) == [(1, 10, 10)]


def test_long_smoothing_does_not_delay_the_times():
    assert spans(lambda t: 0.4 * (2 <= t < 8), smoothing=1.5, max_gap=0.5) == [(2, 8, 8.5)]


def test_blips_are_smoothed_away():
    def blips(time):
        return 0.6 * (round(10 * time) % 10 == 5)

    assert spans(blips) == []
    assert len(spans(blips, smoothing=0, max_gap=0, min_duration=0)) == 10
    assert spans(lambda t: 0.9 * (2 <= t < 2.3)) == []


def test_lulls_do_not_make_blips_long_enough():
    assert spans(lambda t: 0.9 * (t in (2, 2.1, 3.3)), smoothing=0) == []


@pytest.mark.parametrize(("seconds", "subjects"), [(1, {7}), (2, {7, 8})])
def test_a_second_subject_must_do_more_than_pass_by(seconds, subjects):
    segmenter, shown = EpisodeSegmenter("a", VOCABULARY, VideoSettings()), set()
    for number in range(40):
        scores = np.array([0.6, 0.6 * (20 <= number < 20 + 10 * seconds)])
        links = (np.array([0, 1]), np.array([2, 2]), np.array([0, 0]), scores)
        found = ImagePrediction("a", None, np.array([0, 0, 1]), None, *links, np.array([7, 8, 9]))
        assert not segmenter.update(frame_at(number / 10), found, np.full(2, 0.3))
        shown |= {episode.subject_track for episode in segmenter.ongoing()}
    assert shown == {episode.subject_track for episode in segmenter.close(4)} == subjects


def test_a_cut_ends_an_episode():
    assert spans(lambda t: 0.5, fps=2, cut=4.2) == [(0, 4.2, 4.5), (4.5, 10, 10)]


def test_frames_further_apart_than_the_gap_make_one_episode():
    assert spans(lambda t: 0.5, fps=1, max_gap=0.5) == [(0, 10, 10)]


def test_an_episode_without_an_object():
    ((episode, _),) = spans(lambda t: 0.4 + 0.2 * (t < 5), thing=NO_OBJECT)
    assert episode.action == ((7, "person"), "hold", (None, None), None)
    assert episode.score == pytest.approx(0.5)


def test_what_has_passed_is_forgotten():
    segmenter = EpisodeSegmenter("a", VOCABULARY, VideoSettings())
    for number in range(200):
        found = holding(0.2 + 0.5 * (number % 2))
        found.tracks[:] += 10 * number
        segmenter.update(frame_at(number / 10), found, np.array([0.3]))
    assert len(segmenter.states) < 20


@pytest.mark.parametrize("seconds", [-1, float("nan"), float("inf")])
def test_settings_are_seconds(seconds):
    with pytest.raises(InputError, match="max_gap is a number of seconds"):
        VideoSettings(max_gap=seconds)
