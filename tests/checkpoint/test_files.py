import errno
import io
import os
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.config import ConfigDict
from mmengine.logging import HistoryBuffer
from torch import nn

from mmhoi.checkpoint.files import read_checkpoint, write_checkpoint
from mmhoi.checkpoint.weights import load_weights
from mmhoi.errors import InputError


class Trap:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def test_what_is_written_loads_with_weights_only(tmp_path):
    content = dict(a=np.float64(1.5), b=ConfigDict(c=(np.arange(2), None)), d=HistoryBuffer())
    write_checkpoint(content, tmp_path / "a.pth")
    loaded = torch.load(tmp_path / "a.pth", weights_only=True)
    assert loaded == dict(a=1.5, b=dict(c=([0, 1], None)), d=None)


@pytest.mark.skipif(torch.__version__ < "2.6", reason="needs safe_globals")
def test_a_stock_checkpoint_gives_its_weights_and_classes(tmp_path):
    hub = dict(loss=HistoryBuffer([1.0], [1]), best=np.float64(0.3))
    meta = dict(dataset_meta=dict(classes=("cat",), palette=np.zeros(3)))
    torch.save(
        dict(meta=meta, message_hub=hub, state_dict=dict(w=torch.ones(2))), tmp_path / "a.pth"
    )
    checkpoint = read_checkpoint(tmp_path / "a.pth")
    assert checkpoint["meta"]["dataset_meta"]["classes"] == ("cat",)
    assert checkpoint["state_dict"]["w"].tolist() == [1, 1]


def test_a_pickled_callable_is_refused_and_not_run(tmp_path):
    torch.save(dict(meta=Trap(os.mkdir, str(tmp_path / "ran"))), tmp_path / "a.pth")
    with pytest.raises(InputError, match=r"a\.pth: refused"):
        read_checkpoint(tmp_path / "a.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.skipif(torch.__version__ < "2.6", reason="needs safe_globals")
def test_getattr_is_not_the_real_one(tmp_path):
    torch.save(dict(found=Trap(getattr, "text", "__class__")), tmp_path / "a.pth")
    assert type(read_checkpoint(tmp_path / "a.pth")["found"]).__name__ == "_Placeholder"


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", "half"])
def test_a_broken_file_is_named(tmp_path, content):
    path = tmp_path / "a.pth"
    torch.save(dict(w=torch.ones(999)), path)
    path.write_bytes(path.read_bytes()[:2000] if content == "half" else content)
    with pytest.raises(InputError, match=r"a\.pth: not a whole checkpoint"):
        read_checkpoint(path)


def test_a_newer_format_is_refused(tmp_path):
    write_checkpoint(dict(meta=dict(mmhoi_format=2)), tmp_path / "a.pth")
    with pytest.raises(InputError, match="newer mmhoi"):
        read_checkpoint(tmp_path / "a.pth")


def test_a_full_disk_leaves_the_old_checkpoint(tmp_path, monkeypatch):
    class SmallDisk(io.FileIO):
        def write(self, data):
            if self.tell() + len(data) > 2000:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    write_checkpoint(dict(iteration=1), tmp_path / "a.pth")
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*a\.pth"):
        patch.setattr(Path, "open", lambda path, mode: SmallDisk(path, "w"))
        write_checkpoint(dict(w=torch.ones(9999)), tmp_path / "a.pth")
    assert [read_checkpoint(path) for path in tmp_path.iterdir()] == [dict(iteration=1)]


def test_downloads(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    write_checkpoint(dict(iteration=1), tmp_path / "a.pth")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            assert read_checkpoint(f"{url}/a.pth") == dict(iteration=1)
            with pytest.raises(InputError, match=f"{url}/b.pth.*model.detector_checkpoint=FILE"):
                read_checkpoint(f"{url}/b.pth")
        finally:
            server.shutdown()


def test_weights_that_do_not_fit_are_an_error():
    layer = nn.Linear(2, 2)
    with pytest.raises(InputError, match=r"2 missing.*2 unexpected \(such as module.weight"):
        load_weights(layer, layer.state_dict(prefix="module."), "a.pth")
    with pytest.raises(InputError, match="2 of another shape"):
        load_weights(layer, nn.Linear(2, 3).state_dict(), "a.pth", new_classes=True)


def test_a_download_that_breaks_off_is_one_message_and_is_not_kept(tmp_path, monkeypatch):
    class Half(SimpleHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", "100")
            self.end_headers()
            self.wfile.write(b"half")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    with HTTPServer(("127.0.0.1", 0), Half) as server:
        threading.Thread(target=server.handle_request).start()
        with pytest.raises(InputError, match=r"cannot download .* broke off"):
            read_checkpoint(f"http://127.0.0.1:{server.server_port}/a.pth")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
