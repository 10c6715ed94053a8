import threading
from collections import Counter
from contextlib import closing
from itertools import count, islice

import pytest

from mmhoi.errors import InputError
from mmhoi.io import live
from mmhoi.io.live import Break, End, LiveSources
from tests.video_makers import frame_at


class Source:
    """Each connection gives the next of some iterables of frames, and then breaks off."""

    is_live = True

    def __init__(self, *connections, can_reconnect=False):
        self.connections = iter(connections)
        self.can_reconnect = can_reconnect
        self.error = None

    def __iter__(self):
        yield from next(self.connections, ())
        self.error = InputError("unplugged")


def reading(*sources, patience=0):
    together = LiveSources(patience)
    for source in sources:
        together.add(source)
    return closing(together)


def test_a_slow_consumer_gets_the_newest_frame_and_the_count_of_the_others():
    model_is_busy, five_have_come = threading.Semaphore(0), threading.Semaphore(0)

    def camera():
        yield frame_at(0)
        for turn in range(3):
            model_is_busy.acquire()
            yield from (frame_at((5 * turn + n) / 1000) for n in range(1, 6))
            five_have_come.release()

    with reading(Source(camera())) as sources:
        items = []
        for _, item in sources:
            items.append(item)
            if len(items) <= 3:
                model_is_busy.release()
                five_have_come.acquire()
    *frames, end = items
    assert [(f.time, f.dropped) for f in frames] == [(0, 0), (0.005, 4), (0.01, 8), (0.015, 12)]
    assert str(end.error) == "unplugged"


def test_a_burst_is_not_dropped_ahead_of_its_time():
    with reading(Source(frame_at(100.0 * n) for n in range(20))) as sources:
        *frames, _ = (item for _, item in sources)
    assert len(frames) == 20 and frames[-1].dropped == 0


def test_closing_releases_the_source():
    released = threading.Event()

    def camera():
        try:
            yield from map(frame_at, count())
        finally:
            released.set()

    with reading(Source(camera())) as sources:
        next(iter(sources))
    assert released.wait(30)


def test_a_costly_source_gets_no_more_time_than_a_cheap_one(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(live, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    costs = {Source(frame_at(1e6 * n) for n in count(1)): cost for cost in (1, 1, 10)}
    spent = Counter()
    with reading(*costs) as sources:
        for source, _ in islice(sources, 210):
            spent[source] += costs[source]
            clock[0] += costs[source]
            with sources.changed:
                sources.changed.wait_for(lambda: all(feed.item for feed in sources.feeds))
    assert list(spent.values()) == pytest.approx([100] * 3, abs=12)


def test_a_source_is_reconnected_until_all_have_been_down_for_too_long(monkeypatch):
    monkeypatch.setattr(live, "RETRY_RANGE", (0.001, 0.001))
    source = Source([frame_at(0)], [], [], [frame_at(5)], can_reconnect=True)
    with reading(source, patience=2) as sources:
        items = [item for _, item in sources]
    assert [type(item) for item in items] == [type(items[0]), Break] * 2 + [End]
    assert items[2].time == 5 and str(items[-1].error) == "unplugged"


def test_an_error_in_the_callers_frames_reaches_the_caller():
    with reading(Source(1 / 0 for _ in range(1))) as sources, pytest.raises(ZeroDivisionError):
        list(sources)
