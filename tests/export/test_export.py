import numpy as np
import pytest
import torch
from torch import nn

from mmhoi.errors import InputError
from mmhoi.export import export_model
from mmhoi.export.check import example_image, example_instances
from mmhoi.inference.loading import load_checkpoint, load_predictor
from mmhoi.models.heads import GeometryHead, HeadOutput, HOIHead
from tests.commands import ROOT
from tests.export_makers import (
    assert_same,
    everyone_model,
    language_model,
    layout_model,
    model_with,
    two_level_faster_rcnn,
)
from tests.model_makers import SMALL_THREE_BRANCH, predictor_of, small_detector

VSGAT = dict(type="VSGATHead", channels=16)
EVERY_GRAPH = dict(graphs=["visual", "semantic", "unified", "combined"], attention=False)
RESIZED = [dict(type="LoadImage"), dict(type="ResizeLongSide", size=64), dict(type="HideObjects")]
FORMAT_1_THREE_BRANCH = ROOT / "tests/data/format1/faster_rcnn_three_branch.pth"


class TransformerHead(HOIHead):
    """A user's head, of PyTorch's own layers: the pairs attend to each other and to the map."""

    def __init__(self, vocabulary, map_channels):
        super().__init__()
        self.embed_pair = nn.Linear(8, 16)
        self.embed_cell = nn.Linear(map_channels, 16)
        self.transformer = nn.Transformer(16, 4, 1, 2, 32, batch_first=True)
        self.classifier = nn.Linear(16, len(vocabulary.verbs))

    def forward(self, maps, batch):
        pairs = self.embed_pair(batch.boxes[batch.pairs].flatten(1) / 50)
        cells = self.embed_cell(maps.features.flatten(2).transpose(1, 2))
        hidden = torch.arange(cells.shape[1])[None] % 3 == 1
        decoded = [
            self.transformer(
                own[None], pairs[batch.pair_images == n][None], memory_key_padding_mask=hidden
            )
            for n, own in enumerate(cells)
        ]
        return HeadOutput({"verb": self.classifier(torch.cat(decoded, dim=1)[0])}, {})


MODELS = {
    "a user's transformer": lambda folder: model_with(
        folder, head=dict(type=TransformerHead), backbone=dict(stride=8)
    ),
    "vsgat on detr": lambda folder: model_with(
        folder, small_detector("detr"), head=VSGAT, word_channels=6, unseen_bias=1.5
    ),
    "every graph on faster r-cnn": lambda folder: model_with(
        folder, two_level_faster_rcnn(), head=VSGAT | EVERY_GRAPH, word_channels=6
    ),
    "three branches": lambda folder: model_with(
        folder,
        head=SMALL_THREE_BRANCH["head"]
        | dict(layout=True, softmax_attention=True, pretrained_blocks=True),
        backbone=dict(stride=8),
        pipeline=[*RESIZED, dict(type="PackHOIInputs")],
    ),
    "table 10, of format 1": lambda _: load_checkpoint(FORMAT_1_THREE_BRANCH, "cpu"),
    "upt on the original detr": lambda folder: model_with(
        folder,
        small_detector("detr"),
        detector=dict(type="OriginalDETR", model=small_detector("detr")),
        head=dict(type="UPTHead", channels=16),
        encoder=dict(type="GridFeatures", mean_only=True),
    ),
    "pvic on faster r-cnn": lambda folder: model_with(
        folder,
        head=dict(type="PViCHead", channels=16, context_channels=16),
        encoder=dict(type="GridFeatures"),
    ),
    "layout": layout_model,
    "geometry": lambda folder: model_with(folder, head=dict(type="GeometryHead", channels=8)),
    "frequency": lambda folder: model_with(folder, head=dict(type="FrequencyHead")),
    "language": language_model,
    "everyone": everyone_model,
}


@pytest.mark.parametrize("name", MODELS)
def test_an_export_gives_the_interactions_of_pytorch(name, tmp_path, tiny_siglip):
    model = MODELS[name](tmp_path)
    export_model(model, tmp_path / "out")
    exported = load_predictor(tmp_path / "out", "cpu")
    model = predictor_of(model)
    for size in ((90, 140), (150, 70)):
        picture = example_image(*size)[::-1].copy()
        assert_same(exported([picture])[0], model([picture])[0])
        for count in (0, 1, 2, 100):
            given = [example_instances(count, picture, model.vocabulary)]
            (expected,) = model([picture], given=given)
            assert_same(exported([picture], given=given)[0], expected)
    assert np.ptp(expected.scores) > 0.01


class CountingHead(GeometryHead):
    """A trace keeps the number that `int` takes out of a tensor."""

    def scores(self, output):
        return super().scores(output) / int(len(output.logits["verb"]) + 0.0)


def test_an_export_that_differs_is_not_kept(tmp_path):
    model = model_with(tmp_path, head=dict(type=CountingHead))
    with pytest.raises(InputError, match=r"differs from PyTorch.*scores for 1 boxes"):
        export_model(model, tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["detector.pth"]


def test_other_parts_are_refused_by_name(tmp_path):
    head, flipped = (
        dict(type="FrequencyHead"),
        [dict(type="RandomMirror"), dict(type="PackHOIInputs")],
    )
    with pytest.raises(InputError, match="cannot export the detector RetinaNet"):
        export_model(model_with(tmp_path, small_detector("retinanet"), head=head), tmp_path / "a")
    with pytest.raises(InputError, match="step RandomMirror"):
        export_model(model_with(tmp_path, head=head, pipeline=flipped), tmp_path / "a")
