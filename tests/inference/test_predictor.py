"""One predictor, shared by threads, with prompts that build no model."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
import torch

from mmhoi.export.check import example_image, example_instances
from mmhoi.inference.loading import load_predictor
from tests.export_makers import assert_same, language_model, model_with, save_model
from tests.model_makers import small_detector

THREADS = 8
VERBS = ("hold", "turn", "watch", "polish", "drop", "lift", "paint", "kick")


def in_threads(function):
    start = Barrier(THREADS)

    def run(thread):
        start.wait()
        return [function(thread) for _ in range(3)]

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


@pytest.mark.parametrize("reads", ["text", "the detector's features"])
def test_threads_get_the_answers_that_they_get_alone(tmp_path, tiny_siglip, reads):
    if reads == "text":
        model = language_model(tmp_path)
        phrases = [[f"{verb} a gear", verb] for verb in VERBS]
    else:
        head = dict(type="VSGATHead", channels=16)
        model = model_with(tmp_path, small_detector("detr"), head=head, word_channels=6)
        phrases = [[f"{VERBS[thread % 3]} gear"] for thread in range(THREADS)]
    predictor = load_predictor(save_model(model, tmp_path / "model.pth"), "cpu")

    def answer(thread):
        image = example_image(90 + 7 * thread, 120)
        given = [example_instances(6 + thread, image, predictor.vocabulary)]
        return predictor([image], predictor.prompts(phrases[thread]), given)[0]

    for thread, answers in enumerate(in_threads(answer)):
        alone = answer(thread)
        assert set(alone.phrases) == set(phrases[thread])
        for found in answers:
            assert_same(found, alone)


def test_a_new_phrase_builds_no_module(tmp_path, tiny_siglip, monkeypatch):
    predictor = load_predictor(save_model(language_model(tmp_path), tmp_path / "m.pth"), "cpu")
    predictor.prompts(["waving"])
    monkeypatch.setattr(torch.nn.Module, "__init__", None)
    assert predictor.prompts(["polishing a gear"]).queries.texts.any()
