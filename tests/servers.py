"""The service in a thread of the test, on loopback."""

import time
from contextlib import contextmanager
from threading import Thread

import cv2

from benchmarks.client import Client
from mmhoi.export.check import example_image
from mmhoi.serve.app import make_app
from mmhoi.serve.server import listen, make_server
from mmhoi.serve.settings import Access, Limits


@contextmanager
def serving(predictor, access=None, teaching=None, **limits):
    """Whatever host ``access`` names, it listens on loopback."""
    server = make_server(
        make_app(predictor, "tiny", access or Access(), Limits(**limits), teaching)
    )
    with listen("127.0.0.1", 0) as listener:
        thread = Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield Client(listener.getsockname()[1])
        finally:
            server.should_exit = True
            thread.join()


def photo(width=120, height=90):
    return cv2.imencode(".png", example_image(width, height))[1].tobytes()


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    raise TimeoutError


def is_closed(client):
    try:
        client.request("GET", "/health")
    except ConnectionError:
        return True
    return False
