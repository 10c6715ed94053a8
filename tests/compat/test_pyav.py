import av

from mmhoi.apis import HOIInferencer
from tests.video_makers import picture


def test_a_video_whose_tags_are_not_utf8_is_read(tmp_path):
    path = tmp_path / "a.avi"
    with av.open(str(path), "w") as container:
        container.metadata["title"] = "cafe"
        stream = container.add_stream("mpeg4", 10, width=96, height=64)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(picture(), format="bgr24")))
        container.mux(stream.encode())
    assert path.read_bytes().count(b"cafe") == 1
    path.write_bytes(path.read_bytes().replace(b"cafe", "café".encode("cp1252")))

    assert len(list(HOIInferencer("layout").stream(path, boxes=[[]]))) == 1
