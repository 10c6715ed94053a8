import threading
from itertools import count

import pytest

from mmhoi.errors import InputError
from mmhoi.io.live import newest
from tests.video_makers import frame_at


def test_a_slow_consumer_gets_the_newest_frame_and_the_count_of_the_others():
    model_is_busy, five_have_come = threading.Semaphore(0), threading.Semaphore(0)

    def camera():
        yield frame_at(0)
        for turn in range(3):
            model_is_busy.acquire()
            yield from (frame_at((5 * turn + n) / 1000) for n in range(1, 6))
            five_have_come.release()
        model_is_busy.acquire()
        raise InputError("unplugged")

    frames, taken = newest(camera()), []
    for _ in range(3):
        taken.append(next(frames))
        model_is_busy.release()
        five_have_come.acquire()
    taken.append(next(frames))
    model_is_busy.release()
    assert [(f.time, f.dropped) for f in taken] == [(0, 0), (0.005, 4), (0.01, 8), (0.015, 12)]
    with pytest.raises(InputError, match="unplugged"):
        next(frames)


def test_a_burst_is_not_dropped_ahead_of_its_time():
    frames = list(newest(frame_at(100.0 * n) for n in range(20)))
    assert len(frames) == 20 and frames[-1].dropped == 0


def test_closing_releases_the_source():
    released = threading.Event()

    def camera():
        try:
            yield from map(frame_at, count())
        finally:
            released.set()

    frames = newest(camera())
    next(frames)
    frames.close()
    assert released.wait(30)
