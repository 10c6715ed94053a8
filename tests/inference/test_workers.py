import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from PIL import Image

from mmhoi.apis import HOIInferencer
from mmhoi.compat.devices import use_threads_here
from mmhoi.inference.workers import map_ahead
from tests.export_makers import everyone_model, save_model
from tests.video_makers import picture


def test_results_keep_their_order_when_a_later_job_ends_first():
    second_is_done = threading.Event()

    def work(job):
        if job == 0:
            assert second_is_done.wait(60)
        second_is_done.set()
        return job

    assert list(map_ahead(work, range(9), 2, lambda: None)) == list(range(9))


def test_few_jobs_are_taken_ahead_and_an_error_waits_for_the_results_before_it():
    taken = []

    def jobs():
        for job in range(12):
            taken.append(job)
            yield job
        raise ValueError

    results = map_ahead(str, jobs(), 2, lambda: None)
    assert next(results) == "0" and taken == list(range(9))
    assert [next(results) for _ in range(11)] == [str(job) for job in range(1, 12)]
    with pytest.raises(ValueError):
        next(results)


def test_a_workers_limit_on_threads_is_its_own():
    def in_new_thread(function):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(function).result()

    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert in_new_thread(lambda: use_threads_here(1) or torch.get_num_threads()) == 1
        assert torch.get_num_threads() == in_new_thread(torch.get_num_threads) == 2
    finally:
        torch.set_num_threads(before)


def test_workers_write_what_one_thread_does(tmp_path, tiny_siglip, monkeypatch):
    inferencer = HOIInferencer(save_model(everyone_model(tmp_path), tmp_path / "model.pth"), "cpu")
    images = [Image.fromarray(picture(seed=seed)) for seed in range(7)]
    images.insert(3, b"no image")
    errors = []
    for threads in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        inferencer(images, out_dir=tmp_path / threads, threshold=0, on_error=errors.append)
    one, three = ((tmp_path / n / "predictions.jsonl").read_text() for n in "13")
    assert one == three and one.count("\n") == 7 and len(errors) == 2
