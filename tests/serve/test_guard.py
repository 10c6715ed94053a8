"""Each limit and guard, against a server on loopback."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import pytest

from benchmarks.client import FORM_TYPE, form_body
from mmhoi.serve import app
from mmhoi.serve.server import listen
from mmhoi.serve.settings import Access
from tests.servers import photo, serving, wait_until

BEARER = {"Authorization": "Bearer s3cret"}


def status(client, path="/info", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return client.request("GET", path, headers=headers).status


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--host", "0.0.0.0"], "set MMHOI_TOKEN"),
        (["--host", ""], "set MMHOI_TOKEN"),
        (["--allow-host", "hoi.example"], "set MMHOI_TOKEN"),
        (["--allow-host", "https://hoi.example"], "no scheme or port"),
        (["--max-waiting", 0], "--max-waiting must be above 0"),
        (["--port", 70000], "a port lies from 0"),
        (["--port", 0, "--model", "absent.pth"], "absent.pth"),
    ],
)
def test_an_unsafe_or_wrong_start_is_refused(mmhoi, monkeypatch, options, message):
    monkeypatch.setenv("MMHOI_TOKEN", "")
    assert message in mmhoi("serve", *options, status=1)


def test_a_port_in_use_is_named(mmhoi):
    with listen("127.0.0.1", 0) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}: Address already in use" in mmhoi("serve", "--port", port, status=1)


def test_only_its_own_host_is_answered(client):
    for host in ("localhost", "LOCALHOST:9", "[::1]:8000", "127.0.0.1"):
        assert status(client, Host=host) == 200
    for host in ("other.example", "localhost.other.example", "other.example@localhost", "", "[::"):
        assert status(client, Host=host) == status(client, "/health", Host=host) == 403
    assert status(client, Host="192.0.2.1") == 403


def test_a_page_elsewhere_cannot_use_it(client):
    assert status(client, Origin=client.url, Sec_Fetch_Site="same-origin") == 200
    for origin in ("http://other.example", "null", "http://127.0.0.1:1", "http://localhost"):
        body = form_body([("image", photo())])
        reply = client.request("POST", "/detect", body, {"Origin": origin})
        assert reply.status == 403 and "Access-Control-Allow-Origin" not in reply.headers
    assert status(client, Sec_Fetch_Site="cross-site") == 403
    assert client.request("GET", "/health").headers["X-Frame-Options"] == "DENY"


def test_with_a_token_other_machines_may_use_it(predictor):
    with serving(predictor, Access("0.0.0.0", "s3cret", ["HOI.example"])) as client:
        reply = client.detect(photo())
        assert reply.status == 401 and reply.headers["WWW-Authenticate"] == "Bearer"
        for wrong in ("Bearer s3cre", "Basic s3cret", "Bearer ", "Bearer é"):
            assert status(client, Authorization=wrong) == 401
        assert status(client, "/health") == status(client, **BEARER) == 200
        assert status(client, Host="192.0.2.1:80", **BEARER) == 200
        assert status(client, Host="hoi.example", Origin="https://hoi.example", **BEARER) == 200
        assert status(client, Host="other.example", **BEARER) == 403
        assert status(client, Origin="http://192.0.2.1", **BEARER) == 403


def test_the_limits_are_stated_and_held(predictor):
    limits = dict(megabytes=0.1, megapixels=0.02, phrases=3, waiting=5, upload_seconds=30)
    with serving(predictor, **limits) as client:
        assert client.request("GET", "/info").json()["limits"] == limits
        assert client.detect(photo(), ["waving", "sitting | standing"]).status == 200
        large = form_body([("image", bytes(20_000_000))])
        refusals = [
            client.request("POST", "/detect", large),
            client.request("POST", "/detect", iter([large])),  # It states no length.
            client.detect(photo(201, 100)),
            client.detect(photo(), ["waving", "sitting | standing | lying"]),
            client.detect(photo(), ["w" * 301]),
        ]
    assert [reply.status for reply in refusals] == [413, 413, 413, 422, 422]
    stated = ["0.1 MB", "0.1 MB", "0.02 megapixels", "limit is 3", "300 characters"]
    for reply, limit in zip(refusals, stated, strict=True):
        assert limit in reply.json()["detail"]


def start_upload(client, length, body=b""):
    connection = client.connect()
    headers = {"Content-Type": FORM_TYPE, "Content-Length": str(length)}
    connection.request("POST", "/detect", body, headers)
    return closing(connection)


def test_a_large_upload_is_refused_before_it_is_sent_and_a_stalled_one_in_time(predictor):
    with serving(predictor, upload_seconds=0.2, waiting=1) as client:
        with start_upload(client, 10**9) as large:
            assert large.getresponse().status == 413
        with start_upload(client, 1000) as stalled:
            assert stalled.getresponse().status == 408
            assert status(client) == 200


def test_past_the_waiting_requests_it_refuses_and_drops_those_that_left(predictor, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    go_on = Event()
    names = []
    answer = app.answer

    def held_answer(questions):
        names.extend(question.upload.name for question in questions)
        assert go_on.wait(60)
        return answer(questions)

    monkeypatch.setattr(app, "answer", held_answer)
    with serving(predictor, waiting=2) as client, ThreadPoolExecutor() as pool:
        first = pool.submit(client.detect, photo(), name="first")
        wait_until(lambda: names)
        body = form_body([("image", photo())], "impatient")
        with start_upload(client, len(body), body):
            assert status(client, "/health") == 200
            refusal = client.detect(photo())
            assert refusal.status == 503 and refusal.headers["Retry-After"] == "1"
        wait_until(lambda: status(client) == 200)
        go_on.set()
        assert first.result().status == client.detect(photo(), name="last").status == 200
    assert names == ["first", "last"]
