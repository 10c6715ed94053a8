from benchmarks.video.episodes import count_episodes
from benchmarks.video.events import find_events, story_of
from benchmarks.video.scripts import generate
from mmhoi.apis import HOIInferencer


def test_episodes_are_found_through_crossings_an_occlusion_misses_and_a_cut():
    counts = count_episodes(HOIInferencer("layout"), generate(seed=101, pan=40), every=2)
    episodes, unsmoothed = (2 * hits / (found + true) for hits, found, true in counts)
    assert episodes >= 0.85 and unsmoothed < 0.4


def test_events_are_found_backwards_under_a_panning_camera_that_misses_boxes():
    hits, missed, false = find_events(HOIInferencer("layout"), story_of(101), fps=10)
    assert len({event.verb for event in hits}) == 5 and not missed and not false
