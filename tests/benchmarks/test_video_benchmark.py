from benchmarks.video.episodes import count_episodes
from benchmarks.video.scripts import generate
from mmhoi.apis import HOIInferencer


def test_episodes_are_found_through_crossings_an_occlusion_misses_and_a_cut():
    counts = count_episodes(HOIInferencer("layout"), generate(seed=101), every=2)
    episodes, unsmoothed = (2 * hits / (found + true) for hits, found, true in counts)
    assert episodes >= 0.85 and unsmoothed < 0.4
