import hashlib
import io
import socket
from pathlib import Path

import pytest
import torch

from mmhoi.checkpoint.files import read_checkpoint
from mmhoi.errors import InputError
from tests.video_makers import serving

PAGE = b"<html>Please sign in</html>"


def saved(iteration):
    file = io.BytesIO()
    torch.save(dict(iteration=iteration), file)
    return file.getvalue()


NAME = f"detr_20200130-{hashlib.sha256(saved(1)).hexdigest()[:8]}.pth"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    return tmp_path / "hub/checkpoints"


@pytest.mark.parametrize(
    ("name", "body", "cause"),
    [(NAME, PAGE, "no checkpoint"), ("a.pth", PAGE, "no checkpoint"), (NAME, saved(2), "SHA-256")],
    ids=["page", "page for a name with no hash", "other weights"],
)
def test_a_wrong_reply_is_named_and_not_kept(cache, name, body, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"), serving([body]) as url:
        read_checkpoint(f"{url}/{name}")
    assert not list(cache.iterdir())


def test_a_page_that_was_cached_before_is_replaced(cache):
    Path(cache, NAME).write_bytes(PAGE)
    with serving([saved(1)]) as url:
        assert read_checkpoint(f"{url}/{NAME}") == dict(iteration=1)
    assert read_checkpoint(f"{url}/{NAME}") == dict(iteration=1)  # The server is gone.


def test_two_urls_that_end_in_one_name_give_their_own_files():
    for iteration in (1, 2):
        with serving([saved(iteration)]) as url:
            assert (
                read_checkpoint(f"{url}/{iteration}/model-20240131.pth")["iteration"] == iteration
            )


def test_a_silent_server_is_given_up_and_no_secret_is_repeated(monkeypatch, capsys):
    monkeypatch.setattr("mmhoi.checkpoint.download.TIMEOUT", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://me:hunter2@127.0.0.1:{silent.getsockname()[1]}/a.pth?token=hunter2"
        with pytest.raises(InputError, match="timed out") as caught:
            read_checkpoint(url)
    assert "hunter2" not in str(caught.value) + capsys.readouterr().out
