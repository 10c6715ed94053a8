import pytest

from mmhoi.errors import InputError
from mmhoi.structures.phrases import caption, parse_phrase

CLASSES = ("person", "dog", "hot_dog", "cell_phone", "knife", "skis", "Hard Hat")


@pytest.mark.parametrize(
    ("text", "verb", "thing"),
    [
        ("walk dog", "walk", "dog"),
        ("  Walking THE dogs. ", "walk", "dog"),
        ("a man is eating a hot dog", "eat", "hot_dog"),
        ("texting on the cellphone", "text_on", "cell_phone"),
        ("cuts with knives", "cut_with", "knife"),
        ("wearing a hard hat", "wear", "Hard Hat"),
        ("hug person", "hug", "person"),
        ("dog", "interact_with", "dog"),
        ("waving", "wave", None),
        ("lying in a dog basket", "lie_in_dog_basket", None),
        ("dressed in red", "dressed_in_red", None),
        ("挥手", "挥手", None),
    ],
)
def test_the_last_words_name_the_class(text, verb, thing):
    phrase = parse_phrase(text, CLASSES)
    assert (phrase.text, phrase.verb, (*CLASSES, None)[phrase.label]) == (text, verb, thing)


@pytest.mark.parametrize("text", ["", " the ", "..."])
def test_a_phrase_without_words_is_refused(text):
    with pytest.raises(InputError, match="says nothing"):
        parse_phrase(text, CLASSES)


@pytest.mark.parametrize(
    ("verb", "thing", "words"),
    [
        ("sit_on", "elephant", "sitting on an elephant"),
        ("tie", "tie", "tying a tie"),
        ("ride", "skis", "riding skis"),
        ("hold_obj", "wine_glass", "holding a wine glass"),
        ("no_interaction", "cup", "next to a cup"),
        ("on", "bicycle", "on a bicycle"),
        ("asleep", "", "asleep"),
        ("palletize", "", "palletizing"),
    ],
)
def test_captions_are_english(verb, thing, words):
    assert caption(verb, thing) == f"a photo of a person {words}."
