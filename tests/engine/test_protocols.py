"""UnRel, V-COCO and the zero-shot protocols, through the shipped configs."""

import json
from pathlib import Path

from scipy.io import savemat

from mmhoi.datasets.hoi_dataset import HOIDataset
from mmhoi.formats import write_annotations
from mmhoi.structures.hico import hico_vocabulary
from tests.annotation_makers import LEFT, RIGHT, make_truth
from tests.formats.test_benchmark_layouts import cell
from tests.model_makers import small_run, write_config


def test_unrel_takes_unknown_objects_and_subjects_that_are_no_people(mmhoi, tmp_path):
    mmhoi("train", small_run(tmp_path), "--work-dir", "w")
    rows = [("person", "kite", "hold"), ("person", "cone", "hold"), ("dog", "kite", "kick")]
    images = []
    for n, (subject, obj, verb) in enumerate([*rows, ("dog", "kite", "above")], 1):
        link = dict(sub=subject, obj=obj, sub_box=[1, 1, 40, 60], obj_box=[30, 20, 70, 50])
        objects = cell(dict(category=subject, box=link["sub_box"]))
        links = cell({**link, "rels": cell(verb)})
        images.append(dict(filename=f"{n}.png", im_id=n, objects=objects, relationships=links))
        Path(f"scenes/scene_{n:06d}.png").rename(f"{n}.png")
    savemat("annotations.mat", {"annotations": cell(*images)})

    small = json.loads(Path("config.json").read_text())["model"]
    data = dict(data_root=".", ann_file="annotations.mat", image_dir="")
    write_config("unrel.py", "unrel.py", model={**small, "_delete_": True}, data=data)
    output = mmhoi(
        "test", "unrel.py", "w/last_checkpoint", "--out", "p.jsonl", "--allow-trained-images"
    )
    assert all(f"\nsplit{n} " in output for n in (1, 2, 3))
    files = ("p.split1.jsonl", "p.split2.jsonl", "p.jsonl")
    assert [len(Path(name).read_text().splitlines()) for name in files] == [1, 2, 3]
    assert '"cone"' in Path("p.jsonl").read_text()


def test_official_vcoco_trains_agent_and_role_scores(mmhoi, tmp_path):
    boxes = [dict(id=n, image_id=7, category_id=n, bbox=[20 * n, 0, 30, 30]) for n in (1, 2)]
    coco = dict(images=[dict(id=7, file_name="7.jpg", width=100, height=90)], annotations=boxes)
    coco["categories"] = [dict(id=1, name="person"), dict(id=2, name="cake")]
    eat = dict(action_name="eat", role_name=["agent", "obj", "instr"], image_id=[7], ann_id=[1])
    Path("coco.json").write_text(json.dumps(coco))
    Path("vcoco.json").write_text(json.dumps([dict(eat, label=[1], role_object_id=[1, 2, 0])]))
    config = write_config(
        "c.py",
        "vcoco/vsgat_r50.py",
        data=dict(
            data_root=".",
            ann_file="vcoco.json",
            coco="coco.json",
            split=None,
            instances="annotated_boxes",
        ),
        model=dict(detector=None, detector_checkpoint=None, word_channels=4, head=dict(channels=8)),
        train_cfg=dict(max_iters=2),
    )
    mmhoi("train", config, "--work-dir", "w")
    output = mmhoi(
        "test", config, "w/best_checkpoint", "--allow-trained-images", "--out", "p.jsonl"
    )
    assert "vcoco/agent: 100.0" in output and "vcoco/role_s1: 100.0" in output
    found = json.loads(Path("p.jsonl").read_text())["interactions"]
    assert {(one["verb"], one["object"]) for one in found} >= {
        ("eat", None),
        ("eat_obj", 1),
        ("eat_instr", None),
    }


def test_a_zero_shot_label_is_neither_trained_nor_counted(tmp_path):
    rows = [("feed", "zebra", LEFT, RIGHT)]
    write_annotations(make_truth({"a.jpg": rows}, hico_vocabulary()), tmp_path / "a.json")
    dataset = HOIDataset(data_root=str(tmp_path), ann_file="a.json", zero_shot="uo")
    assert (dataset[0]["positive"].sum(), dataset[0]["ignored"].sum()) == (0, 1)
    assert len(dataset.vocabulary.combinations) == 600 and not any(dataset.vocabulary.train_counts)
