import numpy as np
import pytest
import torch
import transformers
from mmengine import Config
from PIL import Image

from mmhoi import config_path
from mmhoi.errors import InputError
from mmhoi.perception import Perception
from mmhoi.perception.crops import CropLimits, CropSelection, choose_regions, crop_pixels
from mmhoi.perception.encoders import CropEncoder
from mmhoi.perception.encoders.siglip import Siglip
from mmhoi.perception.selection import InstanceSelection
from mmhoi.structures.instances import Instances
from tests.model_makers import VOCABULARY

PICTURE = np.random.default_rng(0).integers(0, 256, (100, 300, 3), np.uint8)
# Two people far apart; the first has two things at hand, and the second one.
BOXES = np.array([[10, 10, 50, 90], [240, 10, 280, 90], [30, 40, 45, 55], [20, 50, 40, 60]])
BOXES = np.vstack([BOXES, [250, 40, 262, 52]]).astype(np.float32)
FOUND = Instances.from_boxes(BOXES, np.array([0, 0, 1, 2, 1]))
PAIRS = np.array([[0, 2], [0, 3], [1, 4], [0, 4]])


def features_of(encoder, instances):
    crops = CropSelection(VOCABULARY, encoder.crop_limits)
    perception = Perception(VOCABULARY, None, InstanceSelection(), encoder, crops)
    return perception([PICTURE], [instances])[0].features


def test_like_regions_are_shared_and_the_budget_goes_to_the_worthiest():
    needs_region = np.array([True, False, True, True])
    regions = choose_regions(BOXES, PAIRS, needs_region, (300, 100), max_regions=2)
    assert regions.pairs.tolist() == [[0, 2], [1, 4]]
    assert regions.of_pair[tuple(PAIRS.T)].tolist() == [0, 0, 1, -1]
    assert (regions.boxes >= 0).all() and (regions.boxes[:, 2:] <= (300, 100)).all()
    assert not len(choose_regions(BOXES, PAIRS, ~np.ones(4, bool), (300, 100), 2).boxes)


def test_a_box_smaller_than_a_pixel_has_a_region():
    speck = np.array([[299.7, 99.8, 300, 100]], np.float32)
    regions = choose_regions(speck, np.array([[0, 0]]), np.array([True]), (300, 100), 1)
    assert regions.boxes.tolist() == [[299, 99, 300, 100]]


def test_a_crop_is_embedded_as_the_library_would(tiny_siglip):
    encoder = CropEncoder("hf://any/model")
    features = features_of(encoder, FOUND)
    row = features["crop_of_pair"].reshape(5, 5)[1, 4]
    crop = Image.fromarray(PICTURE[:, :, ::-1]).crop(features["region"][row].tolist())
    processor = transformers.SiglipImageProcessor(size=dict(height=16, width=16), resample=2)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_siglip.folder)
    tokens = tokenizer(["a cup"], padding="max_length", max_length=48, return_tensors="pt")
    model = transformers.SiglipModel.from_pretrained(tiny_siglip.folder)
    output = model(tokens["input_ids"], processor(crop, return_tensors="pt")["pixel_values"])
    match = encoder.embed_captions(["a cup"]) @ torch.from_numpy(features["crop"][row]).float()
    assert match.item() == pytest.approx(
        (output.logits_per_image - model.logit_bias).item(), abs=0.05
    )


def test_a_picture_without_pairs_has_the_same_features(tiny_siglip):
    encoder = CropEncoder("hf://any/model")
    features = features_of(encoder, FOUND.take(np.array([2])))
    shapes = {name: array.shape for name, array in features.items()}
    assert shapes == {"crop": (0, 768), "region": (0, 4), "crop_of_pair": (1,), "unjudged": (1,)}


def test_without_the_hub_the_error_names_the_layout_model(monkeypatch):
    def offline(*_, **__):
        raise OSError

    monkeypatch.setattr("mmhoi.checkpoint.hub.hf_hub_download", offline)
    with pytest.raises(InputError, match=r"huggingface\.co/a/b.*--model layout"):
        _ = Siglip("hf://a/b").folder


def row_of_people(count):
    """Each holds a gear."""
    x = np.arange(count)[:, None] * 100 * np.array([1, 0, 1, 0])
    boxes = np.vstack([np.add(x, [0, 0, 20, 60]), np.add(x, [12, 25, 22, 35])])
    return Instances.from_boxes(boxes, np.repeat([0, 1], count), np.linspace(1, 0.9, 2 * count))


def test_without_a_limit_the_regions_grow_in_step_with_the_people():
    for count in (3, 40):
        regions, unjudged = CropSelection(VOCABULARY, CropLimits(None, 0.5))(
            row_of_people(count), (60, 100 * count)
        )
        assert (regions.of_pair.diagonal(count) >= 0).all() and not unjudged.any()
        assert len(regions.boxes) == count


@pytest.mark.parametrize("max_crops", [None, 4])
def test_subjects_past_a_limit_are_marked(monkeypatch, max_crops):
    monkeypatch.setattr("mmhoi.perception.crops.MAX_JUDGED", 4)
    crops = CropSelection(VOCABULARY, CropLimits(max_crops, 0.5))
    _, unjudged = crops(row_of_people(6), (60, 600))
    assert np.flatnonzero(unjudged).tolist() == [4, 5]


def test_the_hubs_siglip_gives_the_vectors_of_transformers(hub):
    siglip = Siglip(Config.fromfile(config_path("_base_/models/language.py")).model.encoder.model)
    sentences = ["a photo of a person waving.", "Ein Kind,  das 自転車 fährt <eos>", "very " * 80]
    tokenizer = transformers.AutoTokenizer.from_pretrained(siglip.folder)
    tokens = tokenizer(sentences, padding="max_length", max_length=64, truncation=True)
    crop = torch.from_numpy(crop_pixels(PICTURE, np.array([[0, 0, 90, 90]]), 224))
    model = transformers.SiglipModel.from_pretrained(siglip.folder).requires_grad_(False)
    output = model(torch.tensor(tokens["input_ids"]), crop.permute(0, 3, 1, 2) / 127.5 - 1)
    embedding = siglip.image_tower(torch.device("cpu")).embed_images(crop)
    matches = embedding @ siglip.embed_sentences(sentences).T
    torch.testing.assert_close(
        matches, output.logits_per_image - model.logit_bias, atol=2e-3, rtol=0
    )
