import numpy as np
import pytest

from mmhoi.perception.encoders import sentences
from mmhoi.perception.encoders.sentences import SentenceCache


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MMHOI_CACHE", str(tmp_path))
    return tmp_path / "sentences.db"


def embedded_by(model_id, texts):
    """Return those of the texts that a new process would run its tower on."""
    read = []

    def embed(new):
        read.extend(new)
        return np.array([[len(text), 0.1] for text in new], np.float32)

    vectors = SentenceCache(embed, model_id)(texts)
    assert vectors[:, 0].tolist() == [len(text) for text in texts]
    return read


def test_a_later_process_embeds_only_what_is_new_to_its_model(cache):
    assert embedded_by("a", ["a secret", "cup", "cup"]) == ["a secret", "cup"]
    assert embedded_by("a", ["bowl", "cup"]) == ["bowl"]
    assert embedded_by("b", ["cup"]) == ["cup"]
    assert b"secret" not in cache.read_bytes()


def test_a_model_that_may_change_stores_nothing(cache):
    assert embedded_by(None, ["cup"]) == ["cup"] and not cache.exists()


def test_the_oldest_vectors_make_room(monkeypatch):
    monkeypatch.setattr(sentences, "MAX_ON_DISK", 2)
    embedded_by("a", ["one", "two", "three"])
    assert embedded_by("a", ["one", "two", "three"]) == ["one"]


def test_a_damaged_cache_is_done_without(cache):
    cache.write_bytes(b"no database" * 99)
    assert embedded_by("a", ["cup"]) == ["cup"]
