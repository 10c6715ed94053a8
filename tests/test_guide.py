"""The commands of docs/custom-dataset.md, on generated scenes in which a robot acts."""

import json
import re
import shlex
from pathlib import Path

import numpy as np

from mmhoi.datasets.scenes import SIDE, write_scenes
from mmhoi.formats import read_annotations
from mmhoi.formats.predictions import read_predictions
from mmhoi.structures.boxes import box_iou
from tests.commands import ROOT
from tests.model_makers import write_config

LABELLED, NEW = 500, 60


def label_studio_task(truth, image):
    """Every round object is a gear, and any other a torque wrench."""
    first, last = truth.box_starts[image : image + 2]
    results = []
    for box in range(first, last):
        x, y, right, bottom = truth.boxes[box] * 100 / SIDE
        label = (
            "robot"
            if truth.labels[box] == 0
            else "gear"
            if truth.labels[box] < 5
            else "torque wrench"
        )
        value = dict(x=x, y=y, width=right - x, height=bottom - y, rectanglelabels=[label])
        size = dict(original_width=SIDE, original_height=SIDE)
        results.append(dict(id=f"b{box}", type="rectanglelabels", value=value, **size))
    overhead = truth.vocabulary.verbs[truth.verbs[image]] in ("lift", "stand_under")
    ends = dict(from_id=f"b{first}", to_id=f"b{first + 1}", direction="right")
    results.append(dict(type="relation", labels=["hold" if overhead else "turn"], **ends))
    source = dict(image=f"/data/upload/1/0123abcd-{truth.file_names[image]}")
    return dict(id=image, data=source, annotations=[dict(id=image, result=results)])


def test_the_guide_leads_to_a_model_that_ignores_bystanders(mmhoi, tiny_siglip):
    write_scenes(Path("photos"), LABELLED + NEW)
    truth = read_annotations("photos/annotations.json")
    Path("export.json").write_text(
        json.dumps([label_studio_task(truth, n) for n in range(LABELLED)])
    )
    Path("new_photos").mkdir()
    for name in truth.file_names[LABELLED:]:
        Path("photos", name).rename(Path("new_photos", name))

    # DETR would take hours here, so a small detector inherits from the template instead.
    write_config(
        "small.py",
        "scenes/detector.py",
        data=dict(_delete_=True),
        train_cfg=dict(max_epochs=16, val_interval=16),
    )
    guide = (ROOT / "docs/custom-dataset.md").read_text().replace("\\\n", "")
    commands = re.findall(
        r"^mmhoi (.*)", guide.replace("mmhoi::custom/detector.py", "small.py"), re.MULTILINE
    )
    convert, split, train, test, detect, train_detector, train_with_it = commands
    assert train_with_it.startswith(train)  # COCO has no robots, so the longer way is needed.
    for command in (convert, split, train_detector, train_with_it, test, detect):
        mmhoi(*shlex.split(command))

    found, actors, bystanders = read_predictions("results/predictions.jsonl"), [], []
    for image in range(LABELLED, LABELLED + NEW):
        own, first = found.image(truth.file_names[image]), truth.box_starts[image]
        true = truth.boxes[first : truth.box_starts[image + 1]]
        acts = (box_iou(true, own.boxes[own.subjects]) >= 0.5).any(axis=1)
        detected = (box_iou(true, own.boxes) >= 0.5).any(axis=1)
        actors.append(acts[0])
        bystanders += acts[2:][detected[2:]].tolist()
    assert set(found.object_names) == {"robot", "gear", "torque wrench"}
    assert np.mean(actors) > 0.8
    assert len(bystanders) >= 10 and not any(bystanders)
