import numpy as np
import pytest

from mmhoi.errors import InputError
from mmhoi.models.word_vectors import load_word_vectors

WORDS = {"Gear": (9, 9), "gear": (1, 2), "hot_dog": (3, 4), "torque": (1, 0), "wrench": (0, 1)}
GLOVE = "".join(f"{word} {x} {y}e0\n" for word, (x, y) in WORDS.items()).encode()
BINARY = [word.encode() + b" " + np.array(v, "<f4").tobytes() for word, v in WORDS.items()]
FILES = {
    "glove": GLOVE,
    "word2vec": b"5 2\n" + GLOVE,
    "windows": b"\xef\xbb\xbf5 2\r\n\r\n" + GLOVE.replace(b"\n", b" \r\n"),
    "carriage returns": b"5 2\r" + GLOVE.replace(b"\n", b"\r"),
    "binary": b"5 2\n" + b"\n".join(BINARY),
    "binary without newlines": b"5 2\n" + b"".join(BINARY),
}


@pytest.mark.parametrize("content", FILES.values(), ids=FILES)
def test_every_format_gives_the_same_vectors(tmp_path, content):
    (tmp_path / "vectors").write_bytes(content)
    vectors = load_word_vectors(str(tmp_path / "vectors"), ["GEAR", "Hot Dog", "torque wrench"])
    assert vectors.tolist() == [[1, 2], [3, 4], [0.5, 0.5]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GLOVE, "no vector for 'gear box'"),
        (b"gear 1 2\nbox 1", "differ in length"),
        (b"gear 1 nan", "not finite"),
        (b"gear one two", "not a row of numbers"),
        (b"", "empty"),
    ],
)
def test_a_wrong_file_is_an_error(tmp_path, content, message):
    (tmp_path / "vectors").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_word_vectors(str(tmp_path / "vectors"), ["gear", "gear box"])


def test_the_hubs_encoder_puts_like_names_together(hub):
    names = ["bicycle", "motorcycle", "dining_table", "chair", "dining table"]
    vectors = load_word_vectors("hf://sentence-transformers/all-MiniLM-L6-v2", names)
    nearest = (vectors[:4] @ vectors[:4].T).fill_diagonal_(0).argmax(dim=1)
    assert nearest.tolist() == [1, 0, 3, 2] and vectors[2].equal(vectors[4])


def test_names_that_the_encoder_cannot_read_are_refused(hub):
    with pytest.raises(InputError, match=r"cannot tell '齿轮' from '扳钳'.*multilingual"):
        load_word_vectors("hf://sentence-transformers/all-MiniLM-L6-v2", ["人", "齿轮", "扳钳"])


def test_real_files(real_data):
    for name, width in (("word2vec_objects.txt", 300), ("glove50_objects_verbs.txt", 50)):
        path = str(real_data / "word-vectors" / name)
        assert load_word_vectors(path, ["stop sign", "toothbrush"]).shape == (2, width)
