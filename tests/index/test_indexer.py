import json
import os
import shutil
from pathlib import Path

import pytest

from mmhoi import apis
from mmhoi.errors import InputError
from mmhoi.index.store import Store
from mmhoi.io.outputs import holding
from tests.commands import run_ranks
from tests.index_makers import (
    BLUE,
    RED,
    RectangleDetector,
    save,
    save_colour_model,
    scene,
    write_archive,
)
from tests.video_makers import write_video

MODEL = ("--model", "model.pth")


def index(inputs="photos", out="index", **options):
    return apis.index(inputs, out, **{"model": "model.pth", **options})


def found(folder="index", **options):
    return apis.Archive(folder, "model.pth").search("waving", threshold=0, **options)


def names(folder="index"):
    return sorted(hit.prediction.file_name for hit in found(folder))


def test_a_second_run_does_only_what_is_new_or_changed_and_drops_what_is_gone():
    write_archive("photos", 5)
    assert index() == (5, 0, 0, 0, 0, 5)
    assert index() == (0, 0, 0, 5, 0, 5) and RectangleDetector.images == 5
    save(scene(RED), "photos/0.png")
    save(scene(BLUE), "photos/new/a.png")
    Path("photos/1.png").unlink()
    os.utime("photos/2.png", (1, 1))
    assert index() == (2, 0, 1, 2, 1, 5) and RectangleDetector.images == 7
    index(out="fresh")
    assert [hit.line() for hit in found()] == [hit.line() for hit in found("fresh")]
    assert Store(Path("index")).count("pairs_0") == Store(Path("fresh")).count("pairs_0")


def test_other_inputs_are_added_under_names_of_their_own():
    write_archive("monday", 2)
    save(scene(RED), "tuesday/0.png")
    index("monday")
    index("tuesday")
    assert names() == ["0.png", "1.png", "tuesday/0.png"]
    shutil.rmtree("tuesday")  # As if it were not mounted.
    assert index("monday").total == 3


def test_copies_are_embedded_once_and_each_is_a_hit():
    write_archive("photos", 1)
    shutil.copy("photos/0.png", "photos/copy.png")
    assert index()[:3] == (1, 0, 1)
    assert names() == ["0.png", "copy.png"]


def test_a_moved_archive_is_named_and_is_not_embedded_again(capsys):
    write_archive("photos", 3)
    index()
    Path("photos").rename("moved")
    assert not any(hit.is_in_place for hit in found())
    assert "3 hits have moved or changed" in capsys.readouterr().err
    Path("moved/0.png").unlink()
    assert index("moved") == (0, 0, 2, 0, 1, 2) and RectangleDetector.images == 3
    assert names() == ["1.png", "2.png"] and all(hit.is_in_place for hit in found())


def test_an_index_may_move_with_its_archive_or_alone():
    write_archive("disk/photos", 1)
    index("disk/photos", "disk/index")
    shutil.copytree("disk/index", "alone")
    assert found("alone")[0].is_in_place
    Path("disk").rename("other")
    assert found("other/index")[0].path == Path("other/photos/0.png").absolute()


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_the_files_of_a_disk_that_is_not_mounted_are_kept(capsys, leaves_mount_point):
    write_archive("disk", 2)
    write_archive("photos", 1, first=2)
    index("disk")
    shutil.rmtree("disk")
    if leaves_mount_point:
        Path("disk").mkdir()
    assert index().total == 3 and "Kept 2 files" in capsys.readouterr().err


@pytest.mark.parametrize("table", ["pairs_0", "frames", "files"])
def test_a_run_that_dies_before_any_write_is_finished_by_the_next(monkeypatch, table):
    write_archive("photos", 4)
    add = Store.add

    def add_until_killed(store, name, rows):
        if name == table and store.count("files") == 2:
            raise SystemExit
        add(store, name, rows)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("mmhoi.index.indexer.MAX_SAVE_SECONDS", 0)
        patch.setattr(Store, "add", add_until_killed)
        index()
    assert names() == ["0.png", "1.png"]
    assert index().unchanged == 2
    index(out="whole")
    assert [hit.line() for hit in found()] == [hit.line() for hit in found("whole")]
    assert Store(Path("index")).count("pairs_0") == Store(Path("whole")).count("pairs_0")


def test_ctrl_c_keeps_what_was_done():
    write_archive("photos", 2)
    Path("photos/2.png").write_text("no image")

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        index(on_error=interrupt)
    assert names() == ["0.png", "1.png"]


def test_ranks_share_the_work(tmp_path):
    write_archive("photos", 12)
    command = ("index", "photos", *MODEL, "--imports", "tests.index_makers", "--out", "shared")
    run_ranks(2, *command, log=tmp_path / "log")
    assert (tmp_path / "log").read_text().count("holds 12 files: 12 embedded") == 1
    index()
    assert [hit.line() for hit in found("shared")] == [hit.line() for hit in found()]


def test_a_video_is_indexed_where_a_track_is_new_or_looks_different():
    Path("photos").mkdir()
    frames = [scene(RED)] * 30 + [scene(RED, RED)] * 30 + [scene(RED, BLUE)] * 30
    write_video("photos/clip.mp4", frames)
    index()
    assert sorted(Store(Path("index")).column("frames", "time")) == [0, 3, 6]
    assert RectangleDetector.images == 18
    first, second = sorted(found(), key=lambda hit: hit.time)  # Each track's best moment.
    assert first.time == 0 and second.time in (3, 6) and second.frame == 10 * second.time
    assert second.pixels().shape == frames[0].shape
    # The first person was not looked at again, and so has no answer there, even to a negation.
    denials = apis.Archive("index", "model.pth").search("not waving", threshold=0)
    assert [len(hit.interactions) for hit in denials] == [1, 1]


def test_an_unreadable_file_and_an_empty_scene_are_named_and_the_rest_is_done(mmhoi, capsys):
    write_archive("photos", 1)
    save(scene(), "photos/empty.png")
    assert "No person was found in 1" in mmhoi("index", "photos", "--out", "index", *MODEL)
    Path("photos/a.png").write_text("no image")
    Path("photos/a.mp4").write_text("no video")
    write_archive("photos", 1, first=1)
    errors = mmhoi("index", "photos", "--out", "index", *MODEL, status=1)
    assert "a.png" in errors and "a.mp4" in errors
    assert names() == ["0.png", "1.png"]


@pytest.mark.parametrize("name", [os.fsdecode(b"caf\xe9.png"), 'it\'s "a" <b> OR 1=1.png'])
def test_any_file_name_is_kept(mmhoi, name):
    save(scene(RED), Path("photos", name))
    index()
    mmhoi("search", "index", "waving", "--threshold", 0, "--out", "out", *MODEL)
    assert json.loads(Path("out/predictions.jsonl").read_text())["file_name"] == name
    Path("photos", name).rename("photos/plain.png")
    assert index().total == 1


@pytest.mark.parametrize(
    ("inputs", "out", "model", "cause"),
    [
        ("empty", "index", "model.pth", "holds no pictures or videos"),
        ("absent", "index", "model.pth", "absent: no such file"),
        (0, "index", "model.pth", "only files can be indexed"),
        ("photos/0.png", "photos", "model.pth", "is no index, and holds 0.png"),
        ("photos", "index", "layout", "needs a model that reads crops"),
    ],
)
def test_what_cannot_be_indexed_is_refused(inputs, out, model, cause):
    write_archive("photos", 1)
    Path("empty").mkdir()
    with pytest.raises(InputError, match=cause):
        index(inputs, out, model=model)


def test_another_encoder_is_refused():
    write_archive("photos", 1)
    index()
    save_colour_model("model.pth", seed=1)
    for use in (index, found):
        with pytest.raises(InputError, match=r"encoder colours 0 .* this model has colours 1"):
            use()


def test_a_second_run_at_the_same_time_is_refused():
    write_archive("photos", 1)
    with holding("index"), pytest.raises(InputError, match="another run"):
        index()


@pytest.mark.parametrize(
    "pattern", ["index.json", "*/data/*", "*/_versions/*", "pairs_0.lance/**/*"]
)
@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: b"\1" * len(data)]
)
def test_a_damaged_index_is_named(pattern, damage):
    write_archive("photos", 2)
    index()
    for path in filter(Path.is_file, Path("index").glob(pattern)):
        path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="index: the index is damaged"):
        found()


def test_a_newer_format_is_refused():
    Path("index").mkdir()
    Path("index/index.json").write_text('{"mmhoi_index": 2}')
    with pytest.raises(InputError, match=r"has format 2.*upgrade"):
        found()


@pytest.mark.parametrize("name", ["my index #1?", "100% s3:", "índice 索引", "a%20b", "x.lance"])
def test_an_index_may_have_any_name(name):
    write_archive("photos", 1)
    index(out=name)
    assert {path.name for path in Path().iterdir()} == {"model.pth", "photos", name}
    assert names(Path(name).rename("moved")) == ["0.png"]
