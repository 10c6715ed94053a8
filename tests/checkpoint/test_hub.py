from http.client import IncompleteRead

import pytest

from mmhoi.checkpoint.hub import hub_file
from mmhoi.errors import InputError


@pytest.mark.parametrize("error", [IncompleteRead(b"half"), RuntimeError("CAS service error")])
def test_a_download_that_breaks_off_is_one_message(monkeypatch, error):
    def break_off(*args, **kwargs):
        raise error

    monkeypatch.setattr("mmhoi.checkpoint.hub.hf_hub_download", break_off)
    with pytest.raises(InputError, match=r"cannot download \S+/a/b/resolve/main/model.safetensors"):
        hub_file("hf://a/b", "model.safetensors")
