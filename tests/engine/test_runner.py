"""What the runner makes of a config, a checkpoint and the data."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.runner import Runner

from mmhoi import config_path
from mmhoi.checkpoint.files import read_checkpoint
from mmhoi.datasets.image_folders import ImageFolders
from mmhoi.datasets.scenes import write_scenes
from mmhoi.engine.overrides import resolve_data_overrides
from mmhoi.errors import InputError
from mmhoi.formats import read_annotations, write_annotations
from mmhoi.registry import RUNNERS
from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.hico import hico_vocabulary
from tests.annotation_makers import LEFT, RIGHT, make_truth
from tests.model_makers import (
    ANY_BOX,
    SMALL_THREE_BRANCH,
    save_detector,
    small_run,
    weights_of,
    write_config,
)
from tests.video_makers import serving


def runner_of(config, **options):
    cfg = Config.fromfile(config)
    cfg.merge_from_dict({"work_dir": str(Path(config).parent / "w"), **options})
    return RUNNERS.build(cfg)


def files_of(cfg):
    loaders = (cfg[f"{stage}_dataloader"] for stage in ("train", "val", "test"))
    return [{**loader.dataset, **cfg.data}["ann_file"] for loader in loaders]


def test_the_later_of_data_and_a_datasets_own_setting_wins(tmp_path):
    own = {"test_dataloader": dict(dataset=dict(ann_file="b"))}
    parent = write_config(tmp_path / "parent.py", "frequency.py", data=dict(ann_file="a"))
    (tmp_path / "child.py").write_text(
        f"_base_ = ['parent.py']\ntest_dataloader = {own['test_dataloader']}"
    )
    together = write_config(tmp_path / "one.py", "frequency.py", data=dict(ann_file="a"), **own)

    def settled(path, **options):
        cfg = Config.fromfile(path)
        cfg.merge_from_dict(options)
        return resolve_data_overrides(cfg)

    assert files_of(settled(parent)) == ["a", "a", "a"]
    for cfg in (settled(parent, **own), settled(tmp_path / "child.py"), settled(together)):
        assert files_of(cfg) == ["a", "a", "b"]
    assert files_of(settled(tmp_path / "child.py", data=dict(ann_file="c"))) == ["c", "c", "c"]
    for cfg, files in ((settled(parent), "aaa"), (settled(together), "aab")):
        cfg.dump(tmp_path / "copy.py")  # A run's own copy of its config gives the same run.
        assert files_of(settled(tmp_path / "copy.py")) == list(files)


def test_a_detector_named_beside_a_checkpoint_is_used_or_refused(mmhoi, tmp_path):
    model = dict(detector_checkpoint=str(save_detector(tmp_path / "d.pth")), word_channels=4)
    config = small_run(tmp_path, 4, "custom/vsgat.py", model=dict(model, instances=ANY_BOX))
    mmhoi("train", config, "--work-dir", "w")

    def detector_of(*options):
        mmhoi("test", config, "w/last_checkpoint", "--out", "p.jsonl", *options)
        return json.loads(Path("p.jsonl").read_text().splitlines()[0])["detector"]

    own, named = detector_of(), ("--cfg-options", "model.detector_checkpoint=new.pth")
    test = ("test", config, "w/last_checkpoint")
    assert "new.pth: no such checkpoint" in mmhoi(*test, *named, status=1)
    save_detector("new.pth", seed=1)
    assert detector_of(*named) != own
    resume = ("train", config, "--work-dir", "w", "--resume")
    assert "new.pth is not the detector" in mmhoi(*resume, *named, status=1)
    mmhoi("train", config, "--work-dir", "tuned", *named, "load_from=w/last_checkpoint")
    key = "backbone.conv1.weight"
    assert weights_of("tuned")[f"detector.model.{key}"].equal(
        torch.load("new.pth")["state_dict"][key]
    )

    save_detector(tmp_path / "d.pth", seed=2)
    assert "d.pth is not the detector" in mmhoi(*test, status=1)
    (tmp_path / "d.pth").unlink()
    assert detector_of() == own


def test_trained_images_are_told_by_their_pixels(mmhoi, tmp_path):
    config = small_run(tmp_path, 6, allow_trained_images=False)
    mmhoi("train", config, "--work-dir", "w")
    test = ("test", config, "w/last_checkpoint", "--cfg-options")

    shutil.copytree("scenes", "moved/deeper")
    text = Path("scenes/annotations.json").read_text()
    Path("moved/annotations.json").write_text(text.replace("scene_0", "deeper/scene_0"))
    assert "trained on 6 of these 6" in mmhoi(*test, "data.data_root=moved", status=1)

    write_scenes(Path("more"), 12)
    shutil.copytree("scenes", "new")
    for number in range(1, 7):
        shutil.copy(f"more/scene_{number + 6:06d}.png", f"new/scene_{number:06d}.png")
    assert "predcls/R@1" in mmhoi(*test, "data.data_root=new")


def test_zero_shot_scores_are_refused_for_a_model_that_saw_those_classes(mmhoi, tmp_path):
    truth = make_truth({"a.jpg": [("ride", "horse", LEFT, RIGHT)]})
    write_annotations(truth.in_vocabulary(hico_vocabulary()), tmp_path / "a.json")
    names = hico_vocabulary().combination_names()
    everything = make_truth({f"{n}.jpg": [(*pair, LEFT, RIGHT)] for n, pair in enumerate(names)})
    write_annotations(everything.in_vocabulary(hico_vocabulary()), tmp_path / "all.json")
    config = write_config(
        "c.py",
        "frequency.py",
        data=dict(data_root=".", split=None),
        train_dataloader=dict(dataset=dict(ann_file="all.json")),
        test_dataloader=dict(dataset=dict(ann_file="a.json")),
        test_evaluator=dict(metric="hico", zero_shot="uv"),
    )
    assert "trained on 84 of the 84 classes" in mmhoi("test", config, status=1)
    assert "hico/unseen" in mmhoi(
        "test", config, "--cfg-options", "train_dataloader.dataset.zero_shot=uv"
    )


def test_every_faulty_image_is_listed_before_the_first_step(mmhoi, tmp_path):
    config = small_run(tmp_path)
    Path("scenes/scene_000003.png").write_bytes(b"")
    Path("scenes/scene_000012.png").unlink()
    message = mmhoi("train", config, "--work-dir", "w", status=1)
    assert "2 of 12 pictures" in message and "000003.png" in message and "000012.png" in message
    assert not list(Path("w").glob("*.pth"))


def test_renamed_uploads_are_found_and_copies_stay_in_one_part(tmp_path):
    model = dict(SMALL_THREE_BRANCH, detector_checkpoint=None)
    config = small_run(
        tmp_path,
        20,
        "custom/three_branch.py",
        data=dict(split="random", instances="annotated_pairs"),
        model=model,
    )
    folder = tmp_path / "scenes"
    for number in range(1, 11):
        shutil.copy(folder / f"scene_{number:06d}.png", folder / f"scene_{number + 10:06d}.png")
    (folder / "scene_000001.png").rename(folder / "scene 000001.png")
    runner = runner_of(config)
    for dataset in (runner.train_dataset, runner.val_dataset, runner.test_dataset):
        numbers = {int(name[6:12]) for name in dataset.annotations.file_names}
        assert numbers and numbers == {(number + 9) % 20 + 1 for number in numbers}
        assert not any(image.problem() for image in dataset.image_files())


@pytest.mark.parametrize(
    ("wrap", "length"),
    [
        (lambda a, b: dict(type="RepeatDataset", times=3, dataset=a), 18),
        (lambda a, b: dict(type="ConcatDataset", datasets=[a, b]), 12),
        (lambda a, b: dict(type="ClassBalancedDataset", oversample_thr=0.6, dataset=a), 12),
    ],
    ids=["repeat", "concat", "balanced"],
)
@pytest.mark.usefixtures("on_cpu")  # Only there are two runs equal to the bit.
def test_mmengines_dataset_wrappers_train_and_resume(mmhoi, tmp_path, wrap, length):
    path = small_run(tmp_path)
    whole = read_annotations("scenes/annotations.json")
    for name, images in (("a", range(6)), ("b", range(6, 12))):
        write_annotations(whole.select(images), f"scenes/{name}.json")
    config = json.loads(path.read_text())
    del config["data"]["ann_file"]
    own = [{**config["train_dataloader"]["dataset"], "ann_file": f"{n}.json"} for n in "ab"]
    config["train_dataloader"]["dataset"] = wrap(*own)
    config["val_dataloader"]["dataset"]["ann_file"] = "b.json"
    path.write_text(json.dumps(config))

    assert len(runner_of(path).train_dataloader.dataset) == length
    mmhoi("train", path, "--work-dir", "straight")
    mmhoi("train", path, "--work-dir", "parts", "--cfg-options", "train_cfg.max_iters=2")
    mmhoi("train", path, "--work-dir", "parts", "--resume")
    torch.testing.assert_close(weights_of("parts"), weights_of("straight"), rtol=0, atol=0)
    meta = read_checkpoint("parts/last_checkpoint")["meta"]
    trained = whole if "datasets" in wrap(*own) else whole.select(range(6))
    assert len(meta["split"]["train_images"]) == len(trained)
    assert sum(meta["model"]["vocabulary"]["train_counts"]) == len(trained.verbs)


def test_a_loaders_workers_build_the_batch(tmp_path):
    runner = runner_of(small_run(tmp_path), **{"train_dataloader.num_workers": 1})
    batch = next(iter(runner.train_dataloader))["batch"]
    assert isinstance(batch, HOIBatch) and batch.pairs.is_shared() != batch.pairs.is_pinned()


def test_a_stock_runner_gives_one_line(tmp_path):
    cfg = Config.fromfile(config_path("scenes/baseline.py"))
    cfg.update(work_dir=str(tmp_path), log_level="ERROR")
    with pytest.raises(InputError, match=r"^HOIDetector needs mmhoi's runner.*RUNNERS.build.*$"):
        Runner.from_cfg(cfg)


def test_a_missing_image_is_named_under_its_own_folder(tmp_path):
    names = [f"HICO_{part}2015_0000000{n}.jpg" for part in ("train", "test") for n in (1, 2)]
    folders = [tmp_path / "train2015", tmp_path / "test2015"]
    for folder in folders:
        folder.mkdir()
    (folders[0] / names[3]).touch()  # Where a file lies counts for more than its name.
    paths = ImageFolders(folders, np.array(names), search=True)
    expected = [folders[n] / name for n, name in zip((0, 0, 1, 0), names, strict=True)]
    assert [Path(paths[image]) for image in range(4)] == expected


def test_the_secrets_of_a_checkpoints_url_reach_no_file_and_no_log(mmhoi, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    config = small_run(tmp_path)
    mmhoi("train", config, "--work-dir", "first")
    weights = Path(Path("first/last_checkpoint").read_text()).read_bytes()
    with serving([weights]) as url:
        source = url.replace("//", "//me:hunter2@") + "/a.pth?token=hunter2"
        Path("second.py").write_text(f"_base_ = [{str(config)!r}]\nload_from = {source!r}")
        printed = mmhoi("train", "second.py", "--work-dir", "second")
    assert "Loaded" in printed and "hunter2" not in printed
    files = [path for path in Path("second").rglob("*") if path.is_file()]
    assert not [path for path in files if b"hunter2" in path.read_bytes()]
