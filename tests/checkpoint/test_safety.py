from pathlib import Path

import pytest
import torch
from mmengine.config import Config
from PIL import Image
from torch import nn

from mmhoi import registry
from mmhoi.checkpoint.files import read_checkpoint
from mmhoi.checkpoint.inert_types import INERT_TYPES
from mmhoi.checkpoint.safety import _registries, check_embedded, without_training_keys
from mmhoi.checkpoint.weights import building, load_weights
from mmhoi.config_files import resolve_config
from mmhoi.errors import InputError
from mmhoi.files import PathLike

STOCK = """
    atss/atss_r50_fpn_1x_coco cascade_rcnn/cascade-mask-rcnn_r50_fpn_1x_coco
    centernet/centernet_r18_8xb16-crop512-140e_coco detr/detr_r50_8xb2-150e_coco
    deformable_detr/deformable-detr_r50_16xb2-50e_coco dino/dino-5scale_swin-l_8xb2-12e_coco
    faster_rcnn/faster-rcnn_r50_fpn_soft-nms_1x_coco fcos/fcos_r50-caffe_fpn_gn-head_1x_coco
    retinanet/retinanet_r50_fpn_1x_coco rtmdet/rtmdet_tiny_8xb32-300e_coco ssd/ssd300_coco
    yolox/yolox_tiny_8xb8-300e_coco"""


@pytest.mark.parametrize("name", STOCK.split())
def test_stock_detectors_and_their_test_pipelines_can_be_stored(name):
    config = Config.fromfile(resolve_config(f"mmdet::{name}.py", "")[0])
    pipeline = config.test_dataloader.dataset.pipeline
    check_embedded([without_training_keys(config.model), pipeline], name)


def circle():
    items = []
    items.append(items)
    return items


def doubling(levels):
    return [] if not levels else [doubling(levels - 1)] * 2


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (dict(type="CameraMotionCompensation", warp_mode=b"1"), "not among the types"),
        (dict(type="mmdet.LAD", teacher_ckpt="teacher"), "not among the types"),
        (dict(type="RandomResize", resize_type="this"), "not among the types"),
        (dict(type="os.mkdir"), "not registered"),
        (dict(type="this.ResNet"), "not registered"),
        (dict(type=b"nms"), "no name"),
        (dict(type=nn.ReLU), "no name"),
        (dict(type="ResNet", _scope_="this"), "scope 'this'"),
        (dict(type="ResNet", style=b"pytorch"), "style is of the type bytes"),
        (dict(type="ResNet", depth=torch.ones(1)), "type Tensor"),
        (dict(type="ResNet", out_indices={1}), "type set"),
        (dict(type="ResNet", pretrained="weights"), "pretrained is set"),
        (dict(type="SmallBackbone", init_cfg=dict(checkpoint="a")), "init_cfg is set"),
        (dict(type="ConvModule", padding_mode="this"), "padding_mode is the text 'this'"),
        (dict(type="PyramidVisionTransformer", a=dict(conv_type="this")), "a.conv_type is the"),
        (dict(type="ResNet", style="../a"), "style is the text"),
        (dict(detector="config.py"), "names a config file"),
        (dict(detector_checkpoint="https://example.org/a.pth"), "only hf://"),
        (dict(detector=[["type", "os.mkdir"], ["path", "a"]]), "outside a dict"),
        ([{"type": "SmallBackbone", "os.mkdir": 0}], "names no setting"),
        (dict(head=dict(type="VSGATHead", channels=10**6)), "head.channels is too large"),
        (dict(detector_scale=(10**6, 10**6)), "limit is 8,192"),
        ([dict(type="ResizeLongSide", size=1e6)], "limit is 8,192"),
        (dict(type="ThreeBranchHead", roi_size=5000), "limit is 1,024"),
        (dict(threshold=float("nan")), "is NaN"),
        (circle(), "100 levels"),
    ],
)
def test_what_is_not_known_to_be_inert_is_refused(config, message):
    with pytest.raises(InputError, match=rf"^a\.pth: refused.*{message}"):
        check_embedded(config, "a.pth")


def test_a_small_file_cannot_unfold_without_end(monkeypatch):
    monkeypatch.setattr("mmhoi.checkpoint.safety.MAX_VALUES", 1000)
    with pytest.raises(InputError, match="over 1,000 values"):
        check_embedded(doubling(60), "a.pth")


@pytest.fixture
def reader(monkeypatch):
    def reader(weights: PathLike | None = None, prompt: str = ""): ...

    monkeypatch.setitem(registry.MODELS.module_dict, "Reader", reader)
    return reader


def test_our_own_parts_take_any_text_but_no_path(reader):
    reader.__module__ = "mmhoi.models"
    check_embedded(dict(type="Reader", weights="hf://a/b-1.5@0c1d", prompt="a photo of {}"), "a")
    for path in ("vectors.txt", "hf://../../a", "https://example.org/a", Path("a"), ["a"]):
        with pytest.raises(InputError, match="only hf://owner/model"):
            check_embedded(dict(type="mmhoi.Reader", weights=path), "a.pth")


def test_a_path_is_known_through_a_subclass_that_hands_it_on(monkeypatch):
    class Base:
        def __init__(self, vectors: PathLike): ...

    class Child(Base):
        def __init__(self, **settings): ...

    Base.__module__ = Child.__module__ = "mmhoi.models"
    monkeypatch.setitem(registry.MODELS.module_dict, "Child", Child)
    with pytest.raises(InputError, match="only hf://owner/model"):
        check_embedded(dict(type="Child", vectors="a.txt"), "a.pth")


def test_a_part_that_the_user_imported_takes_any_json_but_shelters_no_other_part(reader):
    check_embedded(dict(type="Reader", weights="a/b.txt", seed=10**9, names={"a b": 1}), "a.pth")
    with pytest.raises(InputError, match="not among the types"):
        check_embedded(dict(type="Reader", part=dict(type="GLIP")), "a.pth")


def test_a_users_name_does_not_vouch_for_mmdetections_of_the_same_name(reader, monkeypatch):
    monkeypatch.setitem(registry.MODELS.module_dict, "LAD", reader)
    check_embedded(dict(type="mmhoi.LAD"), "a.pth")
    with pytest.raises(InputError, match="not among the types"):
        check_embedded(dict(type="LAD", _scope_="mmdet"), "a.pth")


def test_the_list_holds_real_names_and_none_of_ours_is_also_upstreams():
    own, others = set(), {"conv", "dilation", "interpolation_conv", "last_conv", "offset"}
    for one in _registries():
        one.import_from_location()
    for one in _registries():
        for name, kind in one.module_dict.items():
            (own if kind.__module__.startswith("mmhoi.") else others).add(name)
    from mmcv import ops

    assert own and not own & others
    assert not INERT_TYPES - others - set(vars(ops))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nn.Linear(20_000, 20_000), "far larger model"),
        (lambda: [nn.Identity(nn.PReLU()) for _ in range(400_000)], "far larger model"),
        (lambda: {}["pipeline"], r"cannot be built \(KeyError: 'pipeline'\)"),
    ],
)
def test_a_config_that_outgrows_its_weights_or_fails_is_one_message(build, message):
    weights = {"expanded": torch.zeros(1).expand(10**6, 10**6)}
    with pytest.raises(InputError, match=rf"^a\.pth: .*{message}"), building("a.pth", weights):
        build()
    assert [nn.PReLU() for _ in range(6000)]


@pytest.mark.parametrize(
    ("key", "value"), [("weight", torch.nan), ("bias", -torch.inf), ("running_var", torch.inf)]
)
def test_weights_that_are_not_finite_are_refused(key, value):
    weights = nn.BatchNorm1d(3).state_dict()
    weights[key][1] = value
    with pytest.raises(InputError, match=rf"a\.pth: .* NaN or infinite \(such as {key}\)"):
        load_weights(nn.BatchNorm1d(3), weights, "a.pth")


EVALUATED = dict(type="CameraMotionCompensation", warp_mode=b"open('ran', 'w')")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda c: c["meta"]["model"]["detector"]["rpn_head"].update(bbox_coder=EVALUATED),
            "inert",
        ),
        (lambda c: c["meta"]["model"]["head"].update(channels=10**6), "too large"),
        (lambda c: c["meta"]["model"]["head"].update(channels=30_000), "far larger model"),
        (lambda c: c["meta"]["model"].update(detector_scale=10**6), "too large"),
        (lambda c: c["meta"]["model"].update(word_channels=10**9), "too large"),
        (lambda c: c["meta"]["model"]["head"].update(channels="many"), "cannot be built"),
        (lambda c: c["meta"].pop("pipeline"), "no pipeline"),
        (lambda c: c.update(meta=[]), "meta is no dict"),
        (lambda c: c["state_dict"]["detector.model.backbone.conv1.weight"].div_(0), "infinite"),
    ],
)
def test_detect_refuses_a_spoiled_checkpoint_in_one_line(mmhoi, spoil, message):
    checkpoint = read_checkpoint(Path(__file__).parents[1] / "data/format1/faster_rcnn_vsgat.pth")
    spoil(checkpoint)
    torch.save(checkpoint, "bad.pth")
    Image.new("RGB", (32, 32)).save("a.png")
    (line,) = mmhoi("detect", "a.png", "--out", "o", "--model", "bad.pth", status=1).splitlines()
    assert "bad.pth: " in line and message in line and not Path("ran").exists()
