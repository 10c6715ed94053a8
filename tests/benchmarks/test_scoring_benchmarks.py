from argparse import Namespace

import pytest

from benchmarks import map as map_benchmark
from benchmarks import scale


@pytest.fixture(autouse=True)
def no_data(tmp_path, monkeypatch):
    monkeypatch.setenv("MMHOI_DATA", str(tmp_path / "data"))


def test_map_runs_on_its_own_case(monkeypatch):
    monkeypatch.setattr(map_benchmark, "_TEST_IMAGES", 50)
    result = map_benchmark.run(Namespace(per_image=6))
    assert (result["case"], result["interactions"]) == ("made-up truth and predictions", 300)
    assert 0 < result["hico/full"] < 100


def test_scale_runs_on_its_own_case():
    result = scale.run(Namespace(images=40))
    assert (result["case"], result["interactions"]) == ("made-up annotations", 132)
    assert {"first_load_growth", "novel_split_growth", "map_growth", "ratio"} <= set(result)
