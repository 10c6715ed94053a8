"""The parts that docs/extending.md shows, run as they are printed there."""

import json
import re
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

from mmhoi.apis import HOIInferencer
from mmhoi.structures.coco import COCO_OBJECTS
from tests.answers import assert_same_answer, read_lines, scores_by_interaction
from tests.commands import ROOT
from tests.model_makers import ANY_BOX, small_run, weights_of


def test_the_detector_encoder_head_and_hook_of_the_manual_train_and_detect(
    mmhoi, tmp_path, monkeypatch
):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)
    parts = [block for block in blocks if "register_module" in block and "BaseModel" not in block]
    assert len(parts) == 5 and all(part.count("\n") < 100 for part in parts)
    # Other tests register a head and a hook under the manual's names.
    source = re.sub(r"\b(BoxHead|Sparsity)\b", r"Shown\1", "\n".join(parts))
    Path("shown_parts.py").write_text(source)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])

    model = dict(detector=dict(type="TorchvisionDetector"), detector_checkpoint=None)
    model |= dict(encoder=dict(type="CropColours"), instances=ANY_BOX, word_channels=4)
    settings = {"model": model, "custom_imports": dict(imports=["shown_parts"])}
    config = small_run(tmp_path, 2, "custom/vsgat.py", **settings, **{"train_cfg.max_iters": 1})
    truth = json.loads(Path("scenes/annotations.json").read_text())
    truth["categories"] = [dict(id=n, name=name) for n, name in enumerate(COCO_OBJECTS, 1)]
    Path("scenes/annotations.json").write_text(json.dumps(truth))

    assert "Instances: TorchvisionDetector" in mmhoi("train", config, "--work-dir", "w")
    mmhoi("detect", "scenes/scene_000001.png", "--model", "w/last_checkpoint", "--out", "o")
    (line,) = read_lines("o/predictions.jsonl")
    (result,) = HOIInferencer("w/last_checkpoint")("scenes/scene_000001.png")
    assert line["instances"]
    assert_same_answer(line, result.to_dict())

    own = json.loads(config.read_text())
    hooks = [dict(type="ShownSparsity"), dict(type="ObjectAdversary")]
    own["model"] |= dict(head=dict(type="ShownBoxHead"), loss_hooks=hooks)
    config.write_text(json.dumps(own))
    log = mmhoi("train", config, "--work-dir", "head")
    assert "loss_shownsparsity_boxes" in log and "disc_loss_objectadversary_boxes" in log
    assert_scores_of_the_shown_head("head")


def assert_scores_of_the_shown_head(work_dir):
    """Each pair and verb gets the head's formula, worked out here from the saved weights."""
    inferencer = HOIInferencer(f"{work_dir}/last_checkpoint")
    obj_class = inferencer.vocabulary.combination_names()[0][1]
    boxes = [[10, 10, 40, 80], [30, 40, 50, 60], [60, 5, 90, 90]]
    given = [
        dict(label=label, bbox=box)
        for label, box in zip(("person", obj_class, "person"), boxes, strict=True)
    ]
    (result,) = inferencer("scenes/scene_000001.png", boxes=given, threshold=0)
    head = {key.removeprefix("network.head."): w for key, w in weights_of(work_dir).items()}
    found = scores_by_interaction(result.to_dict())
    assert {(subject, obj) for subject, _, obj, _ in found} == {(0, 1), (2, 1)}
    for (subject, verb, obj, _), score in found.items():
        pair = torch.tensor(boxes[subject] + boxes[obj]) / 640
        feature = F.linear(pair, head["layer.weight"], head["layer.bias"]).relu()
        logits = F.linear(feature, head["classifier.weight"], head["classifier.bias"])
        expected = logits[inferencer.vocabulary.verbs.index(verb)].sigmoid()
        assert score == pytest.approx(expected.item(), abs=1e-4)
