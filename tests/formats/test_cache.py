from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from mmhoi.errors import InputError
from mmhoi.formats import cache, cached_annotations, read_annotations
from tests.annotation_makers import TRUTH_FILE, assert_same


@pytest.fixture
def reader(tmp_path, monkeypatch):
    monkeypatch.setenv("MMHOI_CACHE", str(tmp_path / "cache"))
    with mock.patch.object(cache, "read_with_notes", wraps=cache.read_with_notes) as spy:
        yield spy


def test_readers_that_start_together_parse_once(reader):
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(cached_annotations, [TRUTH_FILE] * 4):
            assert_same(result, read_annotations(TRUTH_FILE))
    assert reader.call_count == 1


def test_a_changed_file_or_folder_is_noticed(reader, tmp_path):
    path = tmp_path / "truth.json"
    for name in ("a.jpg", "renamed.jpg"):
        path.write_text(TRUTH_FILE.read_text().replace("a.jpg", name))
        assert len(cached_annotations(path, only_images_in=tmp_path)) == 0
        (tmp_path / name).touch()
        assert cached_annotations(path, only_images_in=tmp_path).file_names.tolist() == [name]


def test_a_damaged_entry_is_made_again(reader, tmp_path):
    expected = cached_annotations(TRUTH_FILE)
    (entry,) = tmp_path.rglob("*.npz")
    entry.write_bytes(entry.read_bytes()[:500])
    assert_same(cached_annotations(TRUTH_FILE), expected)
    assert reader.call_count == 2


def test_a_missing_file_is_named(reader, tmp_path):
    with pytest.raises(InputError, match=r"absent\.mat: no such file"):
        cached_annotations(tmp_path / "absent.mat")


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MMHOI_CACHE", str(tmp_path / "file" / "cache"))
    assert len(cached_annotations(TRUTH_FILE))
