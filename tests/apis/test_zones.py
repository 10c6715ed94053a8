import csv
import json
from pathlib import Path

import numpy as np
import pytest
import supervision as sv
from PIL import Image

from mmhoi.apis import HOIInferencer, Video
from mmhoi.structures.episodes import Episode
from mmhoi.video.zone_log import ZoneLog
from tests.video_makers import RIDING, files_in, picture, write_video

LEFT, RIGHT, ALL = "left=0,0,45,0,45,64,0,64", "right=46,0,96,0,96,64,46,64", "=0,0,96,0,96,64,0,64"


def rows_of(name):
    with Path("o", name).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def detect(mmhoi):
    """Someone rides from the left, whose edge they cross after 0.6 of 2 seconds."""
    write_video("v.mp4", 20)
    Image.fromarray(picture()).save("a.png")
    frames = [
        [dict(x, bbox=np.add(x["bbox"], (n, 0, n, 0)).tolist()) for x in RIDING] for n in range(20)
    ]
    lines = [dict(file_name="v.mp4", frame=n, instances=own) for n, own in enumerate(frames)]
    lines.append(dict(file_name="a.png", instances=RIDING))
    Path("b.jsonl").write_text("\n".join(map(json.dumps, lines)))
    options = "--model", "layout", "--boxes", "b.jsonl", "--find", "ride bicycle", "--out", "o"
    return lambda *arguments, **status: mmhoi("detect", *arguments, *options, **status)


def test_the_tables_and_the_summary_tell_the_zones(detect):
    output = detect(
        "v.mp4", "a.png", "--csv", "--zone", LEFT, "--zone", RIGHT, "--zone", f"=é{ALL}"
    )
    assert [(row["start"], row["end"], row["zone"]) for row in rows_of("episodes.csv")] == [
        ("0.0", "2.0", "right")
    ]
    assert [row["zone"] for row in rows_of("interactions.csv")] == ["left"] * 6 + ["right"] * 14 + [
        "left"
    ]
    assert [tuple(row.values()) for row in rows_of("zones.csv")] == [
        ("v.mp4", "'=é", "ride", "1", "2.0"),
        ("v.mp4", "left", "ride", "1", "0.6"),
        ("v.mp4", "right", "ride", "1", "1.4"),
        ("a.png", "'=é", "ride", "1", "0.0"),
        ("a.png", "left", "ride", "1", "0.0"),
    ]
    assert "Zone left: ride 2 (0.6 s)" in output and ", in right" in output
    detect("v.mp4")
    assert "zones.csv" not in files_in("o") and "zone" not in rows_of("episodes.csv")[0]


@pytest.mark.parametrize(
    ("zone", "message"),
    [
        ("door", "is not NAME=X,Y"),
        ("=0,0,9,0,9,9", "is not NAME=X,Y"),
        ("door=0,0,9,0,9", "pairs of numbers"),
        ("door=0,0,9,0,9,x", "pairs of numbers"),
        ("door=0,0,9,9", "needs from 3"),
        ("door=0,0,9,0,9,nan", "no number"),
        ("door=0,0,9,0,9,-5", "outside the image"),
        ("door=0,0,5,5,9,9", "has no area"),
        ("door=0,0,9,9,9,0,0,20", "cross"),
        ("door=0,0,0.5,0,0.5,0.9", "in pixels"),
        ("left=0,0,9,0,9,9", "two zones are named 'left'"),
        (
            "door=0,0,97,0,9,9",
            "v.mp4: is 96x64, so the corner 97,0 of the zone 'door' lies outside",
        ),
    ],
)
def test_a_wrong_zone_is_refused(detect, zone, message):
    assert message in detect("v.mp4", "a.png", "--zone", LEFT, "--zone", zone, status=1)
    assert not Path("o").exists() or not files_in("o")


def test_zones_from_python_are_drawn():
    layout = HOIInferencer("layout", find="ride bicycle")
    zones = {
        "far": [(70, 2), (90, 2), (90, 20)],
        "lane": sv.PolygonZone(np.array([[9, 9], [60, 9], [40, 60]])),
    }
    (plain,), (zoned,) = (layout(picture(), boxes=RIDING, zones=own) for own in (None, zones))
    assert zoned.interactions[0].zones == ("lane",)
    assert (zoned.plot(picture()) != plain.plot(picture()))[:, 70 * 640 // 96 :].any()
    (outside,) = layout.episodes(
        Video([picture()] * 20), boxes=[RIDING] * 20, zones={"far": zones["far"]}
    )
    assert outside.zone is None and outside.zone_seconds == ()


def test_the_log_forgets_all_but_what_open_episodes_need():
    log = ZoneLog()
    stayer = Episode("a", 0, "person", "sit", None, None, 0, 999, 1)
    for time in range(1000):
        zones = ("a",) if time % 3 else ("b",)
        log.update(
            time, [((0, "person"), zones), ((1, "person"), zones), ((2 + time, "person"), ())]
        )
        log.forget(time, [stayer])
    assert dict(log.locate(stayer).zone_seconds) == {"a": 666, "b": 333}
    assert len(log.visits) < 130 and len(log.visits[1, "person"]) < 100
