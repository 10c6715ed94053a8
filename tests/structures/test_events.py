import pytest

from mmhoi.errors import InputError
from mmhoi.structures.events import parse_event

CLASSES = """backpack bicycle book bottle bus car cell_phone chair clock cup dog handbag horse
    motorcycle suitcase tie""".split()  # noqa: SIM905


def parsed(text):
    event = parse_event(text, CLASSES)
    return event and (event.kind.name, event.verb, *sorted(event.classes or ["?"]))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("picking up a bottle", "PICK_UP pick_up bottle"),
        ("pick_up bottle", "PICK_UP pick_up bottle"),
        ("Someone picks the bottles up.", "PICK_UP pick_up bottle"),
        ("hand picking up a bottle", "PICK_UP pick_up bottle"),
        ("a bottle is being picked up", "PICK_UP pick_up bottle"),
        ("took a bottle off the shelf", "PICK_UP take bottle"),
        ("lifting a mug", "PICK_UP lift cup"),
        ("grab bottle", "PICK_UP grab bottle"),
        ("picking up a box", "PICK_UP pick_up ?"),
        ("putting down a bottle", "PUT_DOWN put_down bottle"),
        ("a person puts a bottle back on the table", "PUT_DOWN put_back bottle"),
        ("setting the cup down", "PUT_DOWN set_down cup"),
        ("putting a cup on the table", "PUT_DOWN put cup"),
        ("placing a book", "PUT_DOWN place book"),
        ("leaving a bag behind", "PUT_DOWN leave_behind backpack handbag suitcase"),
        ("hand over a cup", "HAND_OVER hand_over cup"),
        ("handing a cup to someone", "HAND_OVER hand cup"),
        ("giving someone a cup", "HAND_OVER give cup"),
        ("taking a cup from another person", "RECEIVE take cup"),
        ("getting on a bike", "GET_ON get_on bicycle motorcycle"),
        ("mounting a horse", "GET_ON mount horse"),
        ("sitting down on a chair", "GET_ON sit_down_on chair"),
        ("getting off the bicycle", "GET_OFF get_off bicycle"),
        ("getting out of a car", "GET_OFF get_out_of car"),
        ("leaving the bus", "GET_OFF leave bus"),
    ],
)
def test_the_usual_wordings_of_events(text, expected):
    assert parsed(text) == tuple(expected.split())


@pytest.mark.parametrize(
    "text",
    [
        *("holding a bottle", "taking a photo of a dog", "taking a bus", "taking a dog for a walk"),
        *("putting on a tie", "putting a tie on", "taking a tie off", "setting a clock", "lifting"),
        *("not picking up a bottle", "isn't picking up a cup", "trying to pick up a cup", "up"),
        *("watching a man picking up a cup", "sitting down", "sitting on a chair", "passing a car"),
    ],
)
def test_other_phrases_name_no_event(text):
    assert parsed(text) is None


def test_a_phrase_that_is_not_utf_8_is_refused():
    with pytest.raises(InputError, match="not UTF-8"):
        parsed("picking up a \udcff cup")


def test_no_object_is_any_that_fits():
    assert {"cup", "chair"} & set(parsed("picking something up")) == {"cup"}
    assert {"cup", "chair"} & set(parsed("getting off")) == {"chair"}


def test_a_word_that_motion_cannot_check_is_kept():
    event = parse_event("a woman picking up her red phone from the table", CLASSES)
    assert event.unchecked == "woman red table" and len(event.classes) == 1
    assert parse_event("someone handing a cup over to another person", CLASSES).unchecked == ""
