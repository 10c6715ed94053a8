from dataclasses import replace

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from PIL import Image, ImageColor

from mmhoi.structures.boxes import box_iou
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import Vocabulary
from mmhoi.video.episodes import Episode, TrackedAction
from mmhoi.visualization import canvas, fonts
from mmhoi.visualization.drawing import Link, best_links, draw_links
from mmhoi.visualization.labels import LabelPlacer
from mmhoi.visualization.timeline import Timeline
from mmhoi.visualization.tracks import TrackDrawer, track_colour
from tests.video_makers import frame_at

BLACK = np.zeros((480, 640, 3), np.uint8)
PAIR = np.array([[100, 100, 200, 400], [190, 200, 230, 250]], float)


@pytest.fixture
def placed(monkeypatch):
    """The box of each label that is placed."""
    boxes, place = [], LabelPlacer.place
    monkeypatch.setattr(LabelPlacer, "place", lambda *a: boxes.append(place(*a)) or boxes[-1])
    return boxes


@pytest.mark.parametrize("size", [20, 150])
def test_in_a_crowd_a_few_labels_keep_off_each_other_and_their_objects(placed, size):
    people = np.array([[200 + 9 * n, 100, 260 + 9 * n, 400] for n in range(20)], float)
    objs = people[:, [0, 1, 0, 1]] + (0, 120, size, 120 + size)
    rows = np.arange(20)
    columns = (rows, rows + 20, 0 * rows, np.linspace(1, 0.5, 20))
    crowd = ImagePrediction("a", np.vstack([people, objs]), np.zeros(40, int), None, *columns)
    links = best_links(crowd, ["$\\nope$"], ["<b>x</b>"])
    assert len(links) == 6 and links[0].lines == ["<b>x</b> $\\nope$ 1.00"]
    assert draw_links(BLACK, crowd.boxes, links).shape == BLACK.shape and not BLACK.any()
    labels = np.array(placed)
    assert np.count_nonzero(box_iou(labels, labels)) == 6 and labels.min() >= 0
    covered = box_iou(labels, objs[:6])
    assert not covered.diagonal().any() and covered.max() < 0.03


def test_each_subject_gets_a_label_before_any_gets_two():
    columns = (np.array([0, 0, 0, 1]), np.array([2, 3, 4, 2]), np.zeros(4, int), np.ones(4))
    found = ImagePrediction("a", None, np.zeros(5, int), None, *columns)
    links = best_links(found, ["cup"], ["hold"], max_pairs=3)
    assert [link[:2] for link in links] == [(0, 2), (0, 3), (1, 2)]


@pytest.mark.parametrize("shape", [(1, 1), (10, 900), (900, 10), (3000, 4000)])
def test_any_image_can_be_drawn_on(shape):
    boxes = np.array([[0, 0, *shape[::-1]]] * 2, float)
    drawn = draw_links(np.zeros((*shape, 3), np.uint8), boxes, [Link(0, 1, ["word " * 50])])
    assert drawn.any() and 640 <= max(drawn.shape) <= 1920


@pytest.mark.parametrize("shape", [(3001, 4003), (3, 9000)])
def test_shrinking_a_large_image_moves_nothing_in_it(shape):
    image = np.zeros((*shape, 3), np.uint8)
    image[:, shape[1] * 3 // 4 :] = 255
    shrunk = canvas.Canvas(image).image
    assert (shrunk[:, :1439] == 0).all() and (shrunk[:, 1441:] == 255).all()


@pytest.fixture
def install_fonts(monkeypatch):
    def install(*files):
        for cached in (fonts.legible, fonts._report_missing_font, canvas._render_text):
            cached.cache_clear()
        monkeypatch.setattr(fonts, "_system_fonts", lambda: list(map(str, files)))

    yield install
    install()


def chinese_font(path):
    """Write a font in which two characters are bars of different heights."""
    glyphs = {}
    for name, height in ((".notdef", 1), ("ride", 300), ("horse", 700)):
        pen = TTGlyphPen(None)
        pen.moveTo((0, 0)), pen.lineTo((0, height)), pen.lineTo((900, height)), pen.closePath()
        glyphs[name] = pen.glyph()
    font = FontBuilder(1000, isTTF=True)
    font.setupGlyphOrder(list(glyphs))
    font.setupCharacterMap({ord("骑"): "ride", ord("马"): "horse"})
    font.setupGlyf(glyphs)
    font.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable(dict(familyName="Bars", styleName="Regular"))
    font.save(path)
    return path


def test_chinese_names_get_a_font_that_has_them_or_one_message(install_fonts, tmp_path, capsys):
    def drawings():
        return [draw_links(BLACK, PAIR, [Link(0, 1, [name])]) for name in "骑马"]

    (tmp_path / "broken.ttf").write_text("no font")
    install_fonts(tmp_path / "broken.ttf", fonts.DEFAULT_FONT, chinese_font(tmp_path / "bars.ttf"))
    assert (np.not_equal(*drawings())).any() and not capsys.readouterr().err
    assert fonts.legible("骑") == ("骑", str(tmp_path / "bars.ttf"))
    install_fonts()
    assert (np.not_equal(*drawings())).any() and fonts.legible("é骑")[0] == "é\\u9a91"
    assert capsys.readouterr().err.count("No installed font") == 1


def test_in_a_video_a_track_keeps_its_colour_and_a_label_its_place(placed):
    drawer = TrackDrawer(Vocabulary(("person", "cup"), ("hold",), (0,), ((0, 1),)))
    action, random = (
        TrackedAction((3, "person"), "hold", (5, "cup"), None),
        np.random.default_rng(0),
    )
    for number in range(12):
        # The order of the boxes changes, they shake, and in one frame the cup is missed.
        rows = np.array([0] if number == 6 else random.permutation(2))
        boxes = (PAIR + random.uniform(-3, 3, PAIR.shape))[rows]
        found = ImagePrediction("a", boxes, rows, *[None] * 5, np.array([3, 5])[rows])
        drawn = drawer.draw(replace(frame_at(number / 10), image=BLACK), found, [action])
        for edge, track in ((drawn[350, 90:110], 3), (drawn[195:255, 225:235], 5)):
            assert (edge == ImageColor.getrgb(track_colour(track))[::-1]).all(axis=-1).any()
    assert len(placed) == 12 and np.ptp(placed, axis=0).max() < 0.01


def test_a_timeline_shows_the_longest_of_any_number_of_episodes(tmp_path):
    timeline = Timeline("$\\nope$.mp4")
    timeline.add(Episode("a", 1, "$x^$", "wave", None, None, 0, 4000, 0.5))
    for number in range(5000):
        timeline.add(Episode("a", 2, "person", "hold", number, "cup", number, number + 1, 0.5))
    assert len(timeline.episodes) < 4001
    timeline.save(tmp_path / "t.png", 0, 5000)
    pixels = np.asarray(Image.open(tmp_path / "t.png").convert("RGB"))
    bar = (pixels == ImageColor.getrgb(track_colour(1))).all(axis=2)
    assert len(pixels) < 1400 and 0.5 < bar.any(axis=0).mean() < 0.8
