import pytest

from mmhoi.errors import InputError
from mmhoi.structures.captions import caption
from mmhoi.structures.phrases import parse_phrase, parse_phrases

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
    assert (phrase.text, phrase.verb, (*CLASSES, None)[phrase.affirmed.label]) == (
        text,
        verb,
        thing,
    )


@pytest.mark.parametrize("text", ["", " the ", "...", "someone"])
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


def said(action):
    return action and action.caption(CLASSES, "person").removeprefix("a photo of ")


@pytest.mark.parametrize(
    ("text", "verb", "words"),
    [
        ("walking a big black dog", "walk", "a person walking a big black dog."),
        ("child walking a dog", "walk", "a child walking a dog."),
        ("children walk dogs", "walk", "a child walking a dog."),
        ("young woman walks the dog", "walk", "a young woman walking a dog."),
        ("A photo of a person walking a dog", "walk", "a person walking a dog."),
        ("a worker pushing a cart", "push_cart", "a worker pushing cart."),
        ("a chef cuts with a knife", "cut_with", "a chef cutting with a knife."),
        ("someone who is waving", "wave", "a person waving."),
        ("eat or drink", "eat_or_drink", "a person eating or drinking."),
        ("a big dog", "interact_with", "a person with a big dog."),
        ("rock climbing", "climb", "a person rock climbing."),
        ("hug a child", "hug_child", "a person hugging child."),
        ("tall person", "tall_person", "a tall person."),
    ],
)
def test_every_word_reaches_the_caption_in_its_order(text, verb, words):
    phrase = parse_phrase(text, CLASSES)
    assert (phrase.verb, said(phrase.affirmed), phrase.denied) == (verb, words, None)


@pytest.mark.parametrize(
    ("text", "affirmed", "denied"),
    [
        ("not walking a dog", None, "a person walking a dog."),
        ("doesn't walk the dog", None, "a person walking a dog."),
        ("without a dog", None, "a person with a dog."),
        ("can't swim", None, "a person swimming."),
        ("walking with no shoes", "a person walking.", "a person with shoes."),
        ("no dog", None, "a person with a dog."),
        ("no smoking", None, "a person smoking."),
        ("nobody is smoking", None, "a person smoking."),
        ("wearing no helmet", None, "a person wearing helmet."),
        ("holding nothing", None, "a person holding something."),
        ("workers with no hard hat", "a worker.", "a person with a hard hat."),
        ("walking a dog without a leash", "a person walking a dog.", "a person with leash."),
        ("sitting and not reading", "a person sitting.", "a person reading."),
    ],
)
def test_a_negation_splits_a_phrase(text, affirmed, denied):
    phrase = parse_phrase(text, CLASSES)
    assert (said(phrase.affirmed), said(phrase.denied)) == (affirmed, denied)


def test_each_choice_is_a_phrase():
    phrases = parse_phrases(["waving", "Sitting |walking a dog"], CLASSES, choice_classes=())
    assert [(one.text, one.verb, len(one.choices)) for one in phrases] == [
        ("waving", "wave", 0),
        ("Sitting", "sit", 2),
        ("walking a dog", "walk_dog", 2),
    ]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["not"], "what is denied"),
        (["not without a dog"], "denies twice"),
        (["sitting |"], "empty choice"),
        (["sitting | sits"], "say the same"),
        (["sitting", "sitting | standing"], "typed twice"),
        (["walking a very " + "big " * 30 + "dog"], "the model reads 30"),
        (["caf\udce9"], "not UTF-8"),
    ],
)
def test_what_cannot_be_answered_is_refused(texts, message):
    with pytest.raises(InputError, match=message):
        parse_phrases(texts, CLASSES, CLASSES)


def test_a_subject_need_not_be_a_person():
    dog, puppy = parse_phrases(["a dog catching a ball", "a puppy jumping"], CLASSES, (), "dog")
    assert (dog.verb, dog.affirmed.subject, puppy.affirmed.subject) == ("catch_ball", "", "puppy")
