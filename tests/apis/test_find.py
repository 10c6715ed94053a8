"""Typed phrases and the encoder's memory, from the command to the files."""

import csv
import json
from pathlib import Path

import pytest
from PIL import Image

from mmhoi.apis import HOIInferencer, Video, VideoSettings
from mmhoi.errors import InputError
from mmhoi.perception.encoders.crops import CropEncoder
from tests.video_makers import picture

BOXES = [
    dict(label="person", bbox=[30, 4, 50, 44]),
    dict(label="bicycle", bbox=[24, 26, 58, 60]),
    dict(label="Helmet", bbox=[35, 2, 45, 12]),
]
PHRASES = {"Riding a bicycle": 1, "wearing a helmet": 2, "=waving": None}


def test_phrases_reach_the_predictions_and_the_table_as_typed(mmhoi, tiny_siglip):
    Image.fromarray(picture()).save("a.png")
    Path("b.jsonl").write_text(json.dumps(dict(file_name="a.png", instances=BOXES)))
    flags = ("a.png", "--boxes", "b.jsonl", "--out", "o", "--csv", "--find", *PHRASES)
    assert "wearing a helmet 0." in mmhoi("detect", *flags, "--threshold", 0)
    links = json.loads(Path("o/predictions.jsonl").read_text())["interactions"]
    assert {link["phrase"]: link["object"] for link in links} == PHRASES and len(links) == 3
    with Path("o/interactions.csv").open(newline="") as file:
        rows = {row["phrase"]: row["object"] for row in csv.DictReader(file)}
    assert rows == {"Riding a bicycle": "bicycle", "wearing a helmet": "Helmet", "'=waving": ""}


def test_a_phrase_filters_the_layout_model_and_has_its_own_threshold():
    layout = HOIInferencer("layout")

    def verbs(**options):
        return [verb for _, verb, _, _ in layout(picture(), boxes=BOXES, **options)[0].triplets()]

    assert verbs(find="rides bicycles") == ["ride"]
    both = ["ride bicycle", "washing a bicycle"]
    assert verbs(find=both, thresholds={"ride": 1, "wash": 1, both[1]: 0, "hold": 0}) == ["wash"]
    with pytest.raises(InputError, match="none of the thresholds is for a phrase"):
        verbs(find=both, thresholds={"hold": 0})
    with pytest.raises(InputError, match="reads no text"):
        verbs(find=["waving"])


@pytest.mark.parametrize(("refresh", "looks"), [(1.0, 3), (0.0, 12)])
def test_phrases_have_episodes_and_a_still_pair_is_seldom_looked_at(
    tiny_siglip, monkeypatch, refresh, looks
):
    calls, embed = [], CropEncoder.embed_regions
    monkeypatch.setattr(CropEncoder, "embed_regions", lambda *a: calls.append(a) or embed(*a))
    episodes = HOIInferencer().episodes(
        Video([picture()] * 12, fps=5),
        boxes=[BOXES] * 12,
        find=list(PHRASES),
        threshold=0,
        video=VideoSettings(refresh=refresh),
        batch_size=4,
    )
    found = {e.phrase: (e.subject_track, e.object_track, e.start, e.end) for e in episodes}
    assert found == {text: (1, thing and thing + 1, 0, 2.4) for text, thing in PHRASES.items()}
    assert len(calls) == looks
