"""Events and corrected states, from boxes that move between some poses."""

import numpy as np
import pytest

from mmhoi.apis import HOIInferencer, Video
from mmhoi.errors import InputError
from tests.video_makers import BlobDetector, scene

BY_HAND = ["picking up a cup", "putting down a cup", "handing over a cup", "receiving a cup"]


@pytest.fixture(scope="module")
def layout():
    inferencer = HOIInferencer("layout")
    inferencer.model.detector = BlobDetector(inferencer.vocabulary.objects)
    return inferencer


def person(x, top=100, bottom=280):
    return x - 30, top, x + 30, bottom


def cup(x, y=200):
    return x - 10, y - 12, x + 10, y + 12


def play(layout, find, seconds, backwards=False, pan=0, given=False, blank=False, **actors):
    """Return the episodes. Each actor is its box by time, or None from when it is gone."""
    frames, boxes = [], []
    for time in np.arange(10 * seconds) / 10:
        shift = round(pan * np.sin(time))
        shown = {}
        for name, poses in actors.items():
            known = {t: box for t, box in poses.items() if box is not None}
            if time < min(poses.keys() - known.keys(), default=np.inf):
                box = [
                    np.interp(time, list(known), edge) for edge in np.transpose([*known.values()])
                ]
                box = np.rint(np.add(box, (shift, 0, shift, 0))).clip(0, (640, 360) * 2)
                if (box[2:] > box[:2]).all():
                    shown.setdefault(name.rstrip("23"), []).append(box.astype(int).tolist())
        frames.append(np.full((360, 640, 3), 99, np.uint8) if blank else scene(pan=shift, **shown))
        boxes.append([dict(label=name, bbox=box) for name in shown for box in shown[name]])
    step = -1 if backwards else 1
    options = dict(boxes=[boxes[::step]]) if given or blank else {}
    return list(layout.episodes(Video(frames[::step], 10), find=find, **options))


def events(episodes):
    return sorted((round((e.start + e.end) / 2), e.verb) for e in episodes)


# A walks to a cup, takes it at 2 s, stands still with it, sets it down at 8 s, and leaves.
CARRIED = dict(
    person={0: person(80), 1.5: person(170), 3: person(170), 4: person(260), 6: person(260)}
    | {7: person(350), 8.5: person(350), 9.5: person(270)},
    cup={2: cup(205), 2.5: cup(190, 170), 3: cup(190, 170), 4: cup(280, 170), 6: cup(280, 170)}
    | {7: cup(370, 170), 7.5: cup(370, 170), 8: cup(385)},
)


@pytest.mark.parametrize(
    "options",
    [{}, dict(pan=60), dict(given=True, pan=60), dict(blank=True)],
    ids=["still", "panning", "given", "blank"],
)
def test_picking_up_and_putting_down_swap_when_played_backwards(layout, options):
    forwards = play(layout, BY_HAND, 11, **CARRIED, **options)
    assert events(forwards) == [(2, "pick_up"), (8, "put_down")]
    assert [(e.subject_track, e.object_track, e.phrase) for e in forwards] == [
        (1, 2, phrase) for phrase in BY_HAND[:2]
    ]
    backwards = play(layout, BY_HAND, 11, backwards=True, **CARRIED, **options)
    assert events(backwards) == [(3, "pick_up"), (9, "put_down")]


def test_without_a_background_the_idle_objects_tell_the_cameras_motion(layout):
    idle = dict(cup2={0: cup(500)}, cup3={0: cup(540, 60)})
    found = play(layout, BY_HAND, 11, pan=60, blank=True, **CARRIED, **idle)
    assert events(found) == [(2, "pick_up"), (8, "put_down")]


def test_a_hand_alone_lifts_a_cup_out_of_the_frame(layout):
    hand = {0.5: (280, -99, 330, 0), 1.5: (280, -99, 330, 95), 2: (280, -99, 330, 95)}
    actors = dict(
        person=hand | {2.5: (280, -99, 330, -40)}, cup={2: cup(305, 100), 2.5: cup(305, -35)}
    )
    assert events(play(layout, BY_HAND, 4, **actors)) == [(2, "pick_up")]
    assert events(play(layout, BY_HAND, 4, backwards=True, **actors)) == [(2, "put_down")]
    holds = [e for e in play(layout, None, 4, **actors) if e.verb == "hold"]
    assert len(holds) == 1 and holds[0].start <= 2 <= holds[0].end


def test_a_cup_that_is_gone_once_someone_has_passed_was_picked_up(layout):
    actors = dict(person={0: person(100), 4: person(500)}, cup={0: cup(300), 2: None})
    assert events(play(layout, BY_HAND, 5, **actors)) == [(2, "pick_up")]
    assert events(play(layout, BY_HAND, 5, backwards=True, **actors)) == [(3, "put_down")]


def test_a_cup_that_the_detector_only_loses_was_not(layout, monkeypatch):
    detect = layout.model.detector.find

    def losing(image):
        found = detect(image)
        return found.take(found.boxes[:, 3] > 250) if found.boxes[0, 0] > 270 else found

    monkeypatch.setattr(layout.model.detector, "find", losing)
    assert not play(layout, BY_HAND, 5, person={0: person(100), 4: person(500)}, cup={0: cup(300)})


def test_someone_at_a_desk_drinks_without_leaving_it(layout):
    drunk = {2: cup(250, 265), 3: cup(210, 130), 5: cup(210, 130), 6: cup(250, 265)}
    found = play(layout, BY_HAND, 9, person={0: (150, 100, 245, 280)}, cup=drunk)
    assert events(found) == [(2, "pick_up"), (6, "put_down")]


def test_a_cup_that_rolls_away_is_not_picked_up(layout):
    rolling = {2: cup(205), 4: cup(500)}
    assert not play(layout, BY_HAND, 6, person={0: person(80), 1.5: person(170)}, cup=rolling)


def test_a_handover_names_the_giver_and_is_no_putting_down(layout):
    actors = dict(
        person={0: person(100), 1.5: person(260), 4: person(260), 5.5: person(120)},
        person2={0: person(450), 2: person(330), 4: person(330), 5.5: person(470)},
        cup={0: cup(110), 1.5: cup(270), 2.7: cup(270), 3.3: cup(320), 4: cup(320), 5.5: cup(460)},
    )
    found = play(layout, BY_HAND, 7, **actors)
    assert events(found) == [(3, "hand_over"), (3, "receive")]
    assert [episode.subject_track for episode in found] == [1, 2]


def test_a_handover_between_two_who_stand_still(layout):
    actors = dict(person={0: person(260)}, person2={0: person(325)}, cup={2: cup(272), 3: cup(312)})
    found = play(layout, BY_HAND, 6, given=True, **actors)
    assert [(e.verb, e.subject_track) for e in found] == [("hand_over", 1), ("receive", 2)]


@pytest.mark.parametrize("rise", [25, 0])
def test_getting_on_and_off_a_bicycle(layout, rise):
    walking, riding = (75 + rise, 255 + rise), (75, 255)
    rider = {0.5: person(60, *walking), 1.7: person(170, *walking), 2.3: person(200, *riding)}
    rider |= {3: person(200, *riding), 5: person(400, *riding), 6.2: person(400, *riding)}
    rider |= {6.8: person(440, *walking), 8: person(570, *walking)}
    bicycle = {3: (140, 190, 260, 280), 5: (340, 190, 460, 280)}
    find = ["getting on a bicycle", "getting off a bicycle"]
    found = play(layout, find, 10, given=True, person=rider, bicycle=bicycle)
    assert events(found) == [(2, "get_on"), (7 if not rise else 6, "get_off")]


def test_sitting_down_is_told_from_stopping_in_front_of_a_chair(layout):
    find = ["sitting down on a chair", "getting up from a chair"]
    stops = {0: person(80), 1.5: person(200), 8: person(200), 9: person(300)}
    sits = dict(sorted((stops | {2.6: person(200), 3.4: person(200, 150)}).items()))
    sits = dict(sorted((sits | {5.6: person(200, 150), 6.4: person(200)}).items()))
    chair = {0: (165, 190, 235, 280)}
    assert not play(layout, find, 10, given=True, person=stops, chair=chair)
    found = play(layout, find, 10, given=True, person=sits, chair=chair)
    assert events(found) == [(3, "sit_down_on"), (6, "get_up_from")]


def test_getting_into_a_car(layout):
    actors = dict(person={0: person(80), 3: person(330), 3.2: None}, car={0: (250, 90, 600, 290)})
    find = ["getting into a car", "getting out of a car"]
    assert events(play(layout, find, 7, given=True, **actors)) == [(3, "get_into")]
    assert events(play(layout, find, 7, True, given=True, **actors)) == [(4, "get_out_of")]


def test_what_never_moves_with_someone_is_not_carried(layout):
    def verbs(person_x, bag_x, **options):
        bag = {t: (x - 5, 130, x + 45, 200) for t, x in enumerate(bag_x)}
        walker = {t: person(x) for t, x in enumerate(person_x)}
        found = play(layout, None, 3, given=True, person=walker, backpack=bag, **options)
        return {episode.verb for episode in found} & {"carry", "wear"}

    assert verbs([100, 200], [100, 200]) == {"carry", "wear"}
    assert verbs([100], [100]) == verbs([100], [100], pan=60) == {"wear"}


def test_what_stays_behind_is_not_held(layout):
    walker = {0: person(150, 20, 340), 3: person(290, 20, 340)}
    assert not play(layout, "hold cup", 3, given=True, person=walker, cup={0: cup(220, 150)})
    assert play(layout, "hold cup", 3, given=True, person={0: person(210)}, cup={0: cup(220, 150)})


def test_a_person_sits_on_one_seat_which_is_under_them(layout):
    chairs = [[170, 180, 235, 290], [150, 175, 215, 285], [225, 180, 290, 290]]
    sitter = dict(label="person", bbox=[170, 120, 235, 280])

    def seats(source, chairs):
        boxes = [sitter, *(dict(label="chair", bbox=box) for box in chairs)]
        boxes = [boxes] if isinstance(source, Video) else boxes
        (result,) = layout(source, boxes=[boxes], find="sit on chair", threshold=0.02)
        return [interaction.object_index for interaction in result.interactions]

    assert len(seats(scene(), chairs)) == 3 and seats(Video([scene()]), chairs) == [1]
    assert seats(scene(), chairs[2:]) and not seats(Video([scene()]), chairs[2:])


def test_an_event_beside_a_state_and_under_a_threshold(layout, capsys):
    find = ["holding a cup", "a woman lifting a cup"]
    found = play(layout, find, 11, **CARRIED)
    assert {(e.verb, e.phrase) for e in found} == {("hold", find[0]), ("lift", find[1])}
    assert "is answered by motion, which does not check 'woman'" in capsys.readouterr().err
    with pytest.raises(InputError, match="reads no text"):  # An image has no motion.
        layout([scene(), Video([scene()])], find=find)
