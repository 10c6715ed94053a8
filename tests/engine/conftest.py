import pytest

from tests.model_makers import small_run


@pytest.fixture
def box_run(tmp_path):
    """Writes the config of the quickest run: a tiny head on boxes alone, and one adversary."""

    def write(**settings):
        steps = [dict(type="PackHOIInputs")]
        quick = {f"{s}_dataloader.dataset.pipeline": steps for s in ("train", "val", "test")}
        quick["custom_imports"] = dict(imports=["tests.plugin"])
        quick["model"] = dict(
            backbone=None,
            head=dict(_delete_=True, type="BoxHead"),
            loss_hooks=[dict(type="CADGKLD")],
        )
        return small_run(tmp_path, **quick | settings)

    return write
