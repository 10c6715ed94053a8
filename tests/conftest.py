import os
from pathlib import Path

import pytest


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
