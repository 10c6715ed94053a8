import pytest

from mmhoi.inference.loading import load_predictor
from tests.export_makers import everyone_model, save_model
from tests.servers import serving


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory, _tiny_siglip):
    folder = tmp_path_factory.mktemp("served")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mmhoi.perception.encoders.crops.shared_siglip", lambda _: _tiny_siglip)
        yield save_model(everyone_model(folder), folder / "model.pth")


@pytest.fixture(scope="module")
def predictor(checkpoint):
    return load_predictor(checkpoint, "cpu")


@pytest.fixture(scope="module")
def client(predictor):
    with serving(predictor) as client:
        yield client
