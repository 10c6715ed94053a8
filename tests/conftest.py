import os
import signal
from pathlib import Path

import hypothesis
import pillow_heif
import pytest
from PIL import Image

from mmhoi.errors import InputError
from tests.browser import browser, visit  # noqa: F401
from tests.commands import run_command

# The same few examples in every run. For new and many more: pytest --hypothesis-profile thorough
hypothesis.settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.register_profile(
    "thorough", hypothesis.settings.get_profile("quick"), max_examples=400, derandomize=False
)
hypothesis.settings.load_profile("quick")

# The tests write HEIC files, which mmhoi's own plugin only reads.
Image.register_save("HEIF", pillow_heif.as_plugin._save_heif)
Image.register_save_all("HEIF", pillow_heif.as_plugin._save_all_heif)


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("MMHOI_DATA"):
        pytest.skip("MMHOI_DATA is not set")
    return Path(os.environ["MMHOI_DATA"])


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MMHOI_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def mmhoi(capsys, tmp_path, monkeypatch):
    """Runs a command in a new folder. Gives its output, or its errors if it must fail."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capsys.readouterr()
        assert run_command(*arguments) == status, capsys.readouterr().err
        captured = capsys.readouterr()
        return captured.err if status else captured.out

    return run


@pytest.fixture(scope="session")
def hub():
    from mmhoi.checkpoint.hub import hub_file

    try:
        hub_file("hf://facebook/detr-resnet-50", "config.json")
    except InputError:
        pytest.skip("the Hugging Face hub cannot be reached")


@pytest.fixture(scope="session")
def _tiny_siglip(tmp_path_factory):
    from tests.tiny_siglip import write_tiny_siglip

    return write_tiny_siglip(tmp_path_factory.mktemp("siglip"))


@pytest.fixture
def tiny_siglip(_tiny_siglip, monkeypatch):
    """Every `CropEncoder`, the default model's too, gets a small random model for the hub's."""
    monkeypatch.setattr("mmhoi.perception.encoders.crops.shared_siglip", lambda _: _tiny_siglip)
    return _tiny_siglip


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_interrupts():
    """A shell starts its background jobs with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def on_cpu(monkeypatch):
    """Keeps runners off the GPU, where no two runs agree to the last bit."""
    monkeypatch.setattr("mmengine.device.utils.DEVICE", "cpu")
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
