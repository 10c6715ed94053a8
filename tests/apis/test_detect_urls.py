"""Inputs that are URLs or bytes. Every address is a port on loopback that the test holds."""

import base64
import io
import threading
import traceback
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from mmhoi.apis import HOIInferencer
from mmhoi.errors import InputError
from tests.commands import run_command
from tests.video_makers import RIDING, closed_port, files_in, picture, transport_stream


@pytest.fixture(scope="module")
def layout():
    return HOIInferencer("layout")


@contextmanager
def server(body, states_length=True, kind="application/octet-stream"):
    """Yield a host, and the path and login of each request to it."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            login = self.headers.get("Authorization", "").removeprefix("Basic ")
            requests.append((self.path, base64.b64decode(login).decode()))
            wants_login = self.path == "/locked" and not login
            self.send_response(401 if wants_login else 200)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.send_header("Content-Type", kind)
            self.send_header("Connection", "close")
            if states_length:
                self.send_header("Content-Length", len(body))
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(body)

        def log_message(self, *_): ...

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{http.server_port}", requests
        finally:
            http.shutdown()


def encoded(kind, image=None, **options):
    file = io.BytesIO()
    Image.fromarray(picture() if image is None else image).save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("url", "login"),
    [
        ("http://{}/user=admin&password=hunter2&channel=1.sdp", ""),
        ("http://{}/cam/user=admin_password=hunter2_channel=1", ""),
        ("HTTP://admin:hunter2@{}/locked", "admin:hunter2"),
        (" http://admin:hunter2@{}/locked\n", "admin:hunter2"),
    ],
)
def test_a_stream_plays_and_its_password_is_in_no_file(layout, tmp_path, url, login):
    with server(transport_stream(5)) as (host, requests):
        assert layout(url.format(host), boxes=[RIDING] * 5, out_dir=tmp_path, csv=True)
    assert requests[-1][1] == login and (login or "hunter2" in requests[-1][0])
    for path in tmp_path.iterdir():
        assert b"hunter2" not in path.name.encode() + path.read_bytes()


@pytest.mark.parametrize("password", ["Summer#2024", "a@b", "a/b", "a?b c"])
def test_a_password_needs_no_escaping(layout, monkeypatch, password):
    def only_loopback(url, *arguments, **options):
        assert f"@{host}/" in url and not set("#/?@") & set(url[7:].rpartition("@")[0])
        return av_open(url, *arguments, **options)

    av_open = av.open
    with server(transport_stream(5)) as (host, requests):
        monkeypatch.setattr("av.open", only_loopback)
        results = layout(f"http://admin:{password}@{host}/locked", boxes=[RIDING] * 5)
    assert requests[-1][1] == f"admin:{password}"
    assert results[0].prediction.file_name == host.replace(":", "_") + "_locked"


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://admin:hunter2@{}/a?key=hunter2",
        "http://{}/password=hunter2",
        "admin:hunter2@{}/stream",
        "{}/user=admin&password=hunter2",
        "rstp://admin:hunter2@{}/",
        "http://admin:hunter2@{}/" + 5000 * "x",
    ],
    ids=lambda url: url[:40],
)
def test_no_error_holds_a_password(layout, url):
    with closed_port() as host:
        url = url.format(host)
        for item in (url, Path(url)):
            with pytest.raises(InputError) as caught:
                layout(item)
            error = caught.value
            assert "hunter2" not in "".join(traceback.format_exception(error)) + str(
                error.__context__
            )


def test_a_usage_error_holds_no_password(capsys):
    with pytest.raises(SystemExit):
        run_command("detect", "a.jpg", "--out", "o", "rtsp://admin:hunter2@127.0.0.1/")
    assert "hunter2" not in capsys.readouterr().err


@pytest.mark.parametrize("states_length", [True, False])
@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("a.jpg", "JPEG"),
        ("snapshot.cgi?x=1", "JPEG"),
        ("b", "PNG"),
        ("c.gif", "GIF"),
        ("d.avif", "AVIF"),
    ],
)
def test_the_url_of_an_image_is_an_image(layout, tmp_path, path, kind, states_length):
    exif = Image.Exif()
    exif[0x0112] = 6
    is_turned = kind == "JPEG"
    body = encoded(kind, np.rot90(picture()), exif=exif) if is_turned else encoded(kind)
    with server(body, states_length, f"image/{kind.lower()}") as (host, requests):
        (result,) = layout(f"http://{host}/{path}", boxes=RIDING, out_dir=tmp_path)
    assert result.frame is None and result.size == (96, 64)
    assert [Path(name).suffix for name in files_in(tmp_path)] == [".jpg", ".jsonl"]
    assert len(requests) == 1 or not states_length


@pytest.mark.parametrize("path", ["stream.jpg", "bare"])
def test_mjpeg_is_a_video_even_under_the_name_of_an_image(layout, path):
    parts = [encoded("JPEG", picture(n)) for n in range(8)]
    kind = "video/x-motion-jpeg"
    if path == "stream.jpg":
        header = b"--x\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
        parts = [header % len(part) + part + b"\r\n" for part in parts]
        kind = "multipart/x-mixed-replace; boundary=x"
    with server(b"".join(parts), states_length=path == "bare", kind=kind) as (host, _):
        results = layout(f"http://{host}/{path}", boxes=[RIDING] * 8, on_error=lambda _: None)
    assert results[-1].frame >= 6


@pytest.mark.parametrize("wrap", [bytes, bytearray, memoryview, io.BytesIO])
def test_the_bytes_of_an_image_are_an_image(layout, wrap):
    data = encoded("JPEG")
    (result,) = layout(wrap(data), boxes=RIDING)
    assert result.frame is None and result.size == (96, 64)
    assert len(layout([wrap(data), wrap(data)], boxes=[RIDING] * 2)) == 2
    with pytest.raises(InputError, match="image_0: not a readable picture"):
        layout(wrap(b"<html>"), boxes=RIDING)
